// C = A B, with B stored [K, N].
@autotune(TM in [128], TN in [128], TK in [64], THREADS in [128])
@launch(THREADS)
@aligned(M = TM, N = TN, K = TK)
@tensorcore
@dynshared
kernel gemm(A: tensor<f16>[M, K], B: tensor<f16>[K, N], C: tensor<f16>[M, N]) {
  let row = ctx.block.x * TM
  let col = ctx.block.y * TN
  var acc: tile<f32>[TM, TN] = 0.0
  matmul(acc, A, B, row, col, TK)
  C[row :+ TM, col :+ TN] = acc
}
