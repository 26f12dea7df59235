// Statistics of rows and columns, and what is built on them. Sums are taken in `f32` at least.

fn rowmin(t) = _rowmin(t)
fn rowargmin(t) = _rowargmin(t)
fn rowmean(t) = rowsum(_wide(t)) / f32(extent(t, 1))
fn rowvar(t) = rowmean(square(t - rowmean(t)))

fn colsum(t) = transpose(rowsum(transpose(t)))
fn colmax(t) = transpose(rowmax(transpose(t)))
fn colmin(t) = transpose(rowmin(transpose(t)))
fn colmean(t) = colsum(_wide(t)) / f32(extent(t, 0))

fn _logsumexp(t) = rowmax(t) + log(rowsum(exp(_wide(t) - rowmax(t))))

fn softmax(t) {
  t = _normalized(exp(_wide(t) - rowmax(t)))
}
fn _normalized(weights) = weights * _rcp(rowsum(weights))

// The maximum is taken off first: adding it to the logarithm would round that away.
fn log_softmax(t) {
  t = _wide(t) - rowmax(t) - log(rowsum(exp(_wide(t) - rowmax(t))))
}

fn logsumexp(out, t) {
  out = _logsumexp(t)
}

fn mask_cols(t, n, fill) {
  t = where(iota(1) < n, t, fill)
}

fn causal_mask(t, q0, k0) {
  t = where(iota(1) + (k0 - q0) > iota(0), -1.0e30, t)
}

fn topk(values, indices, t) {
  values = 0
  indices = 0
  for place in range(0, extent(values, 1)) {
    let column = rowargmax(t)
    values = where(iota(1) == place, rowmax(t), values)
    indices = where(iota(1) == place, column, indices)
    t = where(iota(1) == column, -1.0e30, t)
  }
}
