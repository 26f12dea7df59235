// One row a block; a row has at most WIDTH elements.
@autotune(WIDTH in [1024], THREADS in [128])
@launch(THREADS)
@aligned(N = 16)
@dynshared
kernel row_softmax(X: tensor<f32>[M, N], Y: tensor<f32>[M, N]) {
  var t = X[ctx.block.x :+ 1, 0 :+ WIDTH]
  mask_cols(t, N, -1.0e30)
  softmax(t)
  Y[ctx.block.x :+ 1, 0 :+ WIDTH] = t
}
