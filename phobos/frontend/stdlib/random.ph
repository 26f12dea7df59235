// Random numbers from a seed and a counter, with no state.

// The mixer is lowbias32. The mask makes the shift a logical one.
fn _xorshift(x, n) = x ^ ((x >> n) & ((1 << (32 - n)) - 1))
fn _mixed(x, n, multiplier) = i32(_xorshift(x, n) * multiplier)
fn hash32(x) = i32(_xorshift(_mixed(_mixed(i32(x), 16, 0x7feb352d), 15, 0x846ca68b), 16))

fn uniform(seed, counter) =
  f32(hash32(i32(counter) ^ hash32(seed)) & 0x7fffff) * 1.1920928955078125e-7

// The approximate logarithm can be just above 0 at 1.
fn randn(seed, counter) =
  sqrt(max(-2.0 * log(1.0 - uniform(seed, 2 * counter)), 0.0)) *
  cos(6.283185307179586 * uniform(seed, 2 * counter + 1))

fn dropout(x, p, seed, counter) = where(uniform(seed, counter) >= p, x / (1.0 - p), 0.0)
