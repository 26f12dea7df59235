"""Check layer norm against NumPy."""

import numpy as np
from runner import Session, blank, check, main


def run(session: Session, rows: int = 37, cols: int = 768) -> None:
    kernel = session.compile("layer_norm", COLS=cols)["layer_norm"]
    x = session.normal((rows, cols), np.float16) * 5 + 3
    weight, bias = (session.normal((1, cols), np.float16) for _ in range(2))
    y = blank(x.shape, np.float16)
    eps = 1e-5
    session.launch(kernel, x, weight, bias, y, eps)
    centred = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    check(y, centred / np.sqrt(centred.var(axis=1, keepdims=True) + eps) * weight + bias, 1e-5)


if __name__ == "__main__":
    main(run)
