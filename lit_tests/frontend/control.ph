// RUN: phobos-opt %s --split-input-file | filecheck %s

// Only the variables that a loop assigns are carried.
// CHECK-LABEL: @carried
// CHECK: scf.for %i = {{.*}} iter_args(%{{[^ ]*}} = %{{[^ ]*}}) -> (f32)
// CHECK: } {tile.name = "i", tile.unroll = 4 : i64}
kernel carried(X: tensor<f32>[N]) {
  var total = 0.0
  var untouched = 1
  for<unroll 4> i in range(0, N) { total += X[i] }
  X[untouched] = total
}

// -----

// CHECK-LABEL: @continues
// CHECK: scf.for
// CHECK:   %[[RUNNING:.*]] = scf.if {{.*}} -> (i1)
// CHECK:   scf.if %[[RUNNING]]
// CHECK:     tile.write
kernel continues(X: tensor<f32>[N]) {
  for i in range(0, N) {
    if i == 3 { continue }
    X[i] = 0.0
  }
}

// -----

// CHECK-LABEL: @breaks
// CHECK-NOT: scf.for
// CHECK:     scf.while
// CHECK:     scf.condition
kernel breaks(X: tensor<f32>[N]) {
  for i in range(0, N) {
    if X[i] < 0.0 { break }
  }
}

// -----

// CHECK-LABEL: @folded
// CHECK: arith.constant -2147483648 : i32
// CHECK: arith.constant -3 : i32
// CHECK-NOT: arith.divsi
kernel folded(X: tensor<i32>[2]) {
  X[0] = 2147483647 + 1
  X[1] = -7 / 2 + (1 << 32)
}
