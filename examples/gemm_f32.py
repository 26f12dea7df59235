"""Check the f32 GEMM against NumPy."""

import numpy as np
from runner import Session, check, main, product


def run(session: Session, m: int = 256, n: int = 128, k: int = 128) -> None:
    kernel = session.compile("gemm_f32")["gemm_f32"]
    a, b, c = (session.normal(shape, np.float32) for shape in [(m, k), (k, n), (m, n)])
    alpha, beta = 0.5, -2.0
    ab, allowed = product(a, b)
    expected = alpha * ab + beta * c
    session.launch(kernel, a, b, c, alpha, beta)
    check(c, expected, allowed)


if __name__ == "__main__":
    main(run)
