import numpy as np
import pytest
from hand_written import axpy

import phobos
from phobos.runtime.grid import resolve

SIGNATURE = axpy()["axpy"].signature


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        (5, (5, 1, 1)),
        (np.int64(5), (5, 1, 1)),
        ([2, np.int32(3)], (2, 3, 1)),
        ((2**31 - 1, 65_535, 0), (2**31 - 1, 65_535, 0)),
        (lambda meta: phobos.cdiv(meta["N"], meta["T"]), (3, 1, 1)),
        ("cdiv(N,T), N / T, max(1, N % 4 - 9)", (3, 2, 1)),
        (None, (3, 1, 1)),
    ],
)
def test_each_way_to_write_a_grid(grid, expected):
    assert resolve(grid, SIGNATURE, {"N": 130}) == expected


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (2.0, "integers"),
        ((), "one to three"),
        ((1, 1, 1, 1), "one to three"),
        (-1, "along x"),
        (2**31, "along x"),
        ((1, 65_536), "along y.*65,535"),
        (lambda meta: meta["M"], "asks for 'M'.* T, N"),
        ("cdiv(M, T)", "uses `M`.* T, N"),
        ("N / 0", "divides by zero"),
        ("2 ** 99999999", "cannot read"),
        ("print(1, 2)", "cannot read"),
        ("(" * 500, "cannot read"),
        ("", "cannot read"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(phobos.LaunchError, match=message):
        resolve(grid, SIGNATURE, {"N": 130})


def test_a_grid_that_cannot_be_inferred_says_why():
    kernel = axpy(grid=None, grid_reason="its stores depend on data")["axpy"]
    with pytest.raises(phobos.LaunchError, match=r"depend on data\n.*--grid"):
        kernel(np.ones(4, "f4"), 1, np.ones(4, "f4"))


def test_only_the_chosen_blocks_are_simulated():
    y = np.zeros(192, "f4")
    axpy()["axpy"].simulate(3, np.ones_like(y), 1, y, blocks=[(1, 0, 0)])
    np.testing.assert_array_equal(y, np.repeat([0, 1, 0], 64))
