"""What the compiler gives up when shared memory is short, and that the results stay right."""

import numpy as np
import pytest
from harness import build, nans, product, small_integers

import phobos

# `ballast` is sliced, so it stays in shared memory, and it is live from start to end.
CROWDED = """
@autotune(BALLAST in [1]) @launch(128) @tensorcore
kernel crowded(X: tensor<f32>[BALLAST, 64], A: tensor<f16>[64, 64], B: tensor<f16>[64, 64],
               C: tensor<f16>[64, 64], D: tensor<f32>[64, 64]) {
  var ballast = X[:, :]
  let first: tile<f32>[64, 64] = dot(A[:, :], B[:, :])
  C[:, :] = first
  D[:, :] = first + transpose(first) + ballast[BALLAST - 1 :+ 1, :]
}
"""


@pytest.mark.parametrize("ballast", [2, 140, 160, 188, 191])
def test_exchanges_shrink_and_staging_goes_before_a_kernel_is_refused(ballast):
    kernel = build(CROWDED, BALLAST=ballast)
    assert kernel.shared_bytes <= 49_152
    assert len({"A.operand", "B.operand"} & set(kernel.tiles)) == min(2, (192 - ballast) // 32)
    a, b = small_integers((64, 64), np.float16), small_integers((64, 64), np.float16, 1)
    x, c, d = small_integers((ballast, 64), np.float32), nans((64, 64), np.float16), nans((64, 64))
    kernel.simulate(1, x, a, b, c, d)
    np.testing.assert_array_equal(c, product(a, b))
    np.testing.assert_array_equal(d, product(a, b) + product(a, b).T + x[-1])


def test_the_error_lists_the_tiles_and_only_remedies_that_fit():
    with pytest.raises(phobos.CompileError) as caught:
        phobos.compile(CROWDED, constants={"BALLAST": 500})
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.line, diagnostic.column) == (3, 8)
    assert "`ballast`, f32 500x64: 128,000 bytes (1 stage, no padding)" in diagnostic.notes
    assert diagnostic.help == (
        "with `@dynshared` it fits: the limit on sm_80 is then 166,912 bytes",
    )
    assert build(f"@dynshared{CROWDED}", BALLAST=500).shared_bytes <= 166_912


def test_a_tile_that_would_spill_stays_in_shared_memory_if_there_is_room():
    source = """
    @autotune(ROWS in [1]) @launch(32) kernel big(X: tensor<f32>[ROWS, 128]) {
      var t = X[:, :]
      X[:, :] = t + 1.0
    }"""
    spaces = [build(source, ROWS=rows).tiles["t"].space for rows in (8, 64, 128)]
    assert spaces == ["registers", "shared", "registers"]
