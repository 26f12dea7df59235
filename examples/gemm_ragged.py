"""Check the GEMM of any size against NumPy."""

import numpy as np
from runner import Session, blank, check, main, product


def run(session: Session, m: int = 131, n: int = 77, k: int = 203) -> None:
    align = 8 if n % 8 == k % 8 == 0 else 1
    kernel = session.compile("gemm_ragged", ALIGN=align)["gemm_ragged"]
    a, b = session.normal((m, k), np.float16), session.normal((k, n), np.float16)
    c = blank((m, n), np.float16)
    session.launch(kernel, a, b, c)
    check(c, *product(a, b))


if __name__ == "__main__":
    main(run)
