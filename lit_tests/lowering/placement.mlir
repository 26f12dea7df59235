// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p convert-tile-to-nvvm | filecheck %s

// Lowering trusts neither the offsets nor the barriers that it is handed.

module attributes {tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers"]} {
  tile.kernel @no_offset() {
    // expected-error @below {{it has no offset}}
    %b = tile.alloc "b" : !tile.buffer<8xi32>
  }
}

// -----

module attributes {tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers"]} {
  tile.kernel @overlap() {
    %i = arith.constant 0 : i32
    %a = tile.alloc "a" {offset = 0} : !tile.buffer<8xi32>
    // expected-error @below {{it overlaps `a` while both are live}}
    %b = tile.alloc "b" {offset = 16} : !tile.buffer<8xi32>
    tile.write %a[%i], %i : !tile.buffer<8xi32>[i32], i32
    tile.write %b[%i], %i : !tile.buffer<8xi32>[i32], i32
    tile.write %a[%i], %i : !tile.buffer<8xi32>[i32], i32
  }
}

// -----

module attributes {tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers"]} {
  // expected-error @below {{reach past the limit of 49152 bytes}}
  tile.kernel @past_the_budget() {
    %b = tile.alloc "b" {offset = 49152} : !tile.buffer<8xi32>
  }
}

// -----

module attributes {tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers"]} {
  tile.kernel @barrier_deleted(%X: memref<8xi32>) {
    // CHECK: llvm.func @barrier_deleted
    // CHECK: nvvm.barrier0
    // CHECK: llvm.load
    %i = arith.constant 0 : i32
    %b = tile.alloc "b" {offset = 0} : !tile.buffer<8xi32>
    tile.write %b[%i], %i : !tile.buffer<8xi32>[i32], i32
    %x = tile.read %b[%i] : !tile.buffer<8xi32>[i32] -> i32
    tile.write %X[%i], %x : memref<8xi32>[i32], i32
  }
}
