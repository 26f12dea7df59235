// Quantizes activations for the projections. Each row of X is one group of 32 values, so the caller
// passes its [M, K] arrays as [M * K / 32, 32], which moves nothing.
//
// SUMS is the sum of each group after rounding. Formats with an offset, such as Q4_K, need it.
@launch(128)
kernel quantize_q8(X: tensor<f32>[GROUPS, 32], Q: tensor<i8>[GROUPS, 32],
                   SCALES: tensor<f32>[GROUPS, 1], SUMS: tensor<f32>[GROUPS, 1]) {
  let top = ctx.block.x * 64
  var q: tile<i8>[64, 32]
  var scale: tile<f32>[64, 1]
  quantize_i8(q, scale, X[top :+ 64, :])
  Q[top :+ 64, :] = q
  SCALES[top :+ 64, :] = scale
  SUMS[top :+ 64, :] = f32(rowsum(i32(q))) * scale
}
