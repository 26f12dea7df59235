"""Matrix products: the tuned path, its fallbacks, and ragged edges."""

import ml_dtypes
import numpy as np
import pytest
from harness import build, cdiv, followed_by_nans, nans, product, small_integers
from kernel_sources import ALIGNED, gemm

import phobos

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i8": np.int8,
}


def check(kernel, m, n, k, *, transposed=False, inputs="f16", output="f32"):
    a, b = small_integers((m, k), TYPES[inputs], 1), small_integers((k, n), TYPES[inputs], 2)
    c = small_integers((m, n), TYPES[output], 3)
    expected = (2 * product(a, b) - c.astype(np.float64)).astype(c.dtype)
    stored = np.ascontiguousarray(b.T) if transposed else b
    if inputs != "i8":
        a, stored = followed_by_nans(a), followed_by_nans(stored)
    grid = (cdiv(m, kernel.constants["TM"]), cdiv(n, kernel.constants["TN"]))
    profile = kernel.simulate(grid, a, stored, c, 2.0, -1.0)
    np.testing.assert_array_equal(c, expected)
    return profile


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("tile", "depth", "warps", "output"),
    [
        (128, 32, 4, "f32"),
        (128, 32, 8, "f16"),
        (128, 64, 4, "f16"),
        (128, 64, 8, "f32"),
        (96, 32, 6, "f16"),
    ],
)
def test_tuned_gemm_is_exact_clean_and_does_not_spill(tile, depth, warps, output, transposed):
    source = gemm(
        f"@tensorcore @dynshared @pipeline {ALIGNED}", transposed=transposed, output=output
    )
    kernel = build(source, may_spill=False, TM=tile, TN=tile, TK=depth, THREADS=32 * warps)
    profile = check(kernel, 2 * tile, tile, 5 * depth, transposed=transposed, output=output)
    assert profile.conflicts == 0
    counts = profile.to_dict()
    assert counts["mma"] == 2 * tile * tile * 5 * depth // (16 * 8 * 16)
    assert (
        counts["global"]["cp.async"]["bytes"] == 512 * counts["global"]["cp.async"]["requests"]
        or warps == 6
    )


@pytest.mark.parametrize("stages", [2, 3, 4, 5])
@pytest.mark.parametrize("alignment", [ALIGNED, ""])
def test_every_trip_count_is_right(stages, alignment):
    kernel = build(gemm(f"@tensorcore @pipeline(stages = {stages}) {alignment}"))
    assert kernel.tiles["a"].stages == stages
    for trips in range(stages + 2):
        check(kernel, 64, 64, 32 * trips)


@pytest.mark.parametrize("unroll", [2, 3])
def test_an_unrolled_loop_is_pipelined_too(unroll):
    kernel = build(gemm(f"@tensorcore @pipeline {ALIGNED}", loop=f"for<unroll {unroll}>"))
    for trips in range(8):
        check(kernel, 64, 64, 32 * trips)


def test_views_are_staged_and_pipelined_like_copies():
    kernel = build(gemm(f"@tensorcore @pipeline {ALIGNED}", keyword="let"))
    assert kernel.tiles["A.operand"].stages > 1
    assert check(kernel, 128, 64, 160).conflicts == 0


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("alignment", ["", "@aligned(K = 2, N = 2)", "@aligned(K = 8, N = 8)"])
def test_ragged_edges_read_zeros_and_not_what_lies_after_the_tensor(alignment, transposed):
    kernel = build(gemm(f"@tensorcore {alignment}", transposed=transposed), may_spill=False)
    step = int(alignment[13]) if alignment else 1
    check(kernel, 67, 72 + step, 80 + step, transposed=transposed)


@pytest.mark.parametrize("k", [33, 34, 36])
def test_f16_rows_of_awkward_static_length(k):
    source = gemm("@tensorcore @autotune(K in [33])", transposed=True)
    check(build(source, K=k), 70, 64, k, transposed=True)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [("bf16", "@tensorcore"), ("f32", "@tensorcore"), ("i8", ""), ("f16", ""), ("f64", "")],
)
def test_other_element_types(inputs, attributes, transposed):
    kernel = build(gemm(f"{attributes} {ALIGNED}", inputs=inputs, transposed=transposed))
    profile = check(kernel, 64, 128, 96, inputs=inputs, transposed=transposed)
    assert (profile.to_dict()["mma"] > 0) == (inputs == "i8" or bool(attributes))
    assert profile.conflicts == 0 or not attributes


@pytest.mark.parametrize("threads", [128, 256])
def test_fma_gemm_at_128x128_does_not_spill_or_conflict(threads):
    source = gemm(ALIGNED, inputs="f32")
    kernel = build(source, may_spill=False, TM=128, TN=128, TK=16, THREADS=threads)
    assert check(kernel, 128, 128, 48, inputs="f32").conflicts == 0


@pytest.mark.parametrize(
    ("inputs", "m", "n", "k", "warps"),
    [
        ("f16", 48, 80, 16, 4),
        ("f16", 48, 80, 48, 5),
        ("f16", 16, 8, 16, 8),
        ("f16", 1, 40, 24, 3),
        ("f32", 33, 17, 7, 2),
        ("i8", 8, 24, 48, 2),
        ("i8", 5, 7, 12, 1),
        ("i8", 5, 7, 9, 7),
    ],
)
def test_any_tile_shape_on_any_number_of_warps(inputs, m, n, k, warps):
    source = gemm("@tensorcore", inputs=inputs, transposed=True)
    kernel = build(source, TM=m, TN=n, TK=k, THREADS=32 * warps)
    check(kernel, 2 * m + 1, n + 3, 2 * k + 1, inputs=inputs, transposed=True)


ONE_TILE = """
@autotune(N in [8], THREADS in [32]) @launch(THREADS) @tensorcore
kernel one(A: tensor<f16>[32, 32], B: tensor<f16>[32, N], C: tensor<f32>[32, N]) {
  var a = A[:, :]
  var b = B[:, :]
  C[:, :] = dot(a, b)
}
"""


@pytest.mark.parametrize("n", range(8, 137, 8))
def test_every_output_element_is_written(n):
    for warps in (1 + n // 8 % 12, 1 + (n // 8 * 5 + 3) % 12):
        a, b = small_integers((32, 32), np.float16), small_integers((32, n), np.float16, 1)
        c = nans((32, n))
        build(ONE_TILE, N=n, THREADS=32 * warps).simulate(1, a, b, c)
        np.testing.assert_array_equal(c, product(a, b))


def test_a_long_k_in_one_tile_becomes_a_loop():
    source = gemm(f"@tensorcore @dynshared @pipeline(off) {ALIGNED}", transposed=True)
    kernel = build(source, TM=64, TN=64, TK=560, THREADS=32)
    assert check(kernel, 64, 64, 560, transposed=True).conflicts == 0


def test_four_stages_fit_sm_80_and_sm_86_is_offered_three():
    source = gemm(f"@tensorcore @dynshared @pipeline(stages = 4) {ALIGNED}")
    shape = {"TM": 128, "TN": 128, "TK": 64}
    assert build(source, **shape).shared_bytes == 131_072
    with pytest.raises(phobos.CompileError, match="with 3 stages") as caught:
        phobos.compile(source, arch="sm_86", constants=shape)
    assert "`a`, f16 128x64: 65,536 bytes (4 stages of 16,384, no padding)" in str(caught.value)
    assert build(source.replace("= 4)", "= 3)"), arch="sm_86", **shape).shared_bytes == 98_304


def test_the_last_block_of_a_tensor_of_over_two_billion_elements():
    rows, k = 2**25 + 64, 64
    a, c = np.zeros((rows, k), np.float16), np.zeros((rows, 64), np.float16)
    a[-64:], b = small_integers((64, k), np.float16), small_integers((k, 64), np.float16, 1)
    kernel = build(gemm(f"@tensorcore {ALIGNED}", output="f16"))
    kernel.simulate(rows // 64, a, b, c, 1.0, 0.0, blocks=[(rows // 64 - 1, 0, 0)])
    np.testing.assert_array_equal(c[-64:], product(a[-64:], b))


def test_an_f16_accumulator_is_rounded_once_after_its_loop():
    source = gemm(f"@tensorcore {ALIGNED}").replace("total: tile<f32>", "total: tile<f16>")
    a, b = np.ones((64, 4096 + 32), np.float16), np.ones((4096 + 32, 64), np.float16)
    b[2048:] = 2.0**-6  # Each later step adds 0.5, which f16 would lose beside 2048.
    c = np.zeros((64, 64), np.float32)
    build(source).simulate(1, a, b, c, 1.0, 0.0)
    np.testing.assert_array_equal(c, product(a, b).astype(np.float16))
