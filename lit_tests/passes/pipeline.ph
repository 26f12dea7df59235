// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p tile-pipeline | filecheck %s

// CHECK-LABEL: @ring
// CHECK: %[[RING:.*]] = tile.alloc "t" {{.*}} !tile.buffer<8x32xf32, stages = 3>
// CHECK: tile.copy {{.*}}async
// CHECK: tile.commit
// CHECK: tile.copy {{.*}}async
// CHECK: tile.commit
// CHECK: scf.for
// CHECK-DAG: tile.wait 1 for %[[RING]]
// CHECK-DAG: tile.copy {{.*}}async
// CHECK-DAG: tile.commit
@pipeline(stages = 3)
kernel ring(X: tensor<f32>[M, 32], O: tensor<f32>[M, 32]) {
  for row in range(0, M, 8) {
    var t = X[row :+ 8, :]
    O[row :+ 8, :] = t * 2.0
  }
}

// -----

// CHECK-LABEL: @unasked
// CHECK: tile.alloc "t" {{.*}} stages = 2>
kernel unasked(X: tensor<f32>[M, 32], O: tensor<f32>[M, 32]) {
  for row in range(0, M, 8) {
    var t = X[row :+ 8, :]
    O[row :+ 8, :] = t * 2.0
  }
}

// -----

// CHECK-LABEL: @forbidden
// CHECK-NOT: {{stages =|async}}
@pipeline(off)
kernel forbidden(X: tensor<f32>[M, 16], O: tensor<f32>[M, 16]) {
  for row in range(0, M, 16) {
    var t = X[row :+ 16, :]
    O[row :+ 16, :] = dot(t, t)
  }
}

// -----

// CHECK-LABEL: @too_narrow_for_cp_async
// CHECK-SAME: only 1-byte pieces of it are known to be aligned
// CHECK: stages = 2>
// CHECK-NOT: async
kernel too_narrow_for_cp_async(X: tensor<i8>[M, N], O: tensor<i32>[M, 32]) {
  for row in range(0, M, 8) {
    var t = X[row :+ 8, 0 :+ 32]
    O[row :+ 8, :] = i32(t)
  }
}

// -----

// Copies outside a loop fly together, and one wait lands them.
// CHECK-LABEL: @no_loop
// CHECK-COUNT-2: tile.copy {{.*}}async
// CHECK: tile.wait 0 for %a, %b
kernel no_loop(X: tensor<f32>[32, 16], O: tensor<f32>[16, 16]) {
  var a = X[0 :+ 16, :]
  var b = X[16 :+ 16, :]
  O[:, :] = dot(a, b)
}

// -----

// Without the assertion, a loop that does not fit twice is left as it is.
// CHECK-LABEL: @no_room
// CHECK-SAME: double buffering would take 65536 bytes
// CHECK-NOT: stages =
@tensorcore
kernel no_room(X: tensor<f16>[M, 256], O: tensor<f32>[M, 64]) {
  for row in range(0, M, 64) {
    var t = X[row :+ 64, :]
    O[row :+ 64, :] = dot_t(t, t)
  }
}

// -----

// CHECK-LABEL: @more_room
// CHECK: tile.alloc "t" {{.*}} stages =
@tensorcore @dynshared
kernel more_room(X: tensor<f16>[M, 256], O: tensor<f32>[M, 64]) {
  for row in range(0, M, 64) {
    var t = X[row :+ 64, :]
    O[row :+ 64, :] = dot_t(t, t)
  }
}

// -----

@pipeline  // expected-error {{`X` may be written while it runs}}
kernel source_is_written(X: tensor<f32>[M, 32]) {
  for row in range(0, M, 8) {  // expected-note {{this loop is not pipelined}}
    var t = X[row :+ 8, :]
    X[row + 8 :+ 8, :] = t * 2.0
  }
}

// -----

@pipeline  // expected-error {{its body writes `t` again after copying it}}
kernel stage_is_written(X: tensor<f32>[M, 32], O: tensor<f32>[M, 32]) {
  for row in range(0, M, 8) {
    var t = X[row :+ 8, :]
    t += 1.0
    O[row :+ 8, :] = t
  }
}

// -----

@pipeline  // expected-error {{depends on more than the loop's variable}}
kernel address_is_carried(X: tensor<f32>[M, 32], O: tensor<f32>[M, 32]) {
  var at = 1
  for row in range(0, M, 8) {
    var t = X[at :+ 8, :]
    O[row :+ 8, :] = t * 2.0
    at = at * 2
  }
}

// -----

@pipeline  // expected-error {{it has no loop of a suitable form}}
kernel nothing_to_pipeline(X: tensor<f32>[8, 32]) {
  X[:, :] = 0.0
}
