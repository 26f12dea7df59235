"""Small kernels that between them use every pass, each with a launch on data that has no zeros."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from harness import nans, product, small_integers
from kernel_sources import ALIGNED, gemm, projection, run_projection

ATTENTION = """
@launch(64) @tensorcore @pipeline
@aligned(L = 32)
kernel attend(Q: tensor<f16>[L, 32], K: tensor<f16>[S, 32], V: tensor<f16>[S, 32],
              O: tensor<f32>[L, 32]) {
  let top = ctx.block.x * 32
  var q = Q[top :+ 32, :]
  var out: tile<f32>[32, 32] = 0.0
  attention(out, q, K, V, 0.125, 32, 16)
  O[top :+ 32, :] = out
}
"""

THREADS = """
@launch(64)
kernel reverse(X: tensor<i32>[64], Y: tensor<i32>[64], T: tensor<i32>[1]) {
  var seen: tile<i32>[1, 64]
  let me = ctx.thread
  seen[0, me] = X[me] * 2
  barrier()
  var left = seen[0, 63 - me]
  while left > 2 {
    left = left - 3
  }
  Y[me] = left
  if me == 8 {
    T[0] = X[me]
  }
}
"""


@dataclass(frozen=True)
class Case:
    source: str
    run: Callable
    """Simulates the compiled kernel, and compares its results with NumPy's."""
    constants: dict = field(default_factory=dict)


def _gemm(m, n, k, transposed=False, inputs=np.float16):
    def run(kernel):
        a, b = small_integers((m, k), inputs, 1), small_integers((k, n), inputs, 2)
        c = small_integers((m, n), np.float32, 3)
        expected = 2 * product(a, b) - c
        grid = (-(-m // kernel.constants["TM"]), -(-n // kernel.constants["TN"]))
        kernel.simulate(grid, a, b.T.copy() if transposed else b, c, 2.0, -1.0)
        np.testing.assert_array_equal(c, expected)

    return run


def _attend(kernel):
    q, k, v = (small_integers((n, 32), np.float16, seed) for seed, n in enumerate((32, 90, 90)))
    out = nans((32, 32))
    kernel.simulate(1, q, k, v, out)
    scores = product(q, k.T) / 8
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    expected = weights / weights.sum(axis=1, keepdims=True) @ v
    np.testing.assert_allclose(out, expected, atol=5e-3)


def _reverse(kernel):
    x, y, total = np.arange(1, 65, dtype=np.int32), np.zeros(64, np.int32), np.zeros(1, np.int32)
    kernel.simulate(1, x, y, total)
    np.testing.assert_array_equal(y, 2 * x[::-1] % 3)
    assert total[0] == x[8]


def _project(kernel):
    run_projection(kernel, 32, 32, 768)


CASES = {
    "gemm": Case(gemm(f"@tensorcore @pipeline {ALIGNED}"), _gemm(64, 64, 192)),
    "gemm-2-stages": Case(
        gemm(f"@tensorcore @pipeline(stages = 2) {ALIGNED}", transposed=True),
        _gemm(32, 32, 128, transposed=True),
        {"TM": 32, "TN": 32},
    ),
    "gemm-ragged": Case(
        gemm("@tensorcore @pipeline(stages = 3) @aligned(N = 8, K = 8)"), _gemm(70, 72, 168)
    ),
    "gemm-synchronous": Case(gemm("@tensorcore @pipeline"), _gemm(64, 64, 101), {"TK": 16}),
    "gemm-fma": Case(
        gemm(f"@pipeline {ALIGNED}", inputs="f32"),
        _gemm(32, 32, 48, inputs=np.float32),
        {"TM": 32, "TN": 32, "TK": 8},
    ),
    "projection": Case(projection("@pipeline"), _project, {"TM": 32, "TN": 32, "THREADS": 128}),
    "attention": Case(ATTENTION, _attend),
    "threads": Case(THREADS, _reverse),
}
