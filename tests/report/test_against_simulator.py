"""Static conflict degrees against the simulator's, which shares no code with the compiler.

PHOBOS_CONFLICT_PROGRAMS sets how many programs are generated.
"""

import os
from fractions import Fraction
from pathlib import Path
from random import Random

import numpy as np
import pytest

import phobos

TYPES = {"i8": np.int8, "f16": np.float16, "f32": np.float32}
PROGRAMS = int(os.environ.get("PHOBOS_CONFLICT_PROGRAMS", "10"))
ROWS = 64


def index(rng, extent, names, depth=2):
    """An expression of `names` that lies in 0..extent-1."""

    def expression(depth):
        if not depth:
            return rng.choice(names)
        inner, number = expression(depth - 1), rng.choice([1, 2, 3, 4, 8, 16, 17, 32])
        return rng.choice(
            [
                f"({inner} {rng.choice('*+/%^&')} {number})",
                f"({inner} {rng.choice('+^|')} {expression(depth - 1)})",
                f"({inner} {rng.choice(['<<', '>>'])} {number % 5})",
                f"min({inner}, {number})",
                inner,
            ]
        )

    return f"{expression(depth)} % {extent}"


def statement(rng, element, columns):
    """Lines that touch `t` once, and whether thread ids and constants decide how."""
    ids = ["ctx.thread", "ctx.thread", "ctx.lane", "ctx.warp"]
    run = rng.choice([1, 2, 4, 8 if element != "f32" else 4])

    def read(names, shift=""):
        row, column = index(rng, ROWS // 2, names), index(rng, columns // run, names)
        if run == 1:
            return f"total += f32(t[{row}{shift}, {column}])"
        return f"total += sum(f32(t[{row}{shift}, ({column}) * {run} :+ {run}]))"

    height, width = rng.choice([5, 16, 32]), rng.choice([3, 4, 8, 16])
    left = rng.choice([0, 1, 2, 8, 16])
    view = f"t[TOP :+ {height}, {left} :+ {width}]"
    turned = f"Y[0 :+ {width}, 0 :+ {height}] += f32(transpose({view}))"
    stride = rng.choice([1, 2, 8])
    return rng.choice(
        [
            ([read(ids)], True),
            ([f"if {index(rng, 3, ids)} == 0 {{", read(ids), "}"], True),
            (["for i in range(0, 3) {", read([*ids, "i"]), "}"], True),
            (["for i in range(ctx.thread, 150, ctx.threads) {", read(["i"]), "}"], True),
            (["for i in range(0, 8) {", "total += f32(t[ctx.thread, i])", "}"], True),
            ([f"t[ctx.thread, {index(rng, columns, ids)}] = {element}(1)"], True),
            ([turned.replace("TOP", str(rng.randrange(32)))], True),
            (["for i in range(0, 60, 3) {", turned.replace("TOP", "i"), "}"], True),
            ([f"{view.replace('TOP', '7')} = X[1 :+ {height}, 0 :+ {width}]"], True),
            ([f"Y[0 :+ {height}, 0 :+ 1] += rowsum(f32({view.replace('TOP', '2')}))"], True),
            (["Y[:, :] += f32(dot_t(t[0 :+ 32, 0 :+ 32], t[32 :+ 32, 0 :+ 32]))"], True),
            ([turned.replace("TOP", "n")], False),
            ([read(ids, " + n")], False),
            (["if ctx.thread < n {", read(ids), "}"], False),
            ([read(["abs(i32(X[ctx.thread, 0]))"])], False),
            (["for i in range(ctx.lane, n, 5) {", f"total += f32(t[i, {stride}])", "}"], False),
        ]
    )


def program(seed):
    """The source, the lines whose degree must be exact, and the arguments."""
    rng = Random(seed)
    element, columns = rng.choice(list(TYPES)), rng.choice([32, 48, 64, 128])
    attributes = rng.choice(["", "@padstage", "@swizzle(all)", "@swizzle(all) @tensorcore"])
    lines = [
        f"@launch({rng.choice([32, 64])}) {attributes}",
        f"kernel k(X: tensor<{element}>[{ROWS}, {columns}], Y: tensor<f32>[32, 32],",
        "         Z: tensor<f32>[64], n: i32) {",
        "var t = X[:, :]",
        "var total = f32(t[ctx.thread, 0])",
    ]
    foreseeable = {4, 5}
    for _ in range(5):
        body, is_static = statement(rng, element, columns)
        lines += ["barrier()", *body]
        if is_static:
            foreseeable.update(range(len(lines) - len(body) + 1, len(lines) + 1))
    lines += ["Z[ctx.thread] = total", "}"]
    x = np.random.default_rng(seed).integers(-99, 99, (ROWS, columns)).astype(TYPES[element])
    arguments = x, np.zeros((32, 32), "f4"), np.zeros(64, "f4"), rng.randrange(1, 32)
    return "\n".join(lines), foreseeable, arguments


def compare(kernel, profile):
    """Checks each line's slowest request, and returns the lines that are not exact."""
    simulated, static, bounds, inexact, unknown = {}, {}, {}, set(), set()
    for each in profile.shared_instructions:
        if each.requests:
            key = each.line, each.op
            simulated[key] = max(simulated.get(key, 0), Fraction(*each.worst))
    for _, access in kernel.accesses:
        key = access.line, access.instruction.removesuffix(".trans")
        if access.certainty != "exact":
            inexact.add(key)
        if access.request is None:
            unknown.add(key)
        else:
            request = access.request
            static[key] = max(static.get(key, 0), Fraction(request.wavefronts, request.ideal))
            bounds[key] = max(bounds.get(key, 0), access.ways)
    assert {k: v for k, v in simulated.items() if k not in inexact} == {
        k: v for k, v in static.items() if k not in inexact
    }
    for key in (inexact - unknown) & set(simulated):
        assert simulated[key] <= bounds[key], key
    return {line for line, _ in inexact}


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_generated_programs(seed):
    source, foreseeable, arguments = program(seed)
    print(source)
    profile = phobos.compile(source)["k"].simulate(1, *arguments)
    inexact = compare(phobos.explain(source, count_registers=False)["k"], profile)
    assert not inexact & foreseeable


@pytest.mark.parametrize("swizzle", ["off", "bytes = 32"])
def test_a_pipelined_gemm(swizzle):
    example = Path(__file__).parents[2] / "examples" / "gemm_f16.ph"
    source = example.read_text().replace("@tensorcore", f"@tensorcore @swizzle({swizzle})")
    constants = {"TM": 64, "TN": 64, "TK": 32}
    a, b, c = (np.ones(shape, np.float16) for shape in ((64, 256), (256, 64), (64, 64)))
    profile = phobos.compile(source, constants=constants)["gemm_f16"].simulate(1, a, b, c)
    report = phobos.explain(source, constants=constants, count_registers=False)
    assert profile.conflicts
    assert not compare(report["gemm_f16"], profile)
