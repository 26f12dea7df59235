"""The kernels that the GPU check suite runs. Add a row for each new kernel, or interesting shape.

A kernel in examples/ that has no row is still checked, if default sizes and scalars suit it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Case:
    source: str
    """Relative to the repository."""
    kernel: str | None = None
    constants: Mapping[str, int] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    grid: str | None = None
    """As for `phobos run --grid`. None covers the outputs."""
    given: Callable[[np.random.Generator], Mapping[str, object]] = lambda generator: {}
    """Arguments by name. Other tensors are random, and other scalars are 1."""


CASES = [
    Case("checks/kernels.ph", "scalars", dims={"N": 1000}, given=lambda _: {"shift": -7, "h": 0.5}),
    Case("checks/kernels.ph", "gemm", dims={"M": 256, "N": 256, "K": 256}),
    Case("checks/kernels.ph", "gemm", dims={"M": 100, "N": 72, "K": 64}),
    Case("checks/kernels.ph", "gemm", {"TK": 128}, dims={"M": 128, "N": 128, "K": 512}),
    Case("checks/kernels.ph", "swizzled", dims={"M": 128, "N": 128, "K": 384}),
    Case("checks/kernels.ph", "plain", dims={"M": 128, "N": 128, "K": 384}),
    Case("examples/gemm_split_k.ph", "multiply_parts", dims={"STACKED": 512}, grid="M/TM,N/TN,2"),
]
