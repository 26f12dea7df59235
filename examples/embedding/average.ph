// The mean of two vectors: the kernel that the examples of this folder pass around.
@launch(64)
kernel average(X: tensor<f32>[N], Y: tensor<f32>[N], O: tensor<f32>[N]) {
  let start = program_id(0) * 256
  O[start :+ 256] = (X[start :+ 256] + Y[start :+ 256]) / 2.0
}
