"""Who has touched each cell of shared memory since the last barrier.

Running in lockstep hides races, so they are found by bookkeeping. For each kind of access a cell
keeps its lowest and its highest thread: if both are the thread now asking, no other has been
there. A *stamp* holds the thread above the instruction, so the extremes also say where.

A cell is as wide as the kernel's narrowest shared access. One row of cells stands for all the
blocks of a batch until they first differ.
"""

from collections.abc import Iterator

import numpy as np

from phobos.simulator.scalars import Array

INSTRUCTION_BITS = 21
_WARP_BITS = INSTRUCTION_BITS + 5
_NO_LOW, NOBODY = np.iinfo(np.int32).max, -1


def unstamp(stamp: int) -> tuple[int, int]:
    """The thread and the instruction."""
    return divmod(stamp, 1 << INSTRUCTION_BITS)


class Extremes:
    """The lowest and the highest stamp on each cell."""

    def __init__(self, cells: int) -> None:
        self.low = np.full(cells, _NO_LOW, np.int32)
        self.high = np.full(cells, NOBODY, np.int32)

    def add(self, cells: Array, low: Array, high: Array) -> None:
        np.minimum.at(self.low, cells, low)
        np.maximum.at(self.high, cells, high)

    def rivals(self, cells: Array, low: Array, high: Array, bits: int) -> Array | None:
        """For each cell, a stamp that differs above `bits` from the asker's, or NOBODY."""
        highest = self.high.take(cells)
        if highest.max() < 0:
            return None
        lowest = self.low.take(cells)
        # Of two rivals prefer one from another warp, which no warp barrier can have ordered.
        other = np.where((highest ^ low) >> bits > (lowest ^ high) >> bits, highest, lowest)
        differs = (((highest ^ low) | (lowest ^ high)) >> bits != 0) & (highest >= 0)
        return np.where(differs, other, NOBODY) if differs.any() else None

    def forget(self, cells: Array) -> None:
        self.low[cells] = _NO_LOW
        self.high[cells] = NOBODY


class Shadow:
    def __init__(self, cells: int) -> None:
        self.cells = cells
        self.rows = 1
        self.initialised = np.zeros(cells, bool)
        self.in_flight = np.full(cells, NOBODY, np.int32)  # the stamp of an unfinished cp.async
        # By kind of access, and by whether a warp barrier has ordered it within its own warp.
        self._seen: dict[tuple[str, bool], Extremes] = {}

    def widen(self, blocks: int) -> None:
        """Give each block its own row."""
        if self.rows == blocks:
            return
        self.rows = blocks
        self.initialised = np.tile(self.initialised, blocks)
        self.in_flight = np.tile(self.in_flight, blocks)
        for seen in self._seen.values():
            seen.low, seen.high = np.tile(seen.low, blocks), np.tile(seen.high, blocks)

    def record(self, kind: str, cells: Array, low: Array, high: Array) -> None:
        self._extremes(kind, False).add(cells, low, high)

    def rivals(self, kind: str, cells: Array, low: Array, high: Array) -> Iterator[Array]:
        """Stamps of other threads' accesses of this kind that nothing has ordered."""
        for settled, bits in ((False, INSTRUCTION_BITS), (True, _WARP_BITS)):
            seen = self._seen.get((kind, settled))
            if seen and (found := seen.rivals(cells, low, high, bits)) is not None:
                yield found

    def barrier(self, blocks: Array) -> None:
        """Order all earlier accesses of the flagged blocks."""
        if blocks.all():
            self._seen.clear()
            return
        self.widen(len(blocks))
        for seen in self._seen.values():
            seen.low.reshape(self.rows, -1)[blocks] = _NO_LOW
            seen.high.reshape(self.rows, -1)[blocks] = NOBODY

    def warp_barrier(self, warps: Array) -> None:
        """Order earlier accesses within each flagged warp; `warps` is (1 or blocks, warps)."""
        self.widen(max(self.rows, len(warps)))
        for (kind, settled), seen in list(self._seen.items()):
            if settled:
                continue
            cells = np.flatnonzero(seen.high >= 0)
            warp = seen.high[cells] >> _WARP_BITS
            alone = warp == seen.low[cells] >> _WARP_BITS
            cells = cells[alone & warps[cells // self.cells % len(warps), warp]]
            self._extremes(kind, True).add(cells, seen.low[cells], seen.high[cells])
            seen.forget(cells)

    def _extremes(self, kind: str, settled: bool) -> Extremes:
        if (kind, settled) not in self._seen:
            self._seen[kind, settled] = Extremes(self.rows * self.cells)
        return self._seen[kind, settled]
