"""Derives the swizzle that keeps a tile's accesses out of each other's banks.

Call the bits of a byte's row and column that pick its 128-byte line its *sources*. A swizzle is a
matrix M over GF(2) from sources to bank bits. Two lanes of one phase whose sources differ by d,
and whose unswizzled banks differ by b, collide exactly when M d = b. So each pair of lanes forbids
one value for the column of M that belongs to the highest bit of d, once the lower columns are
fixed. Choosing columns from the lowest up, each with the least forbidden value, solves the system.

For `ldmatrix` on rows of 128 bytes, that gives the classic mode:

>>> rows = np.arange(32).reshape(1, 32)
>>> ldmatrix = Pattern(rows, rows * 0, rows >= 0, width_bytes=16)
>>> derive(Storage(32, 128), [(ldmatrix, 1)], granule_bytes=16).row_masks
(16, 32, 64)
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import gcd

import numpy as np

from phobos_dialects.layout.banks import WORD_BYTES, Cost, Pattern
from phobos_dialects.layout.integers import log2, lowest_bit
from phobos_dialects.layout.shared import (
    GRANULE_BYTES,
    LINE_BYTES,
    PLAIN,
    SharedLayout,
    Storage,
    clearing_mode_bytes,
    mode_layout,
)

Weighted = Sequence[tuple[Pattern, int]]
"""Patterns, each with how often it runs."""

_COLUMN_BITS = 20
_SAMPLED_PHASES = 64


def _pair_differences(storage: Storage, patterns: Weighted, span: int) -> Counter[tuple[int, int]]:
    """How many pairs of lanes have each (d, b). In d, the row's bits stand above the column's."""
    row_shift = log2(max(1, span // storage.pitch_bytes))
    column_shift = log2(min(span, lowest_bit(storage.pitch_bytes)))
    pairs: Counter[tuple[int, int]] = Counter()
    for pattern, weight in patterns:
        for rows, columns, active in pattern.phases():
            stride = -(-len(rows) // _SAMPLED_PHASES) | 1
            rows, columns, active = rows[::stride], columns[::stride], active[::stride]
            sources = rows >> row_shift << row_shift + _COLUMN_BITS
            sources |= columns >> column_shift << column_shift
            banks = storage.unswizzled_offset(rows, columns) % LINE_BYTES & -WORD_BYTES
            keys = sources * LINE_BYTES + banks
            first, second = np.triu_indices(keys.shape[1], 1)
            differences = (keys[:, first] ^ keys[:, second])[active[:, first] & active[:, second]]
            values, counts = np.unique(differences, return_counts=True)
            for difference, count in zip(values.tolist(), counts.tolist(), strict=True):
                pairs[divmod(difference, LINE_BYTES)] += count * weight * stride
    return pairs


def derive(storage: Storage, patterns: Weighted, granule_bytes: int) -> SharedLayout:
    """The masks for `storage`, plain or in panels, that move whole granules only."""
    pitch = storage.pitch_bytes
    whole_lines = pitch * storage.rows if pitch == lowest_bit(pitch) else pitch
    span = gcd(whole_lines, LINE_BYTES)
    by_top_bit: dict[int, list[tuple[int, int, int]]] = {}
    for (sources, banks), count in _pair_differences(storage, patterns, span).items():
        if sources > 0:
            by_top_bit.setdefault(log2(sources), []).append((sources, banks, count))

    masks: dict[int, int] = {}
    for bit in sorted(by_top_bit):
        forbidden: Counter[int] = Counter()
        for sources, banks, count in by_top_bit[bit]:
            for lower, mask in masks.items():
                banks ^= mask * (sources >> lower & 1)
            forbidden[banks] += count
        if mask := min(range(0, span, granule_bytes), key=forbidden.__getitem__):
            masks[bit] = mask

    def listed(low: int, high: int) -> tuple[int, ...]:
        top = max((bit for bit in masks if low <= bit < high), default=low - 1)
        return tuple(masks.get(bit, 0) for bit in range(low, top + 1))

    return replace(
        storage.layout,
        row_masks=listed(_COLUMN_BITS, 2 * _COLUMN_BITS),
        column_masks=listed(0, _COLUMN_BITS),
    )


def _candidates(
    plain: Storage, element_bytes: int, patterns: Callable[[int], Weighted]
) -> Iterator[SharedLayout]:
    """Layouts worth trying, those with the cheapest addresses and widest accesses first."""
    yield PLAIN
    row_bytes = plain.row_bytes
    if (mode := clearing_mode_bytes(row_bytes)) > GRANULE_BYTES:
        yield mode_layout(row_bytes, mode)
    panel = lowest_bit(row_bytes)
    bases = [plain]
    if WORD_BYTES <= panel < min(row_bytes, LINE_BYTES):
        bases.append(replace(plain, layout=SharedLayout(panel_bytes=panel)))
    for granule in (16, 8, 4):
        if element_bytes <= granule <= max(plain.contiguous_bytes, WORD_BYTES):
            yield from (derive(base, patterns(granule), granule) for base in bases)


def best_layout(
    plain: Storage, element_bytes: int, patterns: Callable[[int], Weighted]
) -> tuple[SharedLayout, Cost]:
    """The layout with the fewest conflicts, and its cost. It is never worse than plain.

    `patterns(n)` are the tile's accesses when no more than n bytes are contiguous.
    """
    tried: dict[SharedLayout, Cost] = {}
    for layout in _candidates(plain, element_bytes, patterns):
        storage = replace(plain, layout=layout)
        if layout in tried or storage.flaw(element_bytes):
            continue
        cost = Cost()
        for pattern, weight in patterns(storage.contiguous_bytes):
            cost = cost.plus(pattern.cost(storage), weight)
        if not tried or cost.wavefronts <= tried[PLAIN].wavefronts:
            tried[layout] = cost
            if not cost.conflicts:
                break
    return min(tried.items(), key=lambda item: (item[1].conflicts, item[1].requests))
