"""Check the transpose against NumPy."""

import numpy as np
from runner import Session, blank, check, main


def run(session: Session, m: int = 300, n: int = 200) -> None:
    kernel = session.compile("transpose")["transpose"]
    x, y = session.normal((m, n), np.float32), blank((n, m), np.float32)
    session.launch(kernel, x, y)
    check(y, x.T, 0)


if __name__ == "__main__":
    main(run)
