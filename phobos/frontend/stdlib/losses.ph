// Losses. Each gives one value for each row.

fn _picked(t, target) = rowsum(where(iota(1) == target, t, 0))

fn cross_entropy(out, t, target) {
  out = _logsumexp(t) - _picked(t, target)
}

fn nll_loss(logp, target) = -_picked(logp, target)

fn mse_loss(a, b) = rowmean(square(_wide(a) - b))
fn l1_loss(a, b) = rowmean(abs(_wide(a) - b))

fn smooth_l1_loss(a, b, beta) = rowmean(_smooth_l1(abs(_wide(a) - b), beta))
fn _smooth_l1(d, beta) = where(d < beta, 0.5 * d * d / beta, d - 0.5 * beta)

fn kl_div(logp, q) = rowsum(where(q > 0.0, q * (log(_wide(q)) - logp), 0.0))

fn binary_cross_entropy_with_logits(x, y) = rowmean(softplus(_wide(x)) - _wide(x) * y)
