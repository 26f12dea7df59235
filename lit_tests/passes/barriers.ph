// RUN: phobos-opt %s --split-input-file -p tile-barriers | filecheck %s

// CHECK-LABEL: @read_after_write
// CHECK-NOT: tile.barrier
// CHECK: tile.copy
// CHECK: tile.barrier
// CHECK-NEXT: tile.read
// CHECK-NOT: tile.barrier
kernel read_after_write(X: tensor<f32>[512], O: tensor<f32>[256]) {
  var t = X[:]
  O[ctx.thread] = t[ctx.thread + 1]
}

// -----

// CHECK-LABEL: @the_source_has_one
// CHECK: tile.barrier
// CHECK-NOT: tile.barrier
kernel the_source_has_one(X: tensor<f32>[512], O: tensor<f32>[256]) {
  var t = X[:]
  barrier()
  O[ctx.thread] = t[ctx.thread + 1]
}

// -----

// The next trip's copy must not overtake this trip's reads.
// CHECK-LABEL: @around_a_loop
// CHECK-NOT: tile.barrier
// CHECK: scf.for
// CHECK: tile.barrier
// CHECK-NEXT: tile.copy
// CHECK: tile.barrier
// CHECK-NEXT: tile.read
// CHECK-NOT: tile.barrier
kernel around_a_loop(X: tensor<f32>[N], O: tensor<f32>[N]) {
  for start in range(0, N, 256) {
    var t = X[start :+ 512]
    O[start + ctx.thread] = t[ctx.thread + 1]
  }
}

// -----

// CHECK-LABEL: @disjoint_slices
// CHECK-NOT: tile.barrier
kernel disjoint_slices(X: tensor<f32>[2048]) {
  X[0 :+ 1024] = 1.0
  X[1024 :+ 1024] = 2.0
}

// -----

// CHECK-LABEL: @overlapping_slices
// CHECK-NOT: tile.barrier
// CHECK: tile.store
// CHECK: tile.barrier
// CHECK-NEXT: tile.store
// CHECK-NOT: tile.barrier
kernel overlapping_slices(X: tensor<f32>[2048]) {
  X[0 :+ 1024] = 1.0
  X[512 :+ 1024] = 2.0
}

// -----

// CHECK-LABEL: @each_thread_meets_its_own
// CHECK-NOT: tile.barrier
kernel each_thread_meets_its_own(X: tensor<f32>[1024]) {
  X[:] = X[:] * 2.0
}

// -----

// Ordering single threads' accesses among themselves is the program's job.
// CHECK-LABEL: @threads_among_themselves
// CHECK-NOT: tile.barrier
kernel threads_among_themselves(O: tensor<f32>[256]) {
  var t: tile<f32>[256]
  t[ctx.thread] = 1.0
  O[ctx.thread] = t[ctx.thread]
}

// -----

// `b` takes the bytes of `a`.
// CHECK-LABEL: @reused_bytes
// CHECK: tile.barrier
// CHECK-NEXT: tile.read %a
// CHECK: tile.barrier
// CHECK-NEXT: tile.copy %{{.*}} to %b
// CHECK: tile.barrier
// CHECK-NEXT: tile.read %b
// CHECK-NOT: tile.barrier
kernel reused_bytes(X: tensor<f32>[512], O: tensor<f32>[2, 256]) {
  var a = X[:]
  O[0, ctx.thread] = a[ctx.thread + 1]
  var b = X[:]
  O[1, ctx.thread] = b[ctx.thread + 1]
}

// -----

// It goes before a branch that only some threads take.
// CHECK-LABEL: @divergent
// CHECK: tile.barrier
// CHECK-NEXT: scf.if
// CHECK-NOT: tile.barrier
kernel divergent(X: tensor<f32>[512], O: tensor<f32>[256]) {
  var t = X[:]
  if ctx.thread < 8 {
    O[ctx.thread] = t[ctx.thread + 1]
  }
}
