// RUN: python %S/../../examples/embedding/reciprocal.py %s -p tile-promote,divide-by-reciprocal | filecheck %s

// CHECK-LABEL: @power_of_two
// CHECK: %[[C:.*]] = arith.constant 1.250000e-01 : f32
// CHECK-NEXT: %[[T:.*]] = tile.splat %[[C]]
// CHECK-NEXT: arith.mulf %{{.*}}, %[[T]]
// CHECK-NOT: arith.divf
kernel power_of_two(X: tensor<f32>[256]) {
  X[:] = X[:] / 8.0
}

// CHECK-LABEL: @inexact
// CHECK: arith.divf
kernel inexact(X: tensor<f32>[256]) {
  X[:] = X[:] / 3.0
}
