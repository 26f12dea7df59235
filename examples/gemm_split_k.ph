// C = A B when C has too few tiles to fill the GPU and K is long.
//
// The grid's z axis cuts K into pieces. Their products are stacked in PARTS, which has M rows for
// each piece, and a second kernel adds them up. With no atomics, every run gives the same bits.
@autotune(TM in [64], TN in [64], TK in [64])
@launch(128)
@aligned(M = TM, N = TN, K = TK, STACKED = TM)
@tensorcore @pipeline
kernel multiply_parts(A: tensor<f16>[M, K], B: tensor<f16>[K, N], PARTS: tensor<f32>[STACKED, N]) {
  let row = ctx.block.x * TM
  let col = ctx.block.y * TN
  let length = round_up(cdiv(K, ctx.blocks.z), TK)
  let start = ctx.block.z * length
  var acc: tile<f32>[TM, TN] = 0.0
  for k in range(start, min(start + length, K), TK) {
    var a = A[row :+ TM, k :+ TK]
    var b = B[k :+ TK, col :+ TN]
    acc += dot(a, b)
  }
  PARTS[ctx.block.z * M + row :+ TM, col :+ TN] = acc
}

@launch(128)
@aligned(M = 16, N = 64, STACKED = 16)
kernel add_parts(PARTS: tensor<f32>[STACKED, N], C: tensor<f16>[M, N]) {
  let row = ctx.block.x * 16
  let col = ctx.block.y * 64
  var total: tile<f32>[16, 64] = 0.0
  for top in range(row, STACKED, M) {
    total += PARTS[top :+ 16, col :+ 64]
  }
  C[row :+ 16, col :+ 64] = total
}
