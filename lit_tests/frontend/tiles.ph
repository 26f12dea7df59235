// RUN: phobos-opt %s --split-input-file | filecheck %s

// CHECK-LABEL: @copies
@launch(32) @registers(held)
kernel copies(X: tensor<f32>[8, 8], H: tensor<f16>[8, 8]) {
  // CHECK:      %staged = tile.alloc "staged" {role = "staging"}
  // CHECK-NEXT: tile.copy %{{.*}} to %staged
  var staged = X[:, :]
  // CHECK:      %held = tile.alloc "held" {role = "registers"}
  // CHECK:      tile.splat
  // CHECK-NEXT: tile.store %{{.*}}, %held
  var held: tile<f32>[8, 8] = 1
  // CHECK-NEXT: tile.copy %staged to %held
  held = staged
  // CHECK:      tile.load %held
  // CHECK-NEXT: tile.cast {{.*}} -> tensor<8x8xf16>
  // CHECK-NEXT: tile.store
  H[:, :] = held
}

// -----

// Each part is computed at its own shape, converted, and only then broadcast.
// CHECK-LABEL: @smallest_shape
// CHECK:      arith.addf {{.*}} : tensor<8x1xf16>
// CHECK:      tile.cast {{.*}} -> tensor<8x1xf32>
// CHECK-NEXT: tile.broadcast {{.*}} -> tensor<8x64xf32>
// CHECK-NEXT: arith.mulf {{.*}} : tensor<8x64xf32>
kernel smallest_shape(X: tensor<f32>[8, 64], R: tensor<f16>[8, 1]) {
  X[:, :] = X[:, :] * (R[:, :] + R[:, :])
}

// -----

// An argument that a function uses twice is computed once.
// CHECK-LABEL: @shared_argument
// CHECK:      %[[E:.*]] = math.exp
// CHECK-NEXT: arith.mulf %[[E]], %[[E]]
kernel shared_argument(X: tensor<f32>[8, 64]) {
  X[:, :] = square(exp(X[:, :]))
}

// -----

// CHECK-LABEL: @dots
@tensorcore
kernel dots(A: tensor<f16>[16, 32], B: tensor<f16>[8, 32]) {
  let a = A[:, :]
  let b = B[:, :]
  var acc: tile<f32>[16, 8] = 0.0
  // CHECK:      %[[ACC:.*]] = tile.load %acc
  // CHECK-NEXT: %[[SUM:.*]] = tile.dot %a, %b, %[[ACC]] {transposed, tensorcore}
  // CHECK-NEXT: tile.store %[[SUM]], %acc
  acc += dot(a, transpose(b))
  // CHECK:      tile.dot %{{.*}}, %b, {{.*}} : tensor<16x32xf16>, !tile.view<8x32xf16>, tensor<16x8xf32>
  // CHECK-NEXT: tile.cast {{.*}} -> tensor<16x8xf16>
  var product = dot_t(a + a, b)
}

// -----

// The library's tiles are labelled apart from the kernel's.
// CHECK-LABEL: @labels
// CHECK:      scf.for
// CHECK:      tile.alloc "matmul.a" {role = "staging"}
kernel labels(A: tensor<f32>[M, K], B: tensor<f32>[K, N]) {
  var a: tile<f32>[8, 8] = 0.0
  matmul(a, A, B, 0, 0, 8)
}
