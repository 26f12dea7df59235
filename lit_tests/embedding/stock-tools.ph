// Stock xdsl-opt has the dialects and the passes.
// RUN: phobos compile %s --emit tile > %t.mlir
// RUN: xdsl-opt %t.mlir -p cse,tile-swizzle,phobos-pipeline | filecheck %s --check-prefix=NVVM

// Tile IR in generic form passes through upstream MLIR, and still compiles.
// RUN: phobos-opt %t.mlir -p tile-swizzle,tile-pipeline --print-op-generic \
// RUN:   | mlir-opt --allow-unregistered-dialect --mlir-print-op-generic --mlir-print-local-scope \
// RUN:   | phobos-opt -t ptx | filecheck %s

// Lowered IR needs no unregistered dialect, and reads back.
// RUN: phobos compile %s --emit nvvm > %t.nvvm.mlir
// RUN: mlir-opt %t.nvvm.mlir | filecheck %s --check-prefix=NVVM
// RUN: phobos-opt %t.nvvm.mlir -t ptx | filecheck %s

// NVVM: gpu.module
// NVVM: nvvm.mma.sync
// CHECK: .entry product
// CHECK: mma.sync.aligned.m16n8k32
@launch(32)
kernel product(X: tensor<i8>[16, 512], O: tensor<i32>[16, 16]) {
  var sum: tile<i32>[16, 16] = 0
  for k in range(0, 512, 128) {
    var x = X[:, k :+ 128]
    sum += dot_t(x, x)
  }
  O[:, :] = sum
}
