// RUN: phobos-opt %s --split-input-file | filecheck %s

// One read serves all the words of a run, and a sum of byte products is dp4a.
// CHECK-LABEL: @runs
// CHECK:      %lo, %hi = tile.read %Q[%me, %{{.*}}] {run} : {{.*}} -> i32, i32
// CHECK-NEXT: tile.intrinsic "dp4a"(%lo, %lo,
// CHECK-NEXT: %norm = tile.intrinsic "dp4a"(%hi, %hi,
// CHECK:      tile.write %Q[%me, %{{.*}}], %hi, %norm {run}
kernel runs(Q: tensor<i8>[256, 8]) {
  let me = ctx.thread
  let lo = word(Q[me, 0 :+ 8], 0)
  let hi = word(Q[me, 0 :+ 8], 1)
  let norm = sum(i32(Q[me, 0 :+ 8]) * i32(Q[me, 0 :+ 8]))
  store(Q[me, 0 :+ 8], hi, norm)
}

// -----

// CHECK-LABEL:   @block_fold
// CHECK-COUNT-5: tile.shuffle "xor"
// CHECK:         tile.alloc "max.warps" {role = "temporary"} : !tile.buffer<2xf32>
// CHECK:         tile.barrier
// CHECK-COUNT-2: tile.read
// CHECK-NOT:     tile.barrier
@launch(64)
kernel block_fold(X: tensor<f32>[64]) {
  X[ctx.thread] = max<over ctx.thread>(X[ctx.thread])
}

// -----

// CHECK-LABEL: @atomic
// CHECK:      tile.barrier
// CHECK:      scf.if
// CHECK:        tile.atomic "add"
// CHECK-NEXT:   tile.write
// CHECK:      tile.barrier
// CHECK-NEXT: %ticket = tile.read
// CHECK-NEXT: tile.print "ticket" %ticket
// CHECK:      tile.assert "ticket < ctx.blocks.x"
kernel atomic(T: tensor<i32>[1]) {
  let ticket = atomic_add(T, 0, 1)
  print(ticket)
  assert(ticket < ctx.blocks.x)
}
