"""Shuffles, votes and matrix instructions, against the ISA's lane formulas."""

import ml_dtypes
import numpy as np
import pytest

T = np.arange(64)
LANE = T % 32


@pytest.mark.parametrize(
    ("mode", "b", "c", "expected"),
    [
        ("up", 3, 0, np.where(LANE >= 3, T - 3, ~T)),
        ("down", 3, 0x181F, np.where(T % 8 < 5, T + 3, ~T)),
        ("bfly", 5, 31, T ^ 5),
        ("idx", 18, 0x101F, T // 16 * 16 + 2),
    ],
)
def test_shuffles(results, mode, b, c, expected):
    body = f"shfl.sync.{mode}.b32 %r0|%p0, %t, {b}, {c}, -1; @!%p0 not.b32 %r0, %r0;"
    np.testing.assert_array_equal(results(body), expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("vote.sync.ballot.b32 %r0, %p0, -1;", np.where(T < 32, -1, 0b111)),
        ("vote.sync.all.pred %p1, %p0, -1; selp.u32 %r0, 1, 0, %p1;", T < 32),
        ("vote.sync.any.pred %p1, !%p0, -1; selp.u32 %r0, 1, 0, %p1;", T >= 32),
        ("redux.sync.add.s32 %r0, %t, -1;", T.reshape(2, 32).sum(1).repeat(32)),
        (
            "mov.u32 %r0, 0; @%p0 redux.sync.max.u32 %r0, %t, %r1;",
            np.repeat([31, 34, 0], [32, 3, 29]),
        ),
        (
            "shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1;",
            (15 << LANE // 4 * 4).astype("i4"),
        ),
        ("mov.u32 %r0, %lanemask_gt;", (-2 << LANE).astype("i4")),
    ],
)
def test_votes_and_reductions(results, body, expected):
    start = "setp.lt.u32 %p0, %t, 35; vote.sync.ballot.b32 %r1, %p0, -1;"
    np.testing.assert_array_equal(results(start + body), expected)


def registers(first, count):
    return "{" + ", ".join(f"%r{first + n}" for n in range(count)) + "}"


def move(op, array, first, count):
    """Each thread's `count` consecutive words of an array, to or from registers."""
    address = f"mad.wide.u32 %d0, %t, {4 * count}, %a{array};"
    operands = [registers(first, count), "[%d0]"][:: 1 if op == "ld" else -1]
    return f"{address} {op}.global{f'.v{count}' * (count > 1)}.b32 {', '.join(operands)};"


@pytest.mark.parametrize("trans", ["", ".trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix(launch, count, trans):
    rows, out = np.arange(256, dtype=np.int16).reshape(32, 8), np.zeros((32, count, 2), np.int16)
    body = f"""{move("ld", 0, 0, 4)} mad.lo.u32 %r9, %t, 16, %s;
        st.shared.v4.b32 [%r9], {registers(0, 4)}; bar.warp.sync -1;
        ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 {registers(4, count)}, [%r9];
        {move("st", 1, 4, count)}"""
    launch(body, rows, out, threads=32)
    lane, j, e = np.indices(out.shape)
    g, k = lane // 4, lane % 4 * 2 + e
    np.testing.assert_array_equal(out, rows[8 * j + k, g] if trans else rows[8 * j + g, k])


DTYPES = {"f16": "f2", "bf16": ml_dtypes.bfloat16, "tf32": "f4", "f32": "f4"}
DTYPES |= {"s8": "i1", "u8": "u1", "s32": "i4", "e4m3": ml_dtypes.float8_e4m3fn}


@pytest.mark.parametrize(
    ("m", "k", "types"),
    [
        (16, 8, "f32.f16.f16.f32"),
        (16, 16, "f16.f16.f16.f16"),
        (16, 16, "f32.bf16.bf16.f32"),
        (16, 4, "f32.tf32.tf32.f32"),
        (16, 8, "f32.tf32.tf32.f32"),
        (8, 16, "s32.s8.s8.s32"),
        (16, 16, "s32.u8.s8.s32"),
        (16, 32, "s32.s8.u8.s32"),
        (16, 32, "f32.e4m3.e4m3.f32"),
    ],
)
def test_mma(launch, m, k, types):
    rng, (_, *dtypes) = np.random.default_rng(0), (np.dtype(DTYPES[n]) for n in types.split("."))
    a, b, c = (
        rng.integers(-4, 5, shape).astype(dtype)
        for shape, dtype in zip([(m, k), (k, 8), (m, 8)], dtypes, strict=True)
    )
    each = 4 // a.itemsize
    lane, r, e = np.indices((32, a.size // (32 * each), each))
    in_a = lane // 4 + 8 * (r % 2), each * (lane % 4) + e + 4 * each * (r // 2)
    lane, r, e = np.indices((32, b.size // (32 * each), each))
    in_b = each * (lane % 4) + e + 4 * each * r, lane // 4
    lane, i = np.indices((32, c.size // 32))
    in_c = lane // 4 + 8 * (i // 2), 2 * (lane % 4) + i % 2
    fragments = [a[in_a], b[in_b], c[in_c]]
    spans = [(4 * n, fragment.nbytes // 128) for n, fragment in enumerate(fragments)]
    operands = ", ".join(registers(*span) for span in (spans[2], *spans))
    body = "".join(move("ld", n, *span) for n, span in enumerate(spans))
    body += f"mma.sync.aligned.m{m}n8k{k}.row.col.{types} {operands}; {move('st', 2, *spans[2])}"
    assert launch(body, *fragments, threads=32).mma == 1
    np.testing.assert_array_equal(fragments[2], (a.astype("f8") @ b.astype("f8") + c)[in_c])
