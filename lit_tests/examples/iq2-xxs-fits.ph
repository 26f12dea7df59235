// The IQ2_XXS projection is double-buffered within 48 KB, with both operand tiles swizzled.
// DEFINE: %{kernel} = %S/../../examples/iq2_xxs_projection.ph
// RUN: phobos-opt %{kernel} -p tile-swizzle,tile-padstage,tile-pipeline | filecheck %s
// RUN: phobos compile %{kernel} -o %t.ptx
// RUN: ptxas -v -arch=sm_80 %t.ptx -o %t.cubin 2>&1 | filecheck %s --check-prefix=PTXAS
// RUN: phobos run %t.ptx --device cpu --dim M=100 --dim N=64 --dim K=512 --dim GROUPS=16 \
// RUN:   --dim BLOCKS=2 --json | python %S/Inputs/wavefronts.py | filecheck %s --check-prefix=BANKS

// CHECK: tile.alloc "w" {{.*}} !tile.buffer<64x128xi8, #tile.swizzle<rows = [16, 32, 64]>>
// CHECK: tile.alloc "x" {{.*}} !tile.buffer<128x128xi8, #tile.swizzle<rows = [16, 32, 64]>, stages = 2>
// CHECK: tile.alloc "xs" {{.*}} !tile.buffer<128x4xf32, stages = 2>

// PTXAS: 0 bytes spill stores, 0 bytes spill loads
// PTXAS: 48128 bytes smem

// In each of 4 steps, each of 8 warps stores two 16-byte runs of weights, and their scales.
// BANKS: st: 96 requests, 0 conflicts
// BANKS: ldmatrix: {{[1-9][0-9]*}} requests, 0 conflicts
