"""Who accesses, composed with how memory is laid out: the instructions behind each access.

Lowering emits exactly these plans, and the conflict count and the layout solver read the same ones.
"""

from dataclasses import dataclass
from typing import Literal

from xdsl.ir import Operation

from phobos_dialects import tile
from phobos_dialects.layout.integers import log2
from phobos_dialects.layout.registers import Coordinate, Digit, Layout, bits, replicated
from phobos_dialects.layout.shared import GRANULE_BYTES
from phobos_passes.analysis.affine import Affine, Integers
from phobos_passes.analysis.places import Bound, Place, resolve, widest_vector

Instruction = Literal["ld", "st", "ldmatrix", "ldmatrix.trans", "cp.async"]
ASYNC_MIN_BYTES = 4


@dataclass(frozen=True)
class Request:
    """One instruction, for every thread."""

    offset: Coordinate
    """From the thread's origin to the element that it addresses."""
    registers: tuple[int, ...]
    """Those that it moves, lowest bytes first."""
    checks: tuple[Bound, ...]
    """The bounds that some thread may be outside of."""
    is_void: bool = False
    """Whether every thread is outside."""


@dataclass(frozen=True)
class Access:
    """A block-wide access."""

    place: Place
    instruction: Instruction
    addressing: Layout
    """Its thread origins are the elements that threads address."""
    width_bytes: int
    requests: tuple[Request, ...]
    matrices: int = 0


def _request(
    place: Place, addressing: Layout, offset: Coordinate, registers: tuple[int, ...]
) -> Request:
    tails = [Bound(a, Affine(), Affine((), n), True) for a, n in enumerate(addressing.shape)]
    checks, is_void = [], False
    for bound in (*place.bounds, *tails):
        if bound.start.value is not None and bound.extent.value is not None:
            low = bound.start.value + offset[bound.axis]
            high = low + addressing.thread_reach(bound.axis)
            if low >= 0 and high < bound.extent.value:
                continue
            is_void |= high < 0 or low >= bound.extent.value
        checks.append(bound)
    return Request(offset, registers, tuple(checks), is_void)


def vector_access(place: Place, layout: Layout, instruction: Instruction, vector: int) -> Access:
    last = len(layout.shape) - 1
    vector = min(vector, layout.run_length(last))
    requests = []
    for offset in layout.offsets:
        if offset[last] % vector == 0:
            run = (layout.register_at[(*offset[:last], offset[last] + i)] for i in range(vector))
            requests.append(_request(place, layout, offset, tuple(run)))
    return Access(place, instruction, layout, vector * place.element_bytes, tuple(requests))


def _matrix_access(place: Place, layout: Layout) -> Access | None:
    """The `ldmatrix` that fills this layout, if there is one.

    Plain, it hands each four lanes one row of 16 bytes, a word each. Transposed, it hands a lane
    two 16-bit elements of one column. Which rows those are is free: each has its own address.
    """
    last, per_word = len(layout.shape) - 1, 4 // place.element_bytes
    lanes, registers = bits(layout.lane), bits(layout.register)
    in_word = [Digit(2, last, 1 << bit) for bit in range(log2(per_word))]
    instruction: Instruction
    if lanes[:2] == [Digit(2, last, per_word * n) for n in (1, 2)] and {*in_word} <= {*registers}:
        instruction, rows = "ldmatrix", lanes[2:]
    elif lanes[2:] == [Digit(2, last, n) for n in (1, 2, 4)] and per_word == 2:
        in_word = [digit for digit in registers if digit.size == 2][:1]
        instruction, rows = "ldmatrix.trans", in_word + lanes[:2]
        if not in_word:
            return None
    else:
        return None
    others = [digit for digit in registers if digit not in in_word]
    matrices = [digit for digit in others if digit.size == 2][:2]
    if not matrices and instruction == "ldmatrix":
        return None  # An ordinary load moves one word just as well.
    addressing = Layout.of(
        layout.shape,
        register=[digit for digit in others if digit not in matrices],
        lane=[*rows, *matrices, replicated(4 >> len(matrices))],
        warp=layout.warp,
    )
    moved = Layout(layout.shape, (*in_word, *matrices), (), ()).offsets
    requests = []
    for offset in addressing.offsets:
        at = (tuple(a + b for a, b in zip(offset, step, strict=True)) for step in moved)
        requests.append(
            _request(place, addressing, offset, tuple(layout.register_at[c] for c in at))
        )
    return Access(
        place, instruction, addressing, GRANULE_BYTES, tuple(requests), 1 << len(matrices)
    )


def load_access(
    place: Place, layout: Layout, integers: Integers, contiguous_bytes: int | None = None
) -> Access:
    vector = widest_vector(place, integers, contiguous_bytes)
    whole_rows = vector * place.element_bytes == GRANULE_BYTES and not place.bounds
    narrow = layout.run_length(len(layout.shape) - 1) * place.element_bytes <= 4
    if place.is_shared and whole_rows and narrow and (matrix := _matrix_access(place, layout)):
        return matrix
    return vector_access(place, layout, "ld", vector)


def plan(
    op: Operation, integers: Integers, contiguous: tuple[object, int] | None = None
) -> list[Access]:
    """The accesses of a distributed load, store or copy; a copy's source comes first.

    `contiguous` names a buffer and the bytes that would be contiguous in it under another layout.
    """

    def limit(place: Place) -> int | None:
        return contiguous[1] if contiguous and contiguous[0] is place.root else None

    if isinstance(op, tile.LoadOp) and (layout := tile.layout_of(op.result.type)):
        place = resolve(op.source, integers)
        return [load_access(place, layout, integers, limit(place))]
    if isinstance(op, tile.StoreOp) and (layout := tile.layout_of(op.value.type)):
        place = resolve(op.target, integers)
        return [vector_access(place, layout, "st", widest_vector(place, integers, limit(place)))]
    if isinstance(op, tile.CopyOp) and op.layout is not None:
        places = [resolve(memory, integers) for memory in op.operands]
        widths = [widest_vector(place, integers, limit(place)) for place in places]
        source = vector_access(places[0], op.layout.data, "ld", min(widths))
        is_async = op.is_async is not None and source.width_bytes >= ASYNC_MIN_BYTES
        instruction: Instruction = "cp.async" if is_async else "st"
        return [source, vector_access(places[1], op.layout.data, instruction, min(widths))]
    return []


@dataclass(frozen=True)
class Run:
    """One thread's access to neighbouring elements."""

    place: Place
    offset: Affine | None
    """The row-major position of the first element, if the strides are static."""
    pieces: tuple[tuple[int, int], ...]
    """The first byte and the width of each instruction."""

    @property
    def size_bytes(self) -> int:
        return sum(width for _, width in self.pieces)


def plan_run(
    op: tile.ReadOp | tile.WriteOp, integers: Integers, contiguous_bytes: int | None = None
) -> Run:
    place = resolve(op.operands[0], integers)
    element_bytes = place.element_bytes
    offset: Affine | None = Affine()
    static = Affine()  # The part of the offset that no dynamic stride multiplies.
    dynamic_alignment = GRANULE_BYTES
    for index, start, extent in zip(op.indices, place.origin, place.extents, strict=True):
        if extent.value is None:
            scaled = min(dynamic_alignment, integers.alignment(static))
            dynamic_alignment, offset = scaled * integers.alignment(extent), None
        else:
            dynamic_alignment *= extent.value & -extent.value or GRANULE_BYTES
        static = static * (extent.value or 0) + integers.form(index) + start
    limit = GRANULE_BYTES
    if place.bounds:
        limit = element_bytes
    elif place.is_shared and (contiguous_bytes or place.storage.layout.kind != "plain"):
        limit = contiguous_bytes or place.storage.contiguous_bytes

    size_bytes = sum(tile.scalar_of(value.type).bytes for value in op.values)
    pieces: list[tuple[int, int]] = []
    byte = 0
    while byte < size_bytes:
        aligned = min(dynamic_alignment, integers.alignment(static + byte // element_bytes))
        width = min(limit, aligned * element_bytes, 1 << log2(size_bytes - byte))
        pieces.append((byte, max(width, element_bytes)))
        byte += pieces[-1][1]
    return Run(place, None if offset is None else static, tuple(pieces))
