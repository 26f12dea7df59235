"""Compiling test kernels, and data on which tensor-core arithmetic is exact."""

import numpy as np

import phobos
from phobos.compiler.ptxas import assemble


def build(source, name=None, *, may_spill=True, arch="sm_80", debug=False, **constants):
    """The kernel of `source`, once ptxas has accepted its PTX."""
    module = phobos.compile(source, arch=arch, constants=constants, debug=debug)
    resources = assemble(module.ptx, arch).kernels
    assert may_spill or not any(r.spill_bytes or r.stack_bytes for r in resources.values())
    return module[name or next(iter(module))]


def small_integers(shape, dtype, seed=0, limit=3):
    """Never zero, so that a missed or doubled term always shows."""
    rng = np.random.default_rng([seed, *np.atleast_1d(shape)])
    return (rng.integers(1, limit + 1, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def nans(shape, dtype=np.float32):
    return np.full(shape, np.nan, dtype)


def followed_by_nans(array):
    """The same array, with NaN lying after it in memory."""
    padded = nans(array.size + 4096, array.dtype)
    padded[: array.size] = array.ravel()
    return padded[: array.size].reshape(array.shape)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def cdiv(a, b):
    return -(-a // b)
