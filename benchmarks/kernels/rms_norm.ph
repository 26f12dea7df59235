// One row a block; a row has WIDTH elements.
@autotune(WIDTH in [4096], THREADS in [256])
@launch(THREADS)
@dynshared
kernel row_norm(X: tensor<f32>[M, WIDTH], Y: tensor<f32>[M, WIDTH]) {
  var t = X[ctx.block.x :+ 1, :]
  rms_norm(t, 1.0, 1.0e-6)
  Y[ctx.block.x :+ 1, :] = t
}
