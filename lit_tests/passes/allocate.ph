// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p tile-stage,tile-allocate | filecheck %s

// The largest goes first.
// CHECK-LABEL: @live_together
// CHECK: "a" {{.*}}offset = 256 :
// CHECK: "b" {{.*}}offset = 0 :
@launch(32)
kernel live_together(X: tensor<f32>[64]) {
  var a = X[0 :+ 32]
  var b = X[:]
  X[ctx.lane] = a[ctx.lane] + b[ctx.lane]
}

// -----

// CHECK-LABEL: @one_after_the_other
// CHECK: "a" {{.*}}offset = 0 :
// CHECK: "b" {{.*}}offset = 0 :
@launch(32)
kernel one_after_the_other(X: tensor<f32>[64], O: tensor<f32>[32]) {
  var a = X[:]
  O[ctx.lane] = a[ctx.lane + 1]
  var b = X[:]
  O[ctx.lane] = b[ctx.lane + 1]
}

// -----

// The next trip reads `a` again.
// CHECK-LABEL: @live_through_a_loop
// CHECK: "a" {{.*}}offset = 0 :
// CHECK: "b" {{.*}}offset = 256 :
@launch(32)
kernel live_through_a_loop(X: tensor<f32>[64], O: tensor<f32>[32], n: i32) {
  var a = X[:]
  for i in range(0, n) {
    O[ctx.lane] = a[ctx.lane + 1]
    var b = X[:]
    O[ctx.lane] = b[ctx.lane + 1]
  }
}

// -----

// CHECK-LABEL: @exchange_in_rounds
// CHECK: tile.alloc {{.*}}rounds to save room
kernel exchange_in_rounds(X: tensor<f32>[128, N], O: tensor<f32>[128, N]) {
  O[:, 0 :+ 128] = transpose(X[:, 0 :+ 128] * 2.0)
}

// -----

// One staged operand fits, and the dot reads the other in place.
// CHECK-LABEL: @staging_is_optional
// CHECK-SAME: outcome = "not staged"
// CHECK: role = "operand"
// CHECK-NOT: role = "operand"
kernel staging_is_optional(X: tensor<f32>[16, 512], Y: tensor<f32>[16, 512], O: tensor<f32>[16, 16]) {
  O[:, :] = dot_t(X[:, :], Y[:, :])
}

// -----

// CHECK-LABEL: @exactly_the_budget
kernel exactly_the_budget(X: tensor<f32>[12288]) {
  var t = X[:]
  X[ctx.thread] = t[ctx.thread + 1]
}

// -----

// expected-note @below {{@dynshared}}
// expected-error @below {{needs 49168 bytes of shared memory, and the limit is 49152}}
kernel over_the_budget(X: tensor<f32>[12292]) {
  var t = X[:]
  X[ctx.thread] = t[ctx.thread + 1]
}

// -----

// CHECK-LABEL: @dynamic
@dynshared
kernel dynamic(X: tensor<f32>[12292]) {
  var t = X[:]
  X[ctx.thread] = t[ctx.thread + 1]
}
