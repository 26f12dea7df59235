// C = A B^T, with B stored [N, K]. With EDGE = 1, M and N may be any size.
@autotune(TM in [128], TN in [128], TK in [64], THREADS in [128], EDGE in [128])
@launch(THREADS)
@aligned(M = EDGE, N = EDGE, K = TK)
@tensorcore
@dynshared
kernel gemm_t(A: tensor<f16>[M, K], B: tensor<f16>[N, K], C: tensor<f16>[M, N]) {
  let row = ctx.block.x * TM
  let col = ctx.block.y * TN
  var acc: tile<f32>[TM, TN] = 0.0
  matmul_t(acc, A, B, row, col, TK)
  C[row :+ TM, col :+ TN] = acc
}
