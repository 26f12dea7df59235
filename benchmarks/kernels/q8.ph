// The Q8_0 projection: an int8 product for each 32 of K, scaled by row and by column.
@launch(256)
@aligned(M = 128, N = 128, K = 128)
@dynshared
kernel q8(X: tensor<i8>[M, K], XS: tensor<f32>[M, G], W: tensor<i8>[N, K], WS: tensor<f32>[G, N],
          Y: tensor<f32>[M, N]) {
  let row = ctx.block.x * 128
  let col = ctx.block.y * 128
  var acc: tile<f32>[128, 128] = 0.0
  for k in range(0, K, 128) {
    var x = X[row :+ 128, k :+ 128]
    var w = W[col :+ 128, k :+ 128]
    for part in range(0, 128, 32) {
      let group = (k + part) / 32
      let sums = f32(dot_t(x[:, part :+ 32], w[:, part :+ 32]))
      acc += sums * XS[row :+ 128, group :+ 1] * WS[group :+ 1, col :+ 128]
    }
  }
  Y[row :+ 128, col :+ 128] = acc
}
