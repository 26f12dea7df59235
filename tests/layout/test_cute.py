import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phobos
from phobos_dialects.layout.cute import Swizzle
from phobos_dialects.layout.shared import SharedLayout, Storage, mode_layout


@st.composite
def swizzles(draw):
    bits = draw(st.integers(0, 3))
    distance = draw(st.integers(bits, 5))
    return Swizzle(bits, draw(st.integers(0, 4)), draw(st.sampled_from([distance, -distance])))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(swizzles())
def test_one_field_is_flipped_by_the_other_bit_by_bit(swizzle):
    low, high = swizzle.base, swizzle.base + abs(swizzle.shift)
    source, target = (high, low) if swizzle.shift > 0 else (low, high)
    offsets = np.arange(1 << 13)
    digits = offsets[:, None] >> np.arange(13) & 1
    digits[:, target : target + swizzle.bits] ^= digits[:, source : source + swizzle.bits]
    np.testing.assert_array_equal(swizzle(offsets), digits @ (1 << np.arange(13)))
    np.testing.assert_array_equal(swizzle(swizzle(offsets)), offsets)
    period = swizzle.period
    np.testing.assert_array_equal(swizzle(offsets + period), swizzle(offsets) + period)


def test_the_32_byte_mode_swaps_neighbours_in_odd_rows():
    assert [Swizzle(1, 4, 3)(16 * n) // 16 for n in range(8, 16)] == [9, 8, 11, 10, 13, 12, 15, 14]


def test_it_is_a_public_value():
    assert phobos.Swizzle is Swizzle
    assert len({Swizzle(3, 4, 3), Swizzle(bits=3, base=4, shift=3), Swizzle(3, 4, -3)}) == 2
    assert repr(Swizzle(2, 0, -3)) == "Swizzle(2, 0, -3)"
    with pytest.raises(AttributeError):
        Swizzle(3, 4, 3).bits = 2


@pytest.mark.parametrize("fields", [(3, 4, 2), (3, 4, -2), (-1, 4, 3), (1, -1, 3), (1, 10**12, 1)])
def test_impossible_fields_are_refused(fields):
    with pytest.raises(ValueError, match="Swizzle"):
        Swizzle(*fields)


@pytest.mark.parametrize(
    ("pitch", "fields"),
    [(32, (1, 4, 3)), (64, (2, 4, 3)), (128, (3, 4, 3)), (256, (3, 4, 4)), (512, (3, 4, 5))],
)
def test_our_modes_are_cutes(pitch, fields):
    storage = Storage(32, pitch, mode_layout(pitch, min(pitch, 128)))
    rows, bytes = np.indices((32, pitch))
    assert Swizzle.of(storage) == Swizzle(*fields)
    np.testing.assert_array_equal(
        storage.offset(rows, bytes), Swizzle(*fields)(rows * pitch + bytes)
    )


@pytest.mark.parametrize("masks", [(), (32, 16), (16, 0, 32), (48,)])
def test_other_masks_have_no_name_in_the_notation(masks):
    assert Swizzle.of(Storage(8, 128, SharedLayout(row_masks=masks))) is None
