"""The bank model: how many passes over shared memory a warp's request takes.

A request is cut into phases of consecutive lanes, 128 bytes' worth each. A phase takes as many
wavefronts as the most distinct words that it touches in one bank. Eight rows of 16 bytes at a
pitch of 128 all lie in the same four banks:

>>> rows = np.arange(32).reshape(1, 32)
>>> pattern = Pattern(rows, rows * 0, rows >= 0, width_bytes=16)
>>> pattern.cost(Storage(32, 128))
Cost(requests=1, wavefronts=32, ideal=4, ways=8)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phobos_dialects.chips import LANES
from phobos_dialects.layout.shared import LINE_BYTES, Storage

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

WORD_BYTES = 4
_BANKS = LINE_BYTES // WORD_BYTES


class Cost(NamedTuple):
    requests: int = 0
    wavefronts: int = 0
    ideal: int = 0
    ways: int = 1
    """The most wavefronts that any one phase takes."""

    @property
    def conflicts(self) -> int:
        return self.wavefronts - self.ideal

    def plus(self, other: "Cost", times: int = 1) -> "Cost":
        return Cost(
            self.requests + times * other.requests,
            self.wavefronts + times * other.wavefronts,
            self.ideal + times * other.ideal,
            max(self.ways, other.ways),
        )


@dataclass(frozen=True)
class Pattern:
    """Requests to one tile. Each array has a row for each request and a column for each lane."""

    rows: Integers
    bytes: Integers
    """The position within the row."""
    active: Flags
    width_bytes: int
    merges: bool = False
    """Whether this is a plain load: its phases double if neighbouring lanes read alike."""

    def phases(self) -> Iterator[tuple[Integers, Integers, Flags]]:
        """The same three arrays with a row for each phase, in groups of one phase length."""
        lanes = LINE_BYTES // max(self.width_bytes, WORD_BYTES)
        doubled = np.zeros(len(self.rows), np.bool_)
        if self.merges and lanes < LANES:
            for distance in (1, 2):
                partner = np.arange(LANES) ^ distance
                same = (self.rows == self.rows[:, partner]) & (self.bytes == self.bytes[:, partner])
                doubled |= (same | ~self.active | ~self.active[:, partner]).all(axis=1)
        for chosen, length in ((~doubled, lanes), (doubled, 2 * lanes)):
            if chosen.any():
                yield (
                    self.rows[chosen].reshape(-1, length),
                    self.bytes[chosen].reshape(-1, length),
                    self.active[chosen].reshape(-1, length),
                )

    def cost(self, storage: Storage) -> Cost:
        total = Cost(requests=int(self.active.any(axis=1).sum()))
        for rows, columns, active in self.phases():
            # Accesses are aligned, so the first word of each stands for all of its words.
            words = storage.offset(rows, columns) // WORD_BYTES
            idle = np.iinfo(np.int64).min
            words = np.sort(np.where(active, words, idle), axis=1)
            distinct = (np.diff(words, axis=1, prepend=idle) != 0) & (words != idle)
            cells = np.arange(len(words))[:, None] * _BANKS + words % _BANKS
            per_bank = np.bincount(cells[distinct], minlength=len(words) * _BANKS)
            ways = per_bank.reshape(-1, _BANKS).max(axis=1)
            total = total.plus(Cost(0, int(ways.sum()), int((ways > 0).sum()), int(ways.max())))
        return total
