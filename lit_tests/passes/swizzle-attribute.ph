// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p tile-swizzle | filecheck %s

// CHECK-LABEL: @asserted
// CHECK: !tile.buffer<16x128xi8, #tile.swizzle<rows = [16, 32, 64]>>
@swizzle
kernel asserted(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @off
// CHECK: "x" {{.*}}under `@swizzle(off)`{{.*}} !tile.buffer<16x128xi8>
@swizzle(off)
kernel off(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @forced
// CHECK: !tile.buffer<16x128xi8, #tile.swizzle<rows = [16, 32]>>
@swizzle(bytes = 64)
kernel forced(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// One blocked tile is an error, though the other could be swizzled.
@swizzle  // expected-note {{the swizzle is asserted here}}
kernel blocked(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  var y = X[:, :]
  O[:, :] = dot_t(x, y)
  // expected-error @below {{`@swizzle` cannot swizzle tile `y`: something reads it that cannot apply the permutation}}
  // expected-note @below {{this copies `y` out}}
  X[:, :] = y
}

// -----

@swizzle(on)
kernel on_is_the_same(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  store(x[0, 12 :+ 8], 1, 2)  // expected-error {{tile `x`: a run may straddle two 16-byte granules}}
  barrier()
  O[:, :] = dot_t(x, x)
}

// -----

@swizzle  // expected-error {{`@swizzle` finds no tile to swizzle in kernel `no_candidate`}}
kernel no_candidate(X: tensor<i8>[16, 64], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

@tensorcore
@swizzle(bytes = 128)  // expected-error {{its rows of 64 bytes are not a multiple of 128}}
kernel mode_wider_than_a_row(X: tensor<f16>[16, 32], O: tensor<f32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// Nothing blocks under `all`, and the choice is left to tile-layout.
// CHECK-LABEL: @all
// CHECK: "x" {role = "staging"} : !tile.buffer<16x128xi8>
@swizzle(all)
kernel all(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
  X[:, :] = x
}
