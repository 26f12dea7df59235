// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p tile-allocate

// Each op here verifies, and no pass may be run on it.

tile.kernel @foreign() {
  // expected-error @below {{a kernel may use the tile dialect}}
  %m = memref.alloc() : memref<8xf32>
}

// -----

tile.kernel @builtin_index() {
  // expected-error @below {{index is not a type of the tile dialect}}
  %i = arith.constant 0 : index
}

// -----

tile.kernel @dense() {
  // expected-error @below {{make a constant tile with `tile.splat`}}
  %t = arith.constant dense<0> : tensor<8xi32>
}

// -----

tile.kernel @undefined_on_overflow(%x: f32) {
  // expected-error @below {{use `tile.cast`}}
  %i = arith.fptosi %x : f32 to i32
}

// -----

tile.kernel @narrowing_extension(%x: f32) {
  // expected-error @below {{the widths do not suit it}}
  %h = arith.extf %x : f32 to f16
}

// -----

tile.kernel @huge() {
  // expected-error @below {{a static shape of 1 to 1,048,576 elements}}
  %t = tile.iota 0 : tensor<2048x1024xi32>
}

// -----

tile.kernel @encoding() {
  // expected-error @below {{must be a #tile.layout}}
  %t = tile.iota 0 : tensor<8xi32, "sparse">
}

// -----

tile.kernel @endless(%n: i32) {
  %i = arith.constant 0 : i32
  // expected-error @below {{the step must be positive}}
  scf.for %k = %i to %n step %i : i32 {
  }
}

// -----

tile.kernel @divergent() {
  %i = arith.constant 0 : i32
  %me = tile.id "thread" : i32
  %c = tile.cmp "eq" %me, %i : i32, i32 -> i1
  scf.if %c {
    // expected-error @below {{only some threads reach it}}
    tile.barrier
  }
}

// -----

tile.kernel @varying_tile() {
  %me = tile.id "thread" : i32
  // expected-error @below {{an operand differs between threads}}
  %t = tile.splat %me : i32 -> tensor<8xi32>
}

// -----

tile.kernel @broken_promise(%X: memref<8xi32>) {
  %i = arith.constant 6 : i32
  // expected-error @below {{`in_bounds` promises that axis 0 stays inside}}
  %v = tile.slice %X[%i] {in_bounds = array<i1: true>} : memref<8xi32>[i32] -> !tile.view<4xi32>
}

// -----

tile.kernel @flat_padding() {
  %b = tile.alloc "b" : !tile.buffer<2x8xi32, #tile.padded<16>>
  // expected-error @below {{not laid out plainly}}
  %v = tile.flat %b : !tile.buffer<2x8xi32, #tile.padded<16>> -> !tile.view<1x16xi32>
}

// -----

tile.kernel @whole_ring() {
  %r = tile.alloc "r" : !tile.buffer<8xi32, stages = 2>
  // expected-error @below {{pick one stage}}
  %t = tile.load %r : !tile.buffer<8xi32, stages = 2> -> tensor<8xi32>
}

// -----

tile.kernel @no_such_stage() {
  %r = tile.alloc "r" : !tile.buffer<8xi32, stages = 2>
  %i = arith.constant 2 : i32
  // expected-error @below {{has only 2 stages}}
  %v = tile.stage %r[%i] ahead 0 : !tile.buffer<8xi32, stages = 2>[i32] -> !tile.view<8xi32>
}

// -----

tile.kernel @async_store(%X: memref<8xi32>) {
  %b = tile.alloc "b" : !tile.buffer<8xi32>
  // expected-error @below {{only a copy from global to shared}}
  tile.copy %b to %X {async} : !tile.buffer<8xi32>, memref<8xi32>
}

// -----

tile.kernel @never_waited_for(%X: memref<8xi32>) {
  %b = tile.alloc "b" : !tile.buffer<8xi32>
  // expected-error @below {{nothing waits for it}}
  tile.copy %X to %b {async} : memref<8xi32>, !tile.buffer<8xi32>
}

// -----

tile.kernel @never_committed(%X: memref<8xi32>) {
  %b = tile.alloc "b" : !tile.buffer<8xi32>
  tile.copy %X to %b {async} : memref<8xi32>, !tile.buffer<8xi32>
  tile.wait 0 for %b : !tile.buffer<8xi32>
  // expected-error @below {{may not have landed}}
  tile.copy %b to %X : !tile.buffer<8xi32>, memref<8xi32>
}

// -----

tile.kernel @still_pending(%X: memref<8xi32>) {
  %b = tile.alloc "b" : !tile.buffer<8xi32>
  tile.copy %X to %b {async} : memref<8xi32>, !tile.buffer<8xi32>
  tile.commit
  tile.wait 1 for %b : !tile.buffer<8xi32>
  // expected-error @below {{may not have landed}}
  tile.copy %b to %X : !tile.buffer<8xi32>, memref<8xi32>
}

// -----

tile.kernel @landed(%X: memref<8xi32>) {
  %b = tile.alloc "b" : !tile.buffer<8xi32>
  tile.copy %X to %b {async} : memref<8xi32>, !tile.buffer<8xi32>
  tile.commit
  tile.commit
  tile.wait 1 for %b : !tile.buffer<8xi32>
  tile.copy %b to %X : !tile.buffer<8xi32>, memref<8xi32>
}

// -----

tile.kernel @false_role(%X: memref<8xi32>) {
  // expected-error @below {{must be filled once, by a copy from a tensor}}
  %b = tile.alloc "b" {role = "prefetch"} : !tile.buffer<8xi32>
  tile.copy %b to %X : !tile.buffer<8xi32>, memref<8xi32>
}

// -----

module attributes {tile.passes = ["tile-distribute"]} {
  tile.kernel @not_distributed() {
    // expected-error @below {{its tile has no layout}}
    %t = tile.iota 0 : tensor<8xi32>
  }
}

// -----

module attributes {tile.passes = ["tile-distribute"]} {
  tile.kernel @other_launch() {
    // expected-error @below {{its layout is for 1 warps, not 8}}
    %t = tile.iota 0 : tensor<64xi32, #tile.layout<[64], register = [2 by [1]], lane = [32 by [2]], warp = []>>
  }
}

// -----

tile.kernel @distributed_by_hand(%X: memref<64xi32>) {
  // expected-error @below {{cannot run on values that already have a layout}}
  %t = tile.iota 0 : tensor<64xi32, #tile.layout<[64], register = [2 by [1]], lane = [32 by [2]], warp = []>>
  tile.store %t, %X : tensor<64xi32, #tile.layout<[64], register = [2 by [1]], lane = [32 by [2]], warp = []>>, memref<64xi32>
}

// -----

// expected-error @below {{which cannot run without `tile-distribute`}}
module attributes {tile.passes = ["tile-barriers"]} {
  tile.kernel @impossible_history() {}
}

// -----

// expected-error @below {{`tile.skipped` lists something that does not belong there}}
module attributes {tile.skipped = ["tile-barriers"]} {
  tile.kernel @not_optional() {}
}

// -----

// expected-error @below {{cannot compile for `sm_10`}}
module attributes {tile.chip = "sm_10"} {
  tile.kernel @no_such_chip() {}
}

// -----

tile.kernel @ring_falls_behind(%X: memref<8xi32>, %n: i32) {
  %i = arith.constant 0 : i32
  %r = tile.alloc "r" : !tile.buffer<8xi32, stages = 2>
  %s = tile.stage %r[%i] ahead 0 : !tile.buffer<8xi32, stages = 2>[i32] -> !tile.view<8xi32>
  tile.copy %X to %s {async} : memref<8xi32>, !tile.view<8xi32>
  tile.commit
  tile.wait 0 for %r : !tile.buffer<8xi32, stages = 2>
  // expected-error @below {{does not both commit and wait}}
  scf.for %k = %i to %n step %n : i32 {
    %t = tile.load %s : !tile.view<8xi32> -> tensor<8xi32>
    tile.copy %X to %s {async} : memref<8xi32>, !tile.view<8xi32>
    tile.commit
  }
}
