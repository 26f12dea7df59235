"""Where a tile's bytes lie in shared memory.

A tile is stored as rows of bytes; leading axes are merged into the row number. A swizzle XORs the
offset with one mask for each set bit of the row. With masks 16, 32 and 64, the 16-byte granules of
row 5 are permuted by 5:

>>> storage = Storage(rows=8, row_bytes=128, layout=SharedLayout(row_masks=(16, 32, 64)))
>>> [storage.offset(5, 16 * granule) % 128 // 16 for granule in range(8)]
[5, 4, 7, 6, 1, 0, 3, 2]

Plain, padded and swizzled layouts are all values of `SharedLayout`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import gcd, lcm
from operator import or_
from typing import Literal

from phobos_dialects.layout.integers import Int, log2, lowest_bit, power_of_two_above

GRANULE_BYTES = 16
"""The widest access of one thread, and the length of an `ldmatrix` row."""
LINE_BYTES = 128
"""The 32 banks repeat after this many bytes."""


@dataclass(frozen=True)
class SharedLayout:
    pad_bytes: int = 0
    """Added to each row."""
    row_masks: tuple[int, ...] = ()
    """What bit i of the row XORs into the offset."""
    column_masks: tuple[int, ...] = ()
    """What bit i of the byte's position in its row XORs into the offset."""
    panel_bytes: int = 0
    """If not 0, the tile is cut into column panels this wide, stored one after the other."""

    @property
    def kind(self) -> Literal["plain", "padded", "swizzled"]:
        if self.flipped_bits or self.panel_bytes:
            return "swizzled"
        return "padded" if self.pad_bytes else "plain"

    @property
    def flipped_bits(self) -> int:
        return reduce(or_, self.row_masks + self.column_masks, 0)


PLAIN = SharedLayout()


def clearing_mode_bytes(row_bytes: int) -> int:
    """The swizzle mode that frees `ldmatrix` of conflicts; 16 if the plain layout has none."""
    return gcd(row_bytes, LINE_BYTES) if row_bytes % GRANULE_BYTES == 0 else GRANULE_BYTES


def mode_layout(row_bytes: int, mode_bytes: int) -> SharedLayout:
    """The 32-, 64- or 128-byte swizzle mode. Rows that share a 128-byte line share a mask.

    >>> mode_layout(128, 128).row_masks, mode_layout(128, 32).row_masks
    ((16, 32, 64), (16,))
    >>> mode_layout(192, 64).row_masks
    (0, 16, 32)
    """
    skipped = log2(LINE_BYTES // gcd(row_bytes, LINE_BYTES))
    masks = tuple(GRANULE_BYTES << bit for bit in range(log2(mode_bytes // GRANULE_BYTES)))
    return SharedLayout(row_masks=(0,) * skipped + masks)


def _apply_masks(value: Int, masks: Sequence[int]) -> Int:
    """XOR of the masks that `value`'s bits select, with one shift for bits that move alike."""
    by_shift: dict[int, int] = {}
    for source, mask in enumerate(masks):
        for target in range(mask.bit_length()):
            if mask >> target & 1:
                by_shift[target - source] = by_shift.get(target - source, 0) | 1 << target
    total = value * 0
    for shift, targets in by_shift.items():
        total = total ^ ((value << shift if shift >= 0 else value >> -shift) & targets)
    return total


@dataclass(frozen=True)
class Storage:
    """A layout applied to a tile of a certain size."""

    rows: int
    row_bytes: int
    layout: SharedLayout = PLAIN

    @property
    def pitch_bytes(self) -> int:
        return self.layout.panel_bytes or self.row_bytes + self.layout.pad_bytes

    @property
    def size_bytes(self) -> int:
        size = self.rows * (self.row_bytes + self.layout.pad_bytes)
        return -(-size // GRANULE_BYTES) * GRANULE_BYTES

    def unswizzled_offset(self, row: Int, byte: Int) -> Int:
        panel = self.layout.panel_bytes
        if panel:
            return (byte >> log2(panel)) * (self.rows * panel) + row * panel + (byte & panel - 1)
        return row * self.pitch_bytes + byte

    def offset(self, row: Int, byte: Int) -> Int:
        """The address function: where byte `byte` of row `row` is stored."""
        flips = _apply_masks(row, self.layout.row_masks)
        flips = flips ^ _apply_masks(byte, self.layout.column_masks)
        return self.unswizzled_offset(row, byte) ^ flips

    @property
    def period(self) -> tuple[int, int]:
        """Rows and bytes after which the pattern repeats: such a step adds a constant."""
        span = 1 << self.layout.flipped_bits.bit_length()
        rows = lcm(1 << len(self.layout.row_masks), span // gcd(span, self.pitch_bytes))
        return rows, max(self.layout.panel_bytes or span, 1 << len(self.layout.column_masks))

    @property
    def contiguous_bytes(self) -> int:
        """The longest aligned piece of a row, up to a granule, that stays whole and aligned."""
        sources = sum(1 << bit for bit, mask in enumerate(self.layout.column_masks) if mask)
        pitch = self.pitch_bytes | self.row_bytes if self.rows > 1 or self.layout.panel_bytes else 0
        return lowest_bit(GRANULE_BYTES | self.layout.flipped_bits | sources | pitch)

    def flaw(self, element_bytes: int) -> str | None:
        """Why this would lose or split elements, if it would."""
        layout = self.layout
        masks = layout.row_masks + layout.column_masks
        if min(layout.pad_bytes, layout.panel_bytes, *masks, 0) < 0 or len(masks) > 40:
            return "a size or mask is out of range"
        panel = layout.panel_bytes
        if panel and (panel != power_of_two_above(panel) or self.row_bytes % panel):
            return "the panel width must be a power of two that divides the row"
        if layout.pad_bytes and layout.kind == "swizzled":
            return "a swizzled tile is never padded"
        if self.contiguous_bytes < element_bytes or layout.pad_bytes % element_bytes:
            return "it splits elements"
        # The masks permute each aligned span, if nothing that selects them changes inside one.
        span = 1 << layout.flipped_bits.bit_length()
        pitch = self.pitch_bytes
        rows_in_span = 1 if pitch % span == 0 else span // pitch
        if pitch % span and (span % pitch or self.rows % rows_in_span):
            return "the masks reach across rows"
        if any(layout.row_masks[: log2(rows_in_span)]):
            return "a row bit both selects a mask and is flipped by one"
        if any(layout.column_masks[: log2(min(span, pitch))]):
            return "a column bit both selects a mask and is flipped by one"
        return None


def padded_layout(storage: Storage, element_bytes: int) -> SharedLayout | None:
    """The language's padding, for tiles whose rows all start in the same bank."""
    if storage.rows == 1 or storage.row_bytes % LINE_BYTES:
        return None
    return SharedLayout(pad_bytes=max(GRANULE_BYTES, 8 * element_bytes))
