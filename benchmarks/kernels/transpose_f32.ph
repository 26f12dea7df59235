@launch(128)
@aligned(M = 64, N = 64)
@dynshared
kernel flip(X: tensor<f32>[M, N], Y: tensor<f32>[N, M]) {
  let row = ctx.block.x * 64
  let col = ctx.block.y * 64
  Y[col :+ 64, row :+ 64] = transpose(X[row :+ 64, col :+ 64])
}
