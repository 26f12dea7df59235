// RUN: phobos-opt %s -p 'tile-swizzle{bytes=32}' | filecheck %s

// The pass's options override the kernel's attribute.
// CHECK: !tile.buffer<16x128xi8, #tile.swizzle<rows = [16]>>
@swizzle(off)
kernel overridden(X: tensor<i8>[16, 128], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}
