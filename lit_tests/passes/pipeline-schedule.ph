// RUN: phobos-opt %s --split-input-file -p tile-swizzle,tile-pipeline,tile-barriers | filecheck %s

// The first fragments are loaded before the loop, and the next ones before the last step. The
// copies start between the steps.
// CHECK-LABEL: @rotated
// CHECK: tile.wait 1
// CHECK: tile.barrier
// CHECK-COUNT-2: tile.load
// CHECK-NOT: tile.barrier
// CHECK: scf.for
// CHECK: tile.copy
// CHECK: tile.dot
// CHECK: tile.copy
// CHECK: tile.commit
// CHECK-COUNT-2: tile.dot
// CHECK: tile.wait 1
// CHECK: tile.barrier
// CHECK-COUNT-2: tile.load
// CHECK: tile.dot
// CHECK-NOT: tile.barrier
// CHECK: tile.store
@launch(128) @tensorcore @pipeline(stages = 3) @aligned(K = 64)
kernel rotated(A: tensor<f16>[64, K], B: tensor<f16>[64, K], C: tensor<f32>[64, 64]) {
  var acc: tile<f32>[64, 64] = 0.0
  matmul_t(acc, A, B, 0, 0, 64)
  C[:, :] = acc
}

// -----

// With no registers to spare, each iteration waits and loads for itself.
// CHECK-LABEL: @tight
// CHECK-NOT: tile.load
// CHECK: scf.for
// CHECK: tile.wait 1
// CHECK: tile.load
// CHECK: tile.dot
@launch(128, 1, 80) @tensorcore @pipeline(stages = 3) @aligned(K = 64)
kernel tight(A: tensor<f16>[64, K], B: tensor<f16>[64, K], C: tensor<f32>[64, 64]) {
  var acc: tile<f32>[64, 64] = 0.0
  matmul_t(acc, A, B, 0, 0, 64)
  C[:, :] = acc
}
