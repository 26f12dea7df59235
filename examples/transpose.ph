// Y = X^T. The compiler shares the tile out so that reads and writes are both coalesced.
//
// `@aligned` allows 16-byte accesses; without it, any size will do.
@autotune(TILE in [64, 32])
@aligned(M = 4, N = 4)
kernel transpose(X: tensor<f32>[M, N], Y: tensor<f32>[N, M]) {
  let row = ctx.block.x * TILE
  let col = ctx.block.y * TILE
  Y[col :+ TILE, row :+ TILE] = transpose(X[row :+ TILE, col :+ TILE])
}
