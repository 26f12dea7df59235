// Arithmetic on scalars and tiles alike.
//
// Only library code keeps a scalar at full precision next to a 16-bit target, so these constants
// are safe for `f16` tiles. `_wide` converts to `f32` unless that would narrow, and `_rcp` is 1/x
// to one ulp.

fn cdiv(a, b) = (a + b - 1) / b
fn round_up(a, b) = cdiv(a, b) * b

fn square(x) = x * x
fn rcp(x) = 1.0 / x
fn clamp(x, lo, hi) = min(max(x, lo), hi)
fn lerp(a, b, w) = a + w * (b - a)
fn sign(x) = clamp(x * 1.0e30, -1.0, 1.0)

// Abramowitz and Stegun, formula 7.1.26.
fn erf(x) = where(x < 0.0, -1.0, 1.0) * (1.0 - _erfc(abs(_wide(x))))
fn _erfc(a) = _erfc_series(_rcp(1.0 + 0.3275911 * a)) * exp2(a * a * -1.4426950408889634)
fn _erfc_series(t) =
  t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
