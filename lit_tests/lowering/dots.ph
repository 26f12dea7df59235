// RUN: phobos-opt %s --split-input-file -t ptx | filecheck %s

// CHECK-LABEL: .entry int8
// CHECK: .minnctapersm 1
// CHECK: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// CHECK-COUNT-2: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
// CHECK-NOT: mma.sync
@launch(32)
kernel int8(X: tensor<i8>[16, 32], O: tensor<i32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// The second operand of `dot` has K down its columns.
// CHECK-LABEL: .entry half
// CHECK: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// CHECK: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
@launch(32) @tensorcore
kernel half(X: tensor<f16>[16, 16], O: tensor<f32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot(x, x)
}

// -----

// CHECK-LABEL: .entry brain
// CHECK-NOT: .trans
// CHECK: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
@launch(32) @tensorcore
kernel brain(X: tensor<bf16>[16, 16], O: tensor<f32>[16, 16]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: .entry shallow
// CHECK-NOT: {{minnctapersm|mma\.sync}}
// CHECK: dp4a.s32.s32
@launch(32)
kernel shallow(X: tensor<i8>[8, 4], O: tensor<i32>[8, 8]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}

// -----

// CHECK-LABEL: .entry single
// CHECK-NOT: mma.sync
// CHECK: fma.rn.f32
@launch(32)
kernel single(X: tensor<f32>[8, 4], O: tensor<f32>[8, 8]) {
  var x = X[:, :]
  O[:, :] = dot_t(x, x)
}
