"""The fragments of `mma.sync.m16n8k*`, as layouts.

With g = lane / 4, t = lane % 4 and E elements in a 32-bit word, a lane holds rows g and g + 8 of A
and the accumulator, and column g of B. Lane 5's accumulator values are those of the PTX manual:

>>> acc = accumulator(16, 8, warps_m=1, warps_n=1)
>>> row, column = acc.thread_origin(lane=5, warp=0)
>>> [(row + r, column + c) for r, c in acc.offsets]
[(1, 2), (1, 3), (9, 2), (9, 3)]
"""

from phobos_dialects.layout.integers import cdiv
from phobos_dialects.layout.registers import Coordinate, Digit, Layout, replicated
from phobos_dialects.layout.tilings import factorisations

M, N = 16, 8
STEP_BYTES = 32
"""One instruction consumes this much of K; for int8 there is also a form with half of it."""


def accumulator(m: int, n: int, warps_m: int, warps_n: int) -> Layout:
    blocks_m, blocks_n = cdiv(m, M * warps_m), cdiv(n, N * warps_n)
    return Layout.of(
        (m, n),
        register=[Digit(2, 1, 1), Digit(2, 0, 8), Digit(blocks_n, 1, N), Digit(blocks_m, 0, M)],
        lane=[Digit(4, 1, 2), Digit(8, 0, 1)],
        warp=[Digit(warps_n, 1, N * blocks_n), Digit(warps_m, 0, M * blocks_m)],
    )


def blocks(acc: Layout) -> tuple[int, int]:
    """How many instructions' worth of the accumulator a warp holds, along M and N."""
    last_row, last_column = acc.offsets[-1]
    return last_row // M + 1, last_column // N + 1


def is_accumulator(layout: Layout) -> bool:
    m, n = layout.shape
    return any(layout == accumulator(m, n, *split) for split in factorisations(layout.warps, 2))


def best_accumulator(m: int, n: int, warps: int, whole_rows: bool) -> Layout:
    """The split over warps with the least work, then the fewest fragments to load.

    `whole_rows` asks that no row be split between warps, which keeps row reductions and chained
    dots in registers. It is granted unless that more than doubles a warp's work.
    """

    def work(layout: Layout) -> tuple[int, int, int]:
        blocks_m, blocks_n = blocks(layout)
        return blocks_m * blocks_n, 2 * blocks_m + blocks_n + blocks_n % 2, blocks_n

    splits = [accumulator(m, n, *split) for split in factorisations(warps, 2)]
    best = min(splits, key=work)
    by_rows = splits[0]
    fits = by_rows.registers <= max(best.registers, min(128, 2 * best.registers))
    return by_rows if whole_rows and fits else best


def operand_a(acc: Layout, k: int, element_bytes: int) -> Layout:
    """A as [M, k]."""
    per_word = 4 // element_bytes
    return Layout.of(
        (acc.shape[0], k),
        register=[
            Digit(per_word, 1, 1),
            Digit(2, 0, 8),
            Digit(k // (4 * per_word), 1, 4 * per_word),
            Digit(blocks(acc)[0], 0, M),
        ],
        lane=[Digit(4, 1, per_word), Digit(8, 0, 1)],
        warp=acc.collapsed(1).warp,
    )


def operand_b(acc: Layout, k: int, element_bytes: int) -> Layout:
    """B as [N, k]."""
    per_word = 4 // element_bytes
    return Layout.of(
        (acc.shape[1], k),
        register=[
            Digit(per_word, 1, 1),
            Digit(k // (4 * per_word), 1, 4 * per_word),
            Digit(blocks(acc)[1], 0, N),
        ],
        lane=[Digit(4, 1, per_word), Digit(8, 0, 1)],
        warp=[d._replace(axis=0) if d.moves_along(1) else replicated(d.size) for d in acc.warp],
    )


def fragment(first_row: int, rows: int, k: int, element_bytes: int) -> list[list[Coordinate]]:
    """The words of one instruction's A (16 rows) or B (8 rows), each as its elements' offsets.

    >>> fragment(0, rows=8, k=16, element_bytes=2)
    [[(0, 0), (0, 1)], [(0, 8), (0, 9)]]
    """
    per_word = 4 // element_bytes
    return [
        [(row, start + element) for element in range(per_word)]
        for start in range(0, k, 4 * per_word)
        for row in range(first_row, first_row + rows, 8)
    ]
