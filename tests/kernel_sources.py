"""Kernels that several test files vary."""

import numpy as np
from harness import nans, small_integers


def gemm(attributes="", *, transposed=False, inputs="f16", output="f32", keyword="var", loop="for"):
    b_shape = "N, K" if transposed else "K, N"
    b_slice = "col :+ TN, k :+ TK" if transposed else "k :+ TK, col :+ TN"
    return f"""
@autotune(TM in [64], TN in [64], TK in [32], THREADS in [128])
@launch(THREADS)
{attributes}
kernel gemm(A: tensor<{inputs}>[M, K], B: tensor<{inputs}>[{b_shape}], C: tensor<{output}>[M, N],
            alpha: f32, beta: f32) {{
  let row = ctx.block.x * TM
  let col = ctx.block.y * TN
  var total: tile<f32>[TM, TN] = 0.0
  {loop} k in range(0, K, TK) {{
    {keyword} a = A[row :+ TM, k :+ TK]
    {keyword} b = B[{b_slice}]
    total += {"dot_t" if transposed else "dot"}(a, b)
  }}
  let old = C[row :+ TM, col :+ TN]
  C[row :+ TM, col :+ TN] = alpha * total + beta * old
}}
"""


ALIGNED = "@aligned(M = TM, N = TN, K = TK)"


def projection(attributes="", extra=""):
    """C = sum over groups of 32 of the int8 product, scaled by row and by column."""
    return f"""
@autotune(TM in [128], TN in [64], THREADS in [256])
@launch(THREADS)
@aligned(M = TM, N = TN, K = 128)
{attributes}
kernel projection(X: tensor<i8>[M, K], XS: tensor<f32>[M, G], W: tensor<i8>[N, K],
                  WS: tensor<f32>[G, N], Y: tensor<f32>[M, N], SPY: tensor<i8>[N, K]) {{
  let row = ctx.block.x * TM
  let col = ctx.block.y * TN
  var total: tile<f32>[TM, TN] = 0.0
  for k in range(0, K, 128) {{
    var x = X[row :+ TM, k :+ 128]
    var w = W[col :+ TN, k :+ 128]
    for part in range(0, 128, 32) {{
      let group = (k + part) / 32
      let sums = f32(dot_t(x[:, part :+ 32], w[:, part :+ 32]))
      total += sums * XS[row :+ TM, group :+ 1] * WS[group :+ 1, col :+ TN]
    }}
    {extra}
  }}
  Y[row :+ TM, col :+ TN] = total
}}
"""


def run_projection(kernel, m=128, n=128, k=384):
    """Runs it, checks it against NumPy, and returns the profile, W and what was copied out."""
    x, w = small_integers((m, k), np.int8, 1, 127), small_integers((n, k), np.int8, 2, 127)
    xs, ws = (
        small_integers((m, k // 32), np.float32, 3),
        small_integers((k // 32, n), np.float32, 4),
    )
    y, spy = nans((m, n)), np.zeros_like(w)
    grid = (m // kernel.constants["TM"], n // kernel.constants["TN"])
    profile = kernel.simulate(grid, x, xs, w, ws, y, spy)
    scaled_x = x.astype(np.float64) * np.repeat(xs, 32, axis=1)
    np.testing.assert_array_equal(
        y, scaled_x @ (w.T * np.repeat(ws, 32, axis=0).astype(np.float64))
    )
    return profile, w, spy
