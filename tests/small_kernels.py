"""Small programs for the tests of the driver and the commands."""

SCALE = """\
@autotune(ROWS in [8, 32])
@launch(128)
kernel scale(X: tensor<f32>[R, 64], Y: tensor<f32>[R, 64], by: f32) {
  let top = program_id(0) * ROWS
  Y[top :+ ROWS, :] = X[top :+ ROWS, :] * by
}
"""

# With TK = 512 its two tiles are over the budget of 49,152 bytes.
PRODUCT = """\
@autotune(TK in [128, 256, 512])
@aligned(M = 64, N = 64, K = 128)
@launch(128)
kernel product(A: tensor<i8>[M, K], B: tensor<i8>[N, K], C: tensor<i32>[M, N]) {
  let top = ctx.block.x * 64
  let left = ctx.block.y * 64
  var sum: tile<i32>[64, 64] = 0
  for k in range(0, K, TK) {
    var a = A[top :+ 64, k :+ TK]
    var b = B[left :+ 64, k :+ TK]
    sum += dot_t(a, b)
  }
  C[top :+ 64, left :+ 64] = sum
}
"""
