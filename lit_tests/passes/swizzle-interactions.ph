// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p tile-swizzle,tile-padstage,tile-pipeline | filecheck %s

// A swizzled tile is never padded, so two stages fit 48 KB exactly.
// CHECK-LABEL: @swizzled
// CHECK-DAG: !tile.buffer<128x128xi8, #tile.swizzle<rows = [16, 32, 64]>, stages = 2>
// CHECK-DAG: !tile.buffer<64x128xi8, #tile.swizzle<rows = [16, 32, 64]>, stages = 2>
@padstage @pipeline
kernel swizzled(X: tensor<i8>[128, 1024], O: tensor<i32>[128, 64]) {
  var sum: tile<i32>[128, 64] = 0
  for k in range(0, 1024, 128) {
    var x = X[:, k :+ 128]
    var y = X[0 :+ 64, k :+ 128]
    sum += dot_t(x, y)
  }
  O[:, :] = sum
}

// -----

@padstage @swizzle(off)
@pipeline  // expected-error {{double buffering would take 55296 bytes, and the limit is 49152}}
kernel padded(X: tensor<i8>[128, 1024], O: tensor<i32>[128, 64]) {
  var sum: tile<i32>[128, 64] = 0
  for k in range(0, 1024, 128) {
    var x = X[:, k :+ 128]
    var y = X[0 :+ 64, k :+ 128]
    sum += dot_t(x, y)
  }
  O[:, :] = sum
}

// -----

// A blocked tile is padded like any other.
// CHECK-LABEL: @blocked
// CHECK: !tile.buffer<16x128xi8, #tile.padded<16>>
@padstage
kernel blocked(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
  X[:, :] = x
}
