"""Check the f16 tensor-core GEMM against NumPy."""

import numpy as np
from runner import Session, blank, check, main, product


def run(session: Session, m: int = 256, n: int = 256, k: int = 512) -> None:
    kernel = session.compile("gemm_f16")["gemm_f16"]
    a, b = session.normal((m, k), np.float16), session.normal((k, n), np.float16)
    c = blank((m, n), np.float16)
    session.launch(kernel, a, b, c)
    check(c, *product(a, b))


if __name__ == "__main__":
    main(run)
