// Layer norm of f16 rows, computed in f32 by the standard library's `layer_norm`.
@autotune(COLS in [768], ROWS in [4, 8])
@launch(128)
kernel layer_norm(X: tensor<f16>[M, COLS], WEIGHT: tensor<f16>[1, COLS], BIAS: tensor<f16>[1, COLS],
                  Y: tensor<f16>[M, COLS], eps: f32) {
  let top = ctx.block.x * ROWS
  var x = f32(X[top :+ ROWS, :])
  layer_norm(x, WEIGHT[:, :], BIAS[:, :], eps)
  Y[top :+ ROWS, :] = x
}
