"""Shared layouts, and the solver that derives them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phobos_dialects.layout.banks import Pattern
from phobos_dialects.layout.shared import PLAIN, SharedLayout, Storage, mode_layout, padded_layout
from phobos_dialects.layout.solver import best_layout

masks = st.lists(st.sampled_from([0, 0, 0, 4, 8, 16, 16, 32, 48, 64]), max_size=4).map(tuple)
storages = st.builds(
    Storage,
    st.sampled_from([1, 3, 8, 20, 32]),
    st.sampled_from([16, 32, 48, 64, 96, 128, 160, 192, 256, 384]),
    st.builds(
        SharedLayout,
        row_masks=masks,
        column_masks=st.just(()) | masks.map(lambda high: (0,) * 6 + high),
        panel_bytes=st.sampled_from([0, 0, 16, 32, 64]),
    ),
)


def offsets(storage):
    return storage.offset(*np.indices((storage.rows, storage.row_bytes)))


def assert_is_a_bijection(storage):
    size = storage.rows * storage.row_bytes
    np.testing.assert_array_equal(np.sort(offsets(storage), axis=None), np.arange(size))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(storages.filter(lambda storage: not storage.flaw(1)))
def test_a_layout_with_no_flaw_keeps_its_promises(storage):
    assert_is_a_bijection(storage)
    at, width = offsets(storage), storage.contiguous_bytes
    pieces = at.reshape(-1, width)
    assert not (pieces[:, 0] % width).any()
    assert (np.diff(pieces) == 1).all()
    rows, bytes = storage.period
    assert (at[rows:] - at[:-rows] == storage.unswizzled_offset(rows, 0)).all()
    assert (at[:, bytes:] - at[:, :-bytes] == storage.unswizzled_offset(0, bytes)).all()


@pytest.mark.parametrize(
    ("row_bytes", "layout", "flaw"),
    [
        (96, SharedLayout(row_masks=(64,)), "across rows"),
        (32, SharedLayout(row_masks=(32,)), "row bit"),
        (128, SharedLayout(row_masks=(2,)), "splits elements"),
        (128, SharedLayout(16, row_masks=(16,)), "never padded"),
        (96, SharedLayout(panel_bytes=64), "panel"),
    ],
)
def test_flaws_are_named(row_bytes, layout, flaw):
    assert flaw in Storage(8, row_bytes, layout).flaw(4)


@pytest.mark.parametrize("columns", [128, 256, 384])
def test_the_languages_rule_for_int8(columns):
    r, c = np.indices((16, columns))
    stored = offsets(Storage(16, columns, mode_layout(columns, 128)))
    np.testing.assert_array_equal(stored, r * columns + (c ^ (r & 7) << 4))


def test_only_rows_that_start_in_one_bank_are_padded():
    assert [padded_layout(Storage(8, 128), size).pad_bytes for size in (1, 2, 4)] == [16, 16, 32]
    assert padded_layout(Storage(8, 96), 2) is padded_layout(Storage(1, 128), 2) is None


def along_rows(plain, width):
    rows, bytes = np.divmod(np.arange(0, plain.rows * plain.row_bytes, width), plain.row_bytes)
    return Pattern(rows.reshape(-1, 32), bytes.reshape(-1, 32), rows.reshape(-1, 32) >= 0, width)


def down_columns(plain, width):
    bytes, rows = np.indices((plain.row_bytes // width, plain.rows)).reshape(2, -1, 32)
    return Pattern(rows, bytes * width, rows >= 0, width)


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("pitch", [32, 64, 128, 256, 384, 1024])
def test_the_solver_clears_rows_and_columns_together(pitch, width):
    plain = Storage(64, pitch)

    def patterns(contiguous):
        return [
            (along_rows(plain, contiguous), 1),
            (down_columns(plain, min(width, contiguous)), 1),
        ]

    layout, cost = best_layout(plain, min(width, 4), patterns)
    assert cost.conflicts == 0
    assert_is_a_bijection(Storage(64, pitch, layout))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from([12, 32, 96, 128, 160, 512]), st.sampled_from([7, 32]), st.integers(0, 999))
def test_the_solver_is_never_worse_than_plain(pitch, height, seed):
    rng, plain = np.random.default_rng(seed), Storage(height, pitch)
    rows, words = rng.integers(0, height, (2, 32)), rng.integers(0, pitch // 4, (2, 32))
    pattern = Pattern(rows, 4 * words, rows >= 0, 4)
    layout, cost = best_layout(plain, 4, lambda contiguous: [(pattern, 1)])
    assert cost == pattern.cost(Storage(height, pitch, layout))
    assert cost.wavefronts <= pattern.cost(plain).wavefronts
    assert_is_a_bijection(Storage(height, pitch, layout))


def test_the_solver_leaves_a_clean_tile_plain():
    plain = Storage(32, 128)
    assert (
        best_layout(plain, 4, lambda contiguous: [(along_rows(plain, contiguous), 1)])[0] == PLAIN
    )
