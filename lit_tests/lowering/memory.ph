// RUN: phobos-opt %s --split-input-file -p phobos-pipeline | filecheck %s

// A tensor of rank r is 3 + 2r parameters. A tensor is invariant if it is never written, and may
// not be passed in place of one that is.
// CHECK-LABEL: llvm.func @vectors
// CHECK-SAME: (%{{\w+}}: !llvm.ptr<1>, %{{\w+}}: !llvm.ptr<1>, %{{\w+}}: i32, %{{\w+}}: i32, %{{\w+}}: i32, %{{\w+}}: f32, %{{\w+}}: !llvm.ptr<1>
// CHECK-SAME: nvvm.maxntid = array<i32: 32>
// CHECK: llvm.load {{.*}}invariant{{.*}} -> vector<4x
// CHECK: llvm.store {{.*}} vector<4x
@launch(32)
kernel vectors(X: tensor<f32>[128], by: f32, O: tensor<f32>[256]) {
  O[128 :+ 128] = X[:] * by
}

// -----

// CHECK-LABEL: llvm.func @in_place
// CHECK-NOT: invariant
// CHECK: llvm.return
@launch(32)
kernel in_place(X: tensor<f32>[128]) {
  X[:] = X[:] * 2.0
}

// -----

// A slice that may pass the end is predicated, not branched around.
// CHECK-LABEL: llvm.func @masked
// CHECK-NOT: scf.if
// CHECK: "@${{[0-9]}} ld.global
// CHECK: "@${{[0-9]}} st.global
@launch(32)
kernel masked(X: tensor<f32>[N]) {
  X[0 :+ 32] = X[0 :+ 32] * 2.0
}

// -----

// CHECK: llvm.mlir.global internal {{.*}}addr_space = 3{{.*}} !llvm.array<512 x i8>
// CHECK: llvm.func @shared
// CHECK: nvvm.cp.async.shared.global{{.*}}size = 16
// CHECK: nvvm.cp.async.commit.group
// CHECK: nvvm.cp.async.wait.group{{.*}}n = 0
// CHECK: nvvm.barrier0
// CHECK: llvm.load {{.*}} !llvm.ptr<3>
@launch(32)
kernel shared(X: tensor<f32>[128], O: tensor<f32>[32]) {
  var t = X[:]
  O[ctx.thread] = t[ctx.thread + 1]
}

// -----

// CHECK: llvm.mlir.global external {{.*}} !llvm.array<0 x i8>
// CHECK: llvm.func @dynamic
// CHECK-SAME: : i64, %{{\w+}}: i64, %{{\w+}}: i64
@launch(32) @dynshared @index_bits(64)
kernel dynamic(X: tensor<f32>[128], O: tensor<f32>[32]) {
  var t = X[:]
  O[ctx.thread] = t[ctx.thread + 1]
}
