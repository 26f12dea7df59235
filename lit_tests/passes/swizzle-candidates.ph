// RUN: phobos-opt %s --split-input-file -p tile-swizzle | filecheck %s

// Which tiles the swizzle reaches. It needs no attribute.

// CHECK-LABEL: @read_whole
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle<rows = [16, 32, 64]>>
// CHECK: "y" {{.*}} !tile.buffer<8x128xi8, #tile.swizzle<rows = [16, 32, 64]>>
kernel read_whole(X: tensor<i8>[16, 128], Y: tensor<i8>[8, 128], O: tensor<i32>[16, 8]) {
  var x = X[:, :]
  var y: tile<i8>[8, 128]
  y = Y[:, :]
  O[:, :] = dot_t(x, y)
}

// -----

// CHECK-LABEL: @scaled_through_slices_of_slices
// CHECK: "x" {{.*}} !tile.buffer<32x256xi8, #tile.swizzle<rows = [16, 32, 64]>>
kernel scaled_through_slices_of_slices(X: tensor<i8>[32, 256], S: tensor<f32>[16, 16]) {
  var x = X[:, :]
  let low = x[16 :+ 16, :]
  var sum: tile<f32>[16, 16] = 0.0
  sum += f32(dot_t(x[0 :+ 16, 0 :+ 32], low[:, 160 :+ 32])) * S[:, 0 :+ 1] * S[0 :+ 1, :]
  S[:, :] = sum
}

// -----

// CHECK-LABEL: @rows_not_a_multiple_of_128_bytes
// CHECK: "x" {{.*}} !tile.buffer<16x64xi8>
// CHECK: "y" {{.*}} !tile.buffer<16x192xi8>
kernel rows_not_a_multiple_of_128_bytes(X: tensor<i8>[16, 192], O: tensor<i32>[16, 16]) {
  var x = X[:, 0 :+ 64]
  var y = X[:, :]
  O[:, :] = dot_t(x, y[:, 0 :+ 64])
}

// -----

// CHECK-LABEL: @no_dot_reads_it
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8>
kernel no_dot_reads_it(X: tensor<i8>[16, 128]) {
  var x = X[:, :]
}

// -----

// CHECK-LABEL: @rank_3
// CHECK: "x" {{.*}}!tile.buffer<2x16x128xi8>
kernel rank_3(X: tensor<i8>[2, 16, 128]) {
  var x = X[:, :, :]
}

// -----

// CHECK-LABEL: @elements_of_8_bytes
// CHECK: "x" {{.*}} !tile.buffer<16x16xf64>
@tensorcore
kernel elements_of_8_bytes(X: tensor<f64>[16, 16]) {
  var x = X[:, :]
  X[:, :] = dot_t(x, x)
}

// -----

// The rows of a `dot`'s second operand do not run along K.
// CHECK-LABEL: @plain_dot
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
// CHECK: "y" {{.*}} !tile.buffer<128x128xi8>
kernel plain_dot(X: tensor<i8>[128, 128], O: tensor<i32>[16, 128]) {
  var x = X[0 :+ 16, :]
  var y = X[:, :]
  O[:, :] = dot(x, y)
}

// -----

// CHECK-LABEL: @a_scale_is_no_operand
// CHECK: "x" {{.*}} !tile.buffer<32x128xi8, #tile.swizzle
// CHECK: "s" {{.*}} !tile.buffer<32x32xf32>
kernel a_scale_is_no_operand(X: tensor<i8>[32, 128], S: tensor<f32>[32, 32]) {
  var x = X[:, :]
  var s = S[:, :]
  S[:, :] = f32(dot_t(x, x)) * s[:, 0 :+ 1]
}

// -----

// A float tile takes the narrowest mode that clears its conflicts, if it has any.
// CHECK-LABEL: @floats
// CHECK: "wide" {{.*}} !tile.buffer<16x64xf16, #tile.swizzle<rows = [16, 32, 64]>>
// CHECK: "half" {{.*}} !tile.buffer<16x32xf16, #tile.swizzle<rows = [0, 16, 32]>>
// CHECK: "thin" {{.*}} !tile.buffer<16x16xf16, #tile.swizzle<rows = [0, 0, 16]>>
// CHECK: "skew" {{.*}} !tile.buffer<16x24xf16>
@tensorcore
kernel floats(X: tensor<f16>[16, 64], O: tensor<f32>[16, 16]) {
  var wide = X[:, :]
  var half = X[:, 0 :+ 32]
  var thin = X[:, 0 :+ 16]
  var skew = X[:, 0 :+ 24]
  var sum: tile<f32>[16, 16] = 0.0
  sum += dot_t(wide[:, 0 :+ 32], half)
  sum += dot_t(thin, skew[:, 0 :+ 16])
  O[:, :] = sum
}

// -----

// CHECK-LABEL: @floats_without_tensor_cores
// CHECK: "x" {{.*}} !tile.buffer<16x64xf16>
kernel floats_without_tensor_cores(X: tensor<f16>[16, 64], O: tensor<f32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}
