// The softmax of each row. A block holds ROWS whole rows in registers, so X is read once.
//
// COLS may be any number: a tile need not be a power of two wide.
@autotune(COLS in [1000], ROWS in [4, 8])
@launch(128)
kernel softmax(X: tensor<f32>[M, COLS], Y: tensor<f32>[M, COLS]) {
  let top = ctx.block.x * ROWS
  let x = X[top :+ ROWS, :]
  let weights = exp(x - rowmax(x))
  Y[top :+ ROWS, :] = weights * rcp(rowsum(weights))
}
