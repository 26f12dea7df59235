// RUN: phobos-opt %s -p tile-pipeline,tile-barriers | filecheck %s

// A step of a ring needs one barrier: it publishes the stage that landed, and frees the one read.
// CHECK: scf.for
// CHECK: tile.wait
// CHECK: tile.barrier
// CHECK-NOT: tile.barrier
// CHECK: tile.name = "k"
@launch(128) @tensorcore @pipeline(stages = 3)
kernel one_barrier_a_step(X: tensor<f16>[64, 1024], O: tensor<f32>[64, 64]) {
  var sum: tile<f32>[64, 64] = 0.0
  for k in range(0, 1024, 32) {
    var x = X[:, k :+ 32]
    sum += dot_t(x, x)
  }
  O[:, :] = sum
}
