// Y = X W^T for Q6_K weights, on int8 tensor cores.
//
// A weight is D * scale * (q - 32), with a signed byte of SCALES for each 16. Of 128 weights, LOW
// has the low four bits of q in 64 bytes, and HIGH the other two in 32. Both fill from bit 0 up.

// Four values of q in the top six bits of signed bytes, which comes to 4 * (q - 32).
fn widen(low, high) = ((low & 0x0F0F0F0F) << 2 | (high & 0x03030303) << 6) ^ 0x80808080
fn join(low, high, i) = widen(word(low, i) >> group / 2 * 4, word(high, i) >> group * 2)

fn unpack(run, low, high) {
  store(run, join(low, high, 0), join(low, high, 1), join(low, high, 2), join(low, high, 3))
}

// The integer product of the 16 columns that share scale number `i`.
fn scaled_dot(i) = dot_t(x[:, i * 16 :+ 16], w[:, i * 16 :+ 16]) * i32(scales[i :+ 1, :])

@launch(256)
@aligned(N = 64, K = 256, GROUPS = 8, HALVES = 16, PAIRS = 4)
@dynshared @pipeline @swizzle
kernel q6_k_projection(X: tensor<i8>[M, K], XS: tensor<f32>[M, GROUPS],
                       LOW: tensor<i8>[GROUPS, N, 16], HIGH: tensor<i8>[PAIRS, N, 16],
                       SCALES: tensor<i8>[HALVES, N], D: tensor<f16>[BLOCKS, N],
                       Y: tensor<f32>[M, N]) {
  let row = ctx.block.x * 128
  let col = ctx.block.y * 64
  let n = ctx.thread % 64
  let group = ctx.thread / 64
  var w: tile<i8>[64, 128]
  var acc: tile<f32>[128, 64] = 0.0
  for k in range(0, K, 128) {
    var x = X[row :+ 128, k :+ 128]
    var xs = XS[row :+ 128, k / 32 :+ 4]
    var low = LOW[k / 32 :+ 4, col :+ 64, :]
    var high = HIGH[k / 64 :+ 2, col :+ 64, :]
    var scales = SCALES[k / 16 :+ 8, col :+ 64]
    var d = D[k / 256 :+ 1, col :+ 64]

    for half in range(0, 2) {
      unpack(w[n, group * 32 + half * 16 :+ 16],
             low[group % 2 * 2 + half, n, 0 :+ 16], high[half, n, 0 :+ 16])
    }
    barrier()

    let ws = f32(d) * 0.25
    for g in range(0, 4) {
      acc += f32(scaled_dot(2 * g) + scaled_dot(2 * g + 1)) * xs[:, g :+ 1] * ws
    }
  }
  Y[row :+ 128, col :+ 64] = acc
}
