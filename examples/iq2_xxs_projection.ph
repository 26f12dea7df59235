// Y = X W^T for IQ2_XXS weights, about two bits each, on int8 tensor cores.
//
// A group of 32 weights is two words of Q. Each byte of the first picks 8 magnitudes from TABLE.
// The second holds 7 sign bits for each pick, and on top a 4-bit scale, which multiplies D.
//
// In each step, every thread decodes one group into `w`, and then the block multiplies. Two stages
// of `x` fit in 48 KB only because they are swizzled: padded, the kernel would take 52,224 bytes.

// Negates the bytes of `bytes`, none of which is zero, whose bit is set in the low four of `signs`.
fn negate(bytes, signs) = flip(bytes, (signs & 15) * 0x00204081 & 0x01010101)
fn flip(bytes, ones) = (bytes ^ ones * 255) + ones

// The eighth sign makes the number of negative weights even.
fn with_parity(signs) = signs | (popcount(signs) & 1) << 7

// Sixteen weights, from the low two bytes of `picks` and the low 14 bits of `signs`.
fn decode(run, picks, signs) {
  let a = (picks & 255) * 8
  let b = (picks >> 8 & 255) * 8
  let a_signs = with_parity(signs & 127)
  let b_signs = with_parity(signs >> 7 & 127)
  store(run,
        negate(word(table[0, a :+ 8], 0), a_signs), negate(word(table[0, a :+ 8], 1), a_signs >> 4),
        negate(word(table[0, b :+ 8], 0), b_signs), negate(word(table[0, b :+ 8], 1), b_signs >> 4))
}

@launch(256)
@aligned(N = 64, K = 256, GROUPS = 8)
@pipeline @swizzle
kernel iq2_xxs_projection(X: tensor<i8>[M, K], XS: tensor<f32>[M, GROUPS],
                          Q: tensor<i8>[GROUPS, N, 8], D: tensor<f16>[BLOCKS, N],
                          TABLE: tensor<i8>[1, 2048], Y: tensor<f32>[M, N]) {
  let row = ctx.block.x * 128
  let col = ctx.block.y * 64
  let n = ctx.thread % 64
  let group = ctx.thread / 64
  var table = TABLE[:, :]
  var w: tile<i8>[64, 128]
  var ws: tile<f32>[4, 64]
  var acc: tile<f32>[128, 64] = 0.0
  for k in range(0, K, 128) {
    var x = X[row :+ 128, k :+ 128]
    var xs = XS[row :+ 128, k / 32 :+ 4]

    let picks = word(Q[k / 32 + group, col + n, 0 :+ 8], 0)
    let signs = word(Q[k / 32 + group, col + n, 0 :+ 8], 1)
    decode(w[n, group * 32 :+ 16], picks, signs)
    decode(w[n, group * 32 + 16 :+ 16], picks >> 16, signs >> 14)
    ws[group, n] = f32(D[k / 256, col + n]) * f32(2 * (signs >> 28 & 15) + 1) * 0.125
    barrier()

    for g in range(0, 4) {
      let sums = dot_t(x[:, g * 32 :+ 32], w[:, g * 32 :+ 32])
      acc += f32(sums) * xs[:, g :+ 1] * ws[g :+ 1, :]
    }
  }
  Y[row :+ 128, col :+ 64] = acc
}
