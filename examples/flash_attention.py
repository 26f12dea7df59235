"""Check causal flash attention against NumPy."""

import numpy as np
from runner import Session, blank, check, main


def causal_attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, scale: float) -> np.ndarray:
    scores = scale * q.astype(np.float64) @ k.T
    scores[np.triu_indices(len(q), 1)] = -np.inf
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True) @ v


def run(session: Session, tokens: int = 300, heads: int = 2, head_size: int = 64) -> None:
    kernel = session.compile("flash_attention", D=head_size)["flash_attention"]
    q, k, v = (session.normal((tokens, heads * head_size), np.float16) for _ in range(3))
    out = blank(q.shape, np.float16)
    scale = head_size**-0.5
    session.launch(kernel, q, k, v, out, scale)
    by_head = zip(*(np.hsplit(each, heads) for each in (q, k, v)), strict=True)
    expected = np.hstack([causal_attention(*head, scale) for head in by_head])
    # The weights are rounded to f16 for the second product.
    check(out, expected, 2.0**-11 * float(np.abs(v).max()))


if __name__ == "__main__":
    main(run)
