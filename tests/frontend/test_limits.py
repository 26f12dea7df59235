"""Large programs either compile or are refused by name, and never exhaust Python's stack."""

import random
import re
from pathlib import Path

import pytest

from phobos import CompileError
from phobos.frontend import limits, parse


def kernel(body, functions=""):
    return f"{functions}\nkernel k(X: tensor<f32>[4, 8], n: i32, x: f32) {{\n{body}\n}}"


def doubling(template):
    return "\n".join(template.format(this=n, last=n - 1) for n in range(1, 31))


ACCEPTED = {
    "a long scalar sum": kernel("X[0, 0] = x" + " + x" * 10_000),
    "a long tile sum": kernel("var t = X[:, :]\nt = t" + " + t" * 1_500),
    "a long else-if chain": kernel(
        " else ".join(f"if n == {n} {{ X[0, 0] = x }}" for n in range(400))
    ),
    "many early returns": kernel("\n".join(f"if n == {n} {{ return }}" for n in range(200))),
    "deep brackets": kernel("let y = " + "x + (" * 62 + "x" + ")" * 62),
    "deep calls": kernel("let y = " + "abs(" * 62 + "x" + ")" * 62),
    "deep loops with stores": kernel(
        "for i in range(0, n) { barrier(); X[0, ctx.lane] = x\n" * 63 + "}" * 63
    ),
}
REFUSED = {
    "source size": (kernel("// " + "x" * limits.SOURCE_BYTES), "larger than the limit"),
    "tokens": (kernel(";" * limits.TOKENS), "100,000 tokens"),
    "brackets": (kernel("let y = " + "(" * 5_000), "nests more than 64"),
    "unary operators": (kernel("let y = " + "-" * 5_000 + "x"), "nests more than 64"),
    "blocks": (kernel("if true {" * 5_000), "nests more than 64"),
    "guards": (kernel("if n == 0 { return }\nlet y = x\n" * 500), "nest more than 64"),
    "doubling calls": (
        kernel("f30(x)", "fn f0(v) = v\n" + doubling("fn f{this}(v) = f{last}(v) + f{last}(v)")),
        "`f30` expands to more than 100,000",
    ),
    "doubling arguments": (kernel("let y = " + "square(" * 40 + "x" + ")" * 40), "100,000"),
    "doubling statements": (
        kernel("f30()", "fn f0() {}\n" + doubling("fn f{this}() {{ f{last}(); f{last}() }}")),
        "100,000",
    ),
    "doubling unused arguments": (
        kernel(
            "f30()",
            "fn f0() = 0\nfn drop(a, b) = 0\n"
            + doubling("fn f{this}() = drop(f{last}(), f{last}())"),
        ),
        "syntax nodes",
    ),
    "nested sums": (kernel("let y = " + "sum(X[0, 0 :+ 64] + " * 4 + "x" + ")" * 4), "100,000"),
    "nested unrolling": (
        kernel("for<unroll 64> i in range(0, n) {" * 3 + "X[0, 0] = x" + "}" * 3),
        "100,000",
    ),
    "run length": (kernel("let y = elem(X[0, 0 :+ 100000], 0)"), "1 to 256"),
    "tile size": (kernel("var t: tile<i8>[1024, 1025]"), "1,048,576 elements"),
    "elements per thread": (kernel("var t: tile<f32>[512, 513] = 0.0"), "more than 1,024"),
    "errors": (kernel("nope\n" * 5_000), "too many errors"),
}


@pytest.mark.parametrize("source", ACCEPTED.values(), ids=ACCEPTED)
def test_a_large_program_is_accepted(source):
    parse(source).verify()


@pytest.mark.parametrize(("source", "words"), REFUSED.values(), ids=REFUSED)
def test_a_program_past_a_limit_is_refused(source, words):
    with pytest.raises(CompileError, match=words):
        parse(source)


def test_a_tile_that_is_only_copied_may_be_larger():
    parse("@launch(32) kernel k(X: tensor<i8>[256, 256]) { var t = X[:, :]; X[:, :] = t }").verify()


def test_mutated_programs_give_valid_ir_or_a_compile_error():
    programs = [
        re.findall(r"\w+\.?\d*|:\+|[-+<>=!]=|\S|\n", re.sub(r"//.*", "", chunk))
        for path in sorted((Path(__file__).parents[2] / "lit_tests" / "frontend").glob("*.ph"))
        for chunk in path.read_text().split("// -----")
    ]
    tokens = sorted({token for program in programs for token in program})
    generator, accepted = random.Random(0), 0
    for _ in range(400):
        program = list(generator.choice(programs))
        at = generator.randrange(len(program))
        similar = [token for token in tokens if token[0].isalnum() == program[at][0].isalnum()]
        program[at] = generator.choice(similar)
        try:
            module = parse(" ".join(program))
        except CompileError:
            continue
        module.verify()
        accepted += 1
    assert accepted > 10
