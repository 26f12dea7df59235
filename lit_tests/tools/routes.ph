// Every route from source ends in the same PTX.
// RUN: phobos compile %s > %t.ptx
// RUN: filecheck %s < %t.ptx
// RUN: phobos-opt %s -t ptx | diff - %t.ptx
// RUN: phobos-opt %s -p tile-swizzle --print-debuginfo | phobos-opt -t ptx | diff - %t.ptx
// RUN: phobos compile %s --emit tile --generic --print-debuginfo | phobos compile - | diff - %t.ptx

// RUN: phobos compile %s --emit nvvm | mlir-opt | filecheck %s --check-prefix=NVVM
// RUN: phobos-opt -t 'ptx{arch=sm_90}' < %s | filecheck %s --check-prefix=HOPPER
// RUN: not phobos-opt %s -p no-such-pass 2>&1 | filecheck %s --check-prefix=USAGE

// CHECK: .target sm_80
// CHECK: .visible .entry double(
// NVVM: gpu.module
// NVVM: nvvm.read.ptx.sreg
// HOPPER: .target sm_90
// USAGE: error: Unrecognized passes: ['no-such-pass']
kernel double(X: tensor<f32>[N]) {
  let start = program_id(0) * 256
  X[start :+ 256] = X[start :+ 256] * 2.0
}
