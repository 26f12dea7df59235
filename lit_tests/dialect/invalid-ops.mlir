// RUN: phobos-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a parameter cannot have type}}
tile.kernel @tile_parameter(%t: tensor<8xf32>) {}

// -----

// expected-error @below {{takes no layout or memory space}}
tile.kernel @strided(%X: memref<8xf32, strided<[2]>>) {}

// -----

// expected-error @below {{takes no layout or memory space}}
tile.kernel @shared_parameter(%X: memref<8xf32, 3>) {}

// -----

// expected-error @below {{a name per parameter}}
tile.kernel @one_name(%a: i32, %b: i32) attributes {names = ["a"]} {}

// -----

// expected-error @below {{names must differ}}
tile.kernel @same_name(%a: i32, %b: i32) attributes {names = ["a", "a"]} {}

// -----

// expected-error @below {{divisor must be positive}}
tile.kernel @divisor(%X: memref<?xf32>) attributes {dims = [["N"]], aligned = {N = 0}} {}

// -----

// expected-error @below {{`threads` must be a multiple of 32}}
tile.kernel @part_of_a_warp() attributes {threads = 48} {}

// -----

// expected-error @below {{`maybe` is not one of on, off, all}}
tile.kernel @mode() attributes {swizzle = "maybe"} {}

// -----

// expected-error @below {{arrays of integers}}
tile.kernel @choices() attributes {choices = {T = 4}} {}

// -----

tile.kernel @static_dim(%X: memref<8xf32>) {
  // expected-error @below {{expected a dynamic axis}}
  %n = tile.dim %X, 0 : memref<8xf32> -> i32
}

// -----

tile.kernel @no_label() {
  // expected-error @below {{label}}
  %b = "tile.alloc"() : () -> !tile.buffer<8xf32>
}

// -----

tile.kernel @misaligned() {
  // expected-error @below {{a multiple of 16}}
  %b = tile.alloc "b" {offset = 8} : !tile.buffer<8xf32>
}

// -----

tile.kernel @slice_rank() {
  %i = arith.constant 0 : i32
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{one start, length and promise for each axis}}
  %v = tile.slice %b[%i] : !tile.buffer<4x8xi32>[i32] -> !tile.view<4x8xi32>
}

// -----

tile.kernel @slice_element() {
  %i = arith.constant 0 : i32
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{keeps its element type}}
  %v = tile.slice %b[%i, %i] : !tile.buffer<4x8xi32>[i32, i32] -> !tile.view<4x8xf32>
}

// -----

tile.kernel @slice_size() {
  %i = arith.constant 0 : i32
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{one size for each `?` axis}}
  %v = tile.slice %b[%i, %i] : !tile.buffer<4x8xi32>[i32, i32] -> !tile.view<?x8xi32>
}

// -----

tile.kernel @flat() {
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{expected the result type}}
  %v = tile.flat %b : !tile.buffer<4x8xi32> -> !tile.view<1x64xi32>
}

// -----

tile.kernel @stage() {
  %i = arith.constant 0 : i32
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{`ahead` must be below `stages`}}
  %v = tile.stage %b[%i] ahead 1 : !tile.buffer<4x8xi32>[i32] -> !tile.view<4x8xi32>
}

// -----

tile.kernel @load() {
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{differ in shape or element type}}
  %t = tile.load %b : !tile.buffer<4x8xi32> -> tensor<8x4xi32>
}

// -----

tile.kernel @converting_copy(%X: memref<4x8xf32>) {
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{differ in shape or element type}}
  tile.copy %X to %b : memref<4x8xf32>, !tile.buffer<4x8xi32>
}

// -----

tile.kernel @gather() {
  %t = tile.iota 0 : tensor<4x8xi32>
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{the table must be [n] or [1, n]}}
  %g = tile.gather %b[%t] : !tile.buffer<4x8xi32>[tensor<4x8xi32>] -> tensor<4x8xi32>
}

// -----

tile.kernel @wait() {
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{out of range}}
  tile.wait -1 for %b : !tile.buffer<4x8xi32>
}

// -----

tile.kernel @splat() {
  %i = arith.constant 0 : i32
  // expected-error @below {{expected f32, not i32}}
  %t = tile.splat %i : i32 -> tensor<8xf32>
}

// -----

tile.kernel @iota() {
  // expected-error @below {{no such axis}}
  %t = tile.iota 1 : tensor<8xi32>
}

// -----

tile.kernel @broadcast() {
  %t = tile.iota 0 : tensor<4x8xi32>
  // expected-error @below {{only axes of length 1}}
  %w = tile.broadcast %t : tensor<4x8xi32> -> tensor<8x8xi32>
}

// -----

tile.kernel @cast() {
  %i = arith.constant 0 : i32
  // expected-error @below {{compare to get a condition}}
  %c = tile.cast %i : i32 -> i1
}

// -----

tile.kernel @cmp(%x: f32) {
  %i = arith.constant 0 : i32
  // expected-error @below {{expected i32, not f32}}
  %c = tile.cmp "lt" %i, %x : i32, f32 -> i1
}

// -----

tile.kernel @select() {
  %i = arith.constant 0 : i32
  // expected-error @below {{expected i1, not i32}}
  %r = tile.select %i, %i, %i : (i32, i32, i32) -> i32
}

// -----

tile.kernel @intrinsic() {
  %i = arith.constant 0 : i32
  // expected-error @below {{expected 3 operands}}
  %r = tile.intrinsic "dp4a"(%i) : (i32) -> i32
}

// -----

tile.kernel @transpose() {
  %t = tile.iota 0 : tensor<4x8xi32>
  // expected-error @below {{expected [C, R]}}
  %w = tile.transpose %t : tensor<4x8xi32> -> tensor<4x8xi32>
}

// -----

tile.kernel @reduce() {
  %t = tile.iota 0 : tensor<4x8xi32>
  // expected-error @below {{expected tensor<4x1xi32>}}
  %r = tile.reduce "add" %t along 1 : tensor<4x8xi32> -> tensor<1x8xi32>
}

// -----

tile.kernel @dot() {
  %t = tile.iota 0 : tensor<4x8xi32>
  // expected-error @below {{shapes do not agree}}
  %d = tile.dot %t, %t, %t : tensor<4x8xi32>, tensor<4x8xi32>, tensor<4x8xi32> -> tensor<4x8xi32>
}

// -----

tile.kernel @dot_of_floats(%X: memref<8x8xf32>) {
  %t = tile.iota 0 : tensor<8x8xi32>
  // expected-error @below {{floats cannot be summed in an integer}}
  %d = tile.dot %X, %X, %t : memref<8x8xf32>, memref<8x8xf32>, tensor<8x8xi32> -> tensor<8x8xi32>
}

// -----

tile.kernel @relayout() {
  %t = tile.iota 0 : tensor<64xi32, #tile.layout<[64], register = [2 by [1]], lane = [32 by [2]], warp = []>>
  // expected-error @below {{threads do not hold these elements}}
  %r = tile.relayout %t at [0] : tensor<64xi32, #tile.layout<[64], register = [2 by [1]], lane = [32 by [2]], warp = []>> -> tensor<64xi32, #tile.layout<[64], register = [2 by [32]], lane = [32 by [1]], warp = []>>
}

// -----

tile.kernel @read() {
  %i = arith.constant 0 : i32
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{only a run moves several values}}
  %x, %y = tile.read %b[%i, %i] : !tile.buffer<4x8xi32>[i32, i32] -> i32, i32
}

// -----

tile.kernel @write(%x: f32) {
  %i = arith.constant 0 : i32
  %b = tile.alloc "b" : !tile.buffer<4x8xi32>
  // expected-error @below {{expected elements}}
  tile.write %b[%i, %i], %x : !tile.buffer<4x8xi32>[i32, i32], f32
}

// -----

tile.kernel @shuffle() {
  %i = arith.constant 0 : i32
  // expected-error @below {{a power of two up to 32}}
  %y = tile.shuffle "xor" %i, %i width 12 : (i32, i32) -> i32
}

// -----

tile.kernel @atomic(%X: memref<8xf16>, %x: f16) {
  %i = arith.constant 0 : i32
  // expected-error @below {{no atomic add on f16}}
  %y = tile.atomic "add" %X[%i](%x) : (memref<8xf16>, i32, f16) -> f16
}

// -----

tile.kernel @assert() {
  %i = arith.constant 0 : i32
  // expected-error @below {{expected a condition}}
  tile.assert "i" %i : i32
}
