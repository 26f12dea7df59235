// Y = X W^T for one token, or a few, from the same Q8_0 arrays as `q8_projection`.
//
// Each weight is used once, so it goes from global memory straight into `dp4a`. A warp takes one
// output, and its lanes read 512 neighbouring bytes of W at a time.
@launch(256)
@aligned(N = 8, K = 32)
kernel q8_matvec(X: tensor<i8>[M, K], XS: tensor<f32>[M, GROUPS],
                 W: tensor<i8>[N, K], WS: tensor<f32>[GROUPS, N],
                 Y: tensor<f32>[M, N]) {
  let n = ctx.block.x * ctx.warps + ctx.warp
  let token = ctx.block.y
  var total = 0.0
  for<unroll 4> k in range(ctx.lane * 16, K, 512) {
    let products = sum(i32(X[token, k :+ 16]) * i32(W[n, k :+ 16]))
    total += f32(products) * XS[token, k / 32] * WS[k / 32, n]
  }
  total = sum<over ctx.lane>(total)
  if ctx.lane == 0 {
    Y[token, n] = total
  }
}
