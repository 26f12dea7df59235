"""CuTe's notation for a swizzle: three integers that XOR one field of an offset into another.

`Swizzle(2, 4, 3)` leaves the low 4 bits alone, and flips the next 2 by the 2 bits that stand 3
places higher. A negative shift turns that round, so the lower field flips the higher:

>>> f"{Swizzle(2, 4, 3)(0b10_0_01_0000):_b}", f"{Swizzle(2, 4, -3)(0b10_0_01_0000):_b}"
('1_0011_0000', '1_1001_0000')
"""

import operator
from dataclasses import dataclass
from typing import Self

from phobos_dialects.layout.integers import Int, log2, lowest_bit
from phobos_dialects.layout.shared import Storage

_OFFSET_BITS = 62


@dataclass(frozen=True, repr=False)
class Swizzle:
    """A permutation of offsets that is its own inverse. It takes integers and NumPy arrays."""

    bits: int
    """The width of both fields."""
    base: int
    """Where the lower field starts: pieces of 2^base move whole."""
    shift: int
    """How far above the flipped field the selecting field stands."""

    def __post_init__(self) -> None:
        bits, base, shift = map(operator.index, (self.bits, self.base, self.shift))
        if bits < 0 or base < 0:
            raise ValueError(f"{self!r}: `bits` and `base` cannot be negative")
        if abs(shift) < bits:
            raise ValueError(f"{self!r}: the fields overlap unless |shift| is at least `bits`")
        if bits + base + abs(shift) > _OFFSET_BITS:
            raise ValueError(f"{self!r}: the fields must lie in the low {_OFFSET_BITS} bits")

    def __repr__(self) -> str:
        return f"Swizzle({self.bits}, {self.base}, {self.shift})"

    def __call__(self, offset: Int) -> Int:
        selected = offset & self.source_mask
        return offset ^ (selected >> self.shift if self.shift >= 0 else selected << -self.shift)

    @property
    def source_mask(self) -> int:
        """The bits that select."""
        return (1 << self.bits) - 1 << self.base + max(self.shift, 0)

    @property
    def target_mask(self) -> int:
        """The bits that are flipped."""
        return (1 << self.bits) - 1 << self.base + max(-self.shift, 0)

    @property
    def period(self) -> int:
        """Each aligned run of this many offsets is permuted within itself, and all alike."""
        return 1 << (self.source_mask | self.target_mask).bit_length()

    @classmethod
    def of(cls, storage: Storage) -> Self | None:
        """A swizzled tile's layout as a swizzle of byte offsets, if this notation can say it.

        >>> from phobos_dialects.layout.shared import mode_layout
        >>> [Swizzle.of(Storage(64, n, mode_layout(n, 64))) for n in (64, 256, 192)]
        [Swizzle(2, 4, 3), Swizzle(2, 4, 4), None]
        """
        layout, pitch = storage.layout, storage.pitch_bytes
        if layout.panel_bytes or pitch != lowest_bit(pitch):
            return None
        numbered = [*enumerate(layout.column_masks), *enumerate(layout.row_masks, log2(pitch))]
        masks = {bit: mask for bit, mask in numbered if mask}
        if not masks:
            return None
        source, target = min(masks), log2(masks[min(masks)])
        in_step = masks == {source + i: 1 << target + i for i in range(len(masks))}
        if not in_step or abs(source - target) < len(masks):
            return None
        return cls(len(masks), min(source, target), source - target)
