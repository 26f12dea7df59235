// RUN: phobos-opt %s --split-input-file -p tile-promote | filecheck %s

// CHECK-LABEL: @carried_by_a_loop
// CHECK-NOT: tile.alloc
// CHECK: %[[SUM:.*]] = scf.for {{.*}} iter_args({{.*}}) -> (tensor<8x32xf32>)
// CHECK: tile.store %[[SUM]]
kernel carried_by_a_loop(X: tensor<f32>[M, 32], O: tensor<f32>[8, 32]) {
  var sum: tile<f32>[8, 32] = 0.0
  for row in range(0, M, 8) {
    sum += X[row :+ 8, :]
  }
  O[:, :] = sum
}

// -----

// CHECK-LABEL: @chosen_by_an_if
// CHECK-NOT: tile.alloc
// CHECK: %[[OLD:.*]] = tile.load
// CHECK: scf.if {{.*}} -> (tensor<8x32xf32>)
// CHECK: else
// CHECK-NEXT: scf.yield %[[OLD]]
kernel chosen_by_an_if(X: tensor<f32>[8, 32], n: i32) {
  var t = X[:, :]
  if n > 0 {
    t = t * 2.0
  }
  X[:, :] = t
}

// -----

// CHECK-LABEL: @indexed
// CHECK: tile.alloc "t" {{.*}}addressed one by one
kernel indexed(X: tensor<f32>[8, 32]) {
  var t = X[:, :]
  X[0, ctx.lane] = t[1, 31 - ctx.lane]
}

// -----

// CHECK-LABEL: @sliced
// CHECK: tile.alloc "t" {{.*}}it is sliced
kernel sliced(X: tensor<f32>[8, 32], n: i32) {
  var t = X[:, :]
  X[0 :+ 4, :] = t[n :+ 4, :]
}

// -----

// A slice that is the whole tile is no slice.
// CHECK-LABEL: @sliced_whole
// CHECK-NOT: tile.alloc
kernel sliced_whole(X: tensor<f32>[8, 32]) {
  var t = X[:, :]
  X[:, :] = t[0 :+ 8, 0 :+ 32] * 2.0
}

// -----

// CHECK-LABEL: @operands
// CHECK: tile.alloc "copied" {{.*}}copied from a tensor and a dot reads it
// CHECK-NOT: tile.alloc
kernel operands(X: tensor<f32>[16, 16]) {
  var copied = X[:, :]
  var computed = X[:, :] * 2.0
  X[:, :] = dot(computed, copied)
}

// -----

// CHECK-LABEL: @streamed
// CHECK: tile.alloc "t" {{.*}}a loop that can be pipelined fills it
kernel streamed(X: tensor<f32>[M, 32], O: tensor<f32>[M, 32]) {
  for row in range(0, M, 8) {
    var t = X[row :+ 8, :]
    O[row :+ 8, :] = t * 2.0
  }
}

// -----

// CHECK-LABEL: @not_streamed
// CHECK-NOT: tile.alloc
@pipeline(off)
kernel not_streamed(X: tensor<f32>[M, 32], O: tensor<f32>[M, 32]) {
  for row in range(0, M, 8) {
    var t = X[row :+ 8, :]
    O[row :+ 8, :] = t * 2.0
  }
}

// -----

// CHECK-LABEL: @staging
// CHECK: tile.alloc "t" {{.*}}under `@padstage`
@padstage
kernel staging(X: tensor<f32>[8, 32]) {
  var t = X[:, :]
  X[:, :] = t * 2.0
}

// -----

// CHECK-LABEL: @bulky
// CHECK: tile.alloc "t" {{.*}}it would spill
@launch(32)
kernel bulky(X: tensor<f32>[64, 128]) {
  var t = X[:, :]
  X[:, :] = t * 2.0
}
