"""Check the bf16 linear layer against NumPy."""

import math

import ml_dtypes
import numpy as np
from runner import Session, blank, check, main, product


def gelu(x: np.ndarray) -> np.ndarray:
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def run(session: Session, m: int = 256, n: int = 256, k: int = 256) -> None:
    kernel = session.compile("gemm_bf16")["gemm_bf16"]
    x, w = session.normal((m, k), ml_dtypes.bfloat16), session.normal((n, k), ml_dtypes.bfloat16)
    bias = session.normal((1, n), np.float32)
    y = blank((m, n), ml_dtypes.bfloat16)
    session.launch(kernel, x, w, bias, y)
    xw, allowed = product(x, w.T)
    check(y, gelu(xw + bias), allowed)


if __name__ == "__main__":
    main(run)
