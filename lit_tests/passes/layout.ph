// RUN: phobos-opt %s --split-input-file -p tile-layout | filecheck %s

// The compiler's own buffer is written by rows and read by columns.
// CHECK-LABEL: @exchange
// CHECK: tile.alloc {{.*}}a swizzle derived for it{{.*}} !tile.buffer<32x32xf32, #tile.swizzle
@launch(128)
kernel exchange(X: tensor<f32>[32, 32], O: tensor<f32>[32, 32]) {
  O[:, :] = transpose(X[:, :] * 2.0)
}

// -----

// CHECK-LABEL: @off
// CHECK: tile.alloc {{.*}} !tile.buffer<32x32xf32>
@launch(128) @swizzle(off)
kernel off(X: tensor<f32>[32, 32], O: tensor<f32>[32, 32]) {
  O[:, :] = transpose(X[:, :] * 2.0)
}

// -----

// A tile of the source is solved only under `all`.
// CHECK-LABEL: @declared
// CHECK: tile.alloc "t" {{.*}} !tile.buffer<32x32xf32>
@launch(32)
kernel declared(X: tensor<f32>[32, 32]) {
  var t = X[:, :]
  X[0, ctx.lane] = t[ctx.lane, 0]
}

// -----

// CHECK-LABEL: @all
// CHECK: tile.alloc "t" {{.*}} !tile.buffer<32x32xf32, #tile.swizzle
@launch(32) @swizzle(all)
kernel all(X: tensor<f32>[32, 32]) {
  var t = X[:, :]
  X[0, ctx.lane] = t[ctx.lane, 0]
}

// -----

// CHECK-LABEL: @already_clean
// CHECK: tile.alloc "t" {{.*}}the plain layout has no conflict{{.*}} !tile.buffer<32x32xf32>
@launch(32) @swizzle(all)
kernel already_clean(X: tensor<f32>[32, 32]) {
  var t = X[:, :]
  X[0, ctx.lane] = t[1, ctx.lane]
}

// -----

// CHECK-LABEL: @flattened
// CHECK: tile.alloc "t" {{.*}}`flat` needs it stored row by row{{.*}} !tile.buffer<32x32xf32>
@launch(32) @swizzle(all)
kernel flattened(X: tensor<f32>[32, 32]) {
  var t = X[:, :]
  let row = flat(t)
  X[0, ctx.lane] = row[0, ctx.lane * 32]
}
