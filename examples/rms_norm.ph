// RMS norm of f16 rows, computed in f32. Each block takes one token.
@autotune(COLS in [4096], THREADS in [256, 512])
@launch(THREADS)
kernel rms_norm(X: tensor<f16>[M, COLS], WEIGHT: tensor<f16>[1, COLS], Y: tensor<f16>[M, COLS],
                eps: f32) {
  let token = ctx.block.x
  var x = f32(X[token :+ 1, :])
  x = x * rsqrt(rowmean(x * x) + eps)
  Y[token :+ 1, :] = x * WEIGHT[:, :]
}
