// RUN: phobos-opt %s --split-input-file -p tile-stage | filecheck %s

// One copy serves both operands.
// CHECK-LABEL: @operand
// CHECK: %[[B:.*]] = tile.alloc "X.operand"
// CHECK-NEXT: tile.copy %{{.*}} to %[[B]]
// CHECK-NEXT: tile.dot %[[B]], %[[B]]
kernel operand(X: tensor<f32>[32, 16], O: tensor<f32>[16, 16]) {
  let view = X[0 :+ 16, :]
  O[:, :] = dot(view, view)
}

// -----

// CHECK-LABEL: @over_the_budget
// CHECK-NOT: tile.alloc
kernel over_the_budget(X: tensor<f32>[16, 1024], O: tensor<f32>[16, 16]) {
  O[:, :] = dot_t(X[:, :], X[:, :])
}

// -----

// CHECK-LABEL: @the_same_in_every_trip
// CHECK: tile.alloc "X.operand"
// CHECK: scf.for
// CHECK: tile.alloc "Y.operand"
kernel the_same_in_every_trip(X: tensor<f32>[32, 16], Y: tensor<f32>[M, 16], O: tensor<f32>[M, 16]) {
  let view = X[0 :+ 16, :]
  for row in range(0, M, 16) {
    O[row :+ 16, :] = dot(view, Y[row :+ 16, :])
  }
}

// -----

// CHECK-LABEL: @written_by_the_loop
// CHECK-NOT: tile.alloc
// CHECK: scf.for
// CHECK: tile.alloc "X.operand"
kernel written_by_the_loop(X: tensor<f32>[M, 16]) {
  let view = X[0 :+ 16, :]
  for row in range(0, M, 16) {
    X[row :+ 16, :] = dot(view, view)
  }
}

// -----

// Neighbouring loads of a loop that can be pipelined share one buffer.
// CHECK-LABEL: @prefetched
// CHECK: tile.alloc "S.prefetch" {{.*}} !tile.buffer<2x32xf32>
// CHECK-NOT: tile.alloc "S
kernel prefetched(X: tensor<f32>[64, 32], S: tensor<f32>[64, 32], O: tensor<f32>[64, 32]) {
  for row in range(0, 64, 8) {
    var t = X[row :+ 8, :]
    O[row :+ 8, :] = t * S[row :+ 1, :] + S[row + 1 :+ 1, :]
  }
}

// -----

// CHECK-LABEL: @not_prefetched_across_a_write
// CHECK-NOT: tile.alloc "S
kernel not_prefetched_across_a_write(X: tensor<f32>[64, 32], S: tensor<f32>[64, 32]) {
  for row in range(0, 64, 8) {
    var t = X[row :+ 8, :]
    S[row :+ 8, :] = t * S[row :+ 1, :]
  }
}
