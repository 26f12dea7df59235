// RUN: phobos-opt %s --split-input-file -p tile-swizzle | filecheck %s

// Which other accesses can follow the permutation. The rest leave the tile plain, with no error.

// CHECK-LABEL: @copy_into_it
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel copy_into_it(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @copy_into_a_slice
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel copy_into_a_slice(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  x[8 :+ 8, 32 :+ 32] = X[0 :+ 8, 0 :+ 32]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @refills
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel refills(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  for k in range(0, 4) {
    x = X[:, :]
    O[:, :] = dot_t(x, x)
  }
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @store_inside_a_granule
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel store_inside_a_granule(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  store(x[ctx.thread / 16, ctx.thread % 16 * 8 :+ 8], 1, 2)
  barrier()
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @store_across_granules
// CHECK: "x" {{.*}}not swizzled: a run may straddle{{.*}} !tile.buffer<16x128xi8>
kernel store_across_granules(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  store(x[0, 12 :+ 8], 1, 2)
  barrier()
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @store_that_may_cross
// CHECK: "x" {{.*}}not swizzled: a run may straddle{{.*}} !tile.buffer<16x128xi8>
kernel store_that_may_cross(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  store(x[ctx.thread / 16, ctx.thread % 16 * 4 :+ 8], 1, 2)
  barrier()
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @store_longer_than_a_granule
// CHECK: "x" {{.*}}not swizzled: a run may straddle{{.*}} !tile.buffer<16x128xi8>
kernel store_longer_than_a_granule(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  store(x[0, 0 :+ 32], 1, 2, 3, 4, 5, 6, 7, 8)
  barrier()
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @word_inside_a_granule
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel word_inside_a_granule(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[0, 0] = word(x[0, 20 :+ 4])
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @word_across_granules
// CHECK: "x" {{.*}}not swizzled: a run may straddle{{.*}} !tile.buffer<16x128xi8>
kernel word_across_granules(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[0, 0] = word(x[0, 14 :+ 4])
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @copy_out
// CHECK: "x" {{.*}}not swizzled: something reads it{{.*}} !tile.buffer<16x128xi8>
kernel copy_out(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  X[:, :] = x
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @copy_a_slice_out
// CHECK: "x" {{.*}}not swizzled: something reads it{{.*}} !tile.buffer<16x128xi8>
kernel copy_a_slice_out(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  X[0 :+ 8, :] = x[8 :+ 8, :]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @read_an_element
// CHECK: "x" {{.*}}not swizzled: something reads it{{.*}} !tile.buffer<16x128xi8>
kernel read_an_element(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[0, 0] = x[3, 5]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @write_an_element
// CHECK: "x" {{.*}}not swizzled: something reads it{{.*}} !tile.buffer<16x128xi8>
kernel write_an_element(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  x[3, 5] = 1
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @fill
// CHECK: "x" {{.*}}not swizzled: something reads it{{.*}} !tile.buffer<16x128xi8>
kernel fill(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  x = 1
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @update
// CHECK: "x" {{.*}}not swizzled: something reads it{{.*}} !tile.buffer<16x128xi8>
kernel update(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  x += x
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: @print_changes_no_layout
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel print_changes_no_layout(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  print(x)
  O[:, :] = dot_t(x, x)
}

// -----

// Each tile is decided on its own.
// CHECK-LABEL: @one_of_two
// CHECK: "x" {{.*}} !tile.buffer<16x128xi8>
// CHECK: "y" {{.*}} !tile.buffer<16x128xi8, #tile.swizzle
kernel one_of_two(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  var y = X[:, :]
  X[:, :] = x
  O[:, :] = dot_t(x, y)
}
