"""Check RMS norm against NumPy."""

import numpy as np
from runner import Session, blank, check, main


def run(session: Session, rows: int = 19, cols: int = 4096) -> None:
    kernel = session.compile("rms_norm", COLS=cols)["rms_norm"]
    x, weight = session.normal((rows, cols), np.float16) * 5, session.normal((1, cols), np.float16)
    y = blank(x.shape, np.float16)
    eps = 1e-5
    session.launch(kernel, x, weight, y, eps)
    x = x.astype(np.float64)
    check(y, x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * weight, 1e-5)


if __name__ == "__main__":
    main(run)
