// RUN: phobos-opt %s --split-input-file -p convert-tile-to-nvvm | filecheck %s

// CHECK-LABEL: llvm.func @exchange
// CHECK-DAG: nvvm.read.ptx.sreg.tid.x
// CHECK-DAG: nvvm.read.ptx.sreg.ctaid.y
// CHECK: nvvm.shfl.sync{{.*}}bfly
// CHECK: atom.acq_rel.gpu.global.add.s32
tile.kernel @exchange(%T: memref<?xi32>) {
  %one = arith.constant 1 : i32
  %me = tile.id "thread" : i32
  %block = tile.id "block.y" : i32
  %other = tile.shuffle "xor" %me, %one width 32 : (i32, i32) -> i32
  %old = tile.atomic "add" %T[%block](%other) : (memref<?xi32>, i32, i32) -> i32
}

// -----

// A row of 32 lanes folds in five exchanges.
// CHECK-LABEL: llvm.func @fold
// CHECK-COUNT-5: nvvm.shfl.sync
// CHECK-NOT: nvvm.shfl.sync
tile.kernel @fold(%X: memref<1x32xf32>, %O: memref<1x1xf32>) attributes {threads = 32} {
  %x = tile.load %X : memref<1x32xf32> -> tensor<1x32xf32>
  %top = tile.reduce "max" %x along 1 : tensor<1x32xf32> -> tensor<1x1xf32>
  tile.store %top, %O : tensor<1x1xf32>, memref<1x1xf32>
}

// -----

// A loop carries a thread's share of a tile as scalars.
// CHECK-LABEL: llvm.func @carry
// CHECK: scf.{{for|while}} {{.*}}f32, f32
// CHECK-COUNT-2: arith.mulf
// CHECK-NOT: arith.mulf
tile.kernel @carry(%X: memref<64xf32>, %n: i32) attributes {threads = 32} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.load %X : memref<64xf32> -> tensor<64xf32>
  %power = scf.for %i = %zero to %n step %one iter_args(%p = %x) -> (tensor<64xf32>) : i32 {
    %square = arith.mulf %p, %p : tensor<64xf32>
    scf.yield %square : tensor<64xf32>
  }
  tile.store %power, %X : tensor<64xf32>, memref<64xf32>
}

// -----

// CHECK-LABEL: llvm.func @release_build
// CHECK-NOT: llvm.call
// CHECK: llvm.return
tile.kernel @release_build(%c: i1) {
  tile.print "c" %c : i1
  tile.assert "c" %c : i1
}

// -----

// CHECK-LABEL: llvm.func @debug_build
// CHECK: llvm.call @vprintf
// CHECK: llvm.call @__assertfail
module attributes {tile.debug} {
  tile.kernel @debug_build(%c: i1) {
    tile.print "c" %c : i1
    tile.assert "c" %c : i1
  }
}
