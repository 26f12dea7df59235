"""Check the softmax against NumPy."""

import numpy as np
from runner import Session, blank, check, main


def run(session: Session, rows: int = 37, cols: int = 1000) -> None:
    kernel = session.compile("softmax", COLS=cols)["softmax"]
    x = session.normal((rows, cols), np.float32) * 3 + 100  # exp(100) would overflow f32
    y = blank(x.shape, np.float32)
    session.launch(kernel, x, y)
    weights = np.exp(x.astype(np.float64))
    expected = weights / weights.sum(axis=1, keepdims=True)
    check(y, expected, 1e-5 * expected)


if __name__ == "__main__":
    main(run)
