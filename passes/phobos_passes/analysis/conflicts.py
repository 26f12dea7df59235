"""The bank conflicts of each shared access, found without running the kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import gcd, prod
from typing import Literal

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from phobos_dialects import tile
from phobos_dialects.chips import LANES
from phobos_dialects.layout.banks import WORD_BYTES, Cost, Pattern
from phobos_dialects.layout.shared import SharedLayout, Storage
from phobos_dialects.layout.solver import best_layout
from phobos_passes.analysis.accesses import Access, Instruction, plan, plan_run
from phobos_passes.analysis.affine import Affine, Extent, Integers
from phobos_passes.analysis.lanes import Lanes
from phobos_passes.analysis.places import Place, resolve
from phobos_passes.analysis.structure import ancestors, touches_by_root, trip_count
from phobos_passes.analysis.uniformity import Uniformity

Certainty = Literal["exact", "at most", "depends on data"]
_TYPICAL_TRIPS = 8


@dataclass(frozen=True)
class Traffic:
    """The requests of one op to one buffer, by all warps."""

    op: Operation
    place: Place
    instruction: Instruction
    width_bytes: int
    certainty: Certainty
    patterns: tuple[Pattern, ...] = ()
    """Under "at most", one for each start that can make a difference."""
    matrices: int = 0

    @property
    def worst(self) -> tuple[Pattern, Cost] | None:
        costs = [(pattern, pattern.cost(self.place.storage)) for pattern in self.patterns]
        return max(costs, key=lambda item: (item[1].ways, item[1].conflicts), default=None)


class Conflicts:
    def __init__(self, kernel: tile.KernelOp) -> None:
        self.kernel = kernel
        self.integers = Integers(kernel)
        self._touches = touches_by_root(kernel)

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self.kernel)

    def traffic(self, buffer: SSAValue, contiguous_bytes: int | None = None) -> Iterator[Traffic]:
        """Each access to `buffer`, as it is laid out, or if only `contiguous_bytes` were."""
        limit = None if contiguous_bytes is None else (buffer, contiguous_bytes)
        for op in dict.fromkeys(touch.op for touch in self._touches.get(buffer, ())):
            if isinstance(op, tile.ReadOp | tile.WriteOp):
                yield from self._thread_traffic(op, contiguous_bytes)
            elif isinstance(op, tile.GatherOp):
                place = resolve(op.table, self.integers)
                yield Traffic(op, place, "ld", place.element_bytes, "depends on data")
            else:
                accesses = plan(op, self.integers, limit)
                yield from (self._tile_traffic(op, a) for a in accesses if a.place.root is buffer)

    def solve(self, alloc: tile.AllocOp) -> tuple[SharedLayout, Cost]:
        """The layout that is best over all accesses to a buffer, and their cost in it."""
        buffer = alloc.result
        found: dict[int, list[tuple[Pattern, int]]] = {}

        def patterns(contiguous_bytes: int) -> list[tuple[Pattern, int]]:
            if contiguous_bytes not in found:
                found[contiguous_bytes] = [
                    (pattern, _frequency(traffic.op))
                    for traffic in self.traffic(buffer, contiguous_bytes)
                    for pattern in traffic.patterns[:4]
                ]
            return found[contiguous_bytes]

        storage = alloc.buffer.storage
        plain = Storage(storage.rows, storage.row_bytes)
        return best_layout(plain, tile.scalar_of(buffer.type).bytes, patterns)

    def _starts(self, form: Affine, period: int) -> Sequence[int]:
        """What the run-time part of a start can be, as far as `period` tells values apart."""
        return range(0, period, gcd(self.integers.alignment(form.variable), period))

    def _tile_traffic(self, op: Operation, access: Access) -> Traffic:
        place, layout = access.place, access.addressing
        lane, warp = np.arange(LANES), np.arange(layout.warps).reshape(-1, 1)
        origin = layout.thread_origin(lane + 0 * warp, warp + 0 * lane)
        requests = [request for request in access.requests if not request.is_void]
        offsets = np.array([r.offset for r in requests], np.int64).reshape(-1, len(origin), 1, 1)
        at = [origin[axis] + offsets[:, axis] for axis in range(len(origin))]

        inside = np.ones(at[0].shape, np.bool_)
        exact = not any(start.terms for start in place.origin)
        for bound in dict.fromkeys(bound for request in requests for bound in request.checks):
            if bound.start.value is None or bound.extent.value is None:
                exact = False
            else:
                position = at[bound.axis] + bound.start.value
                inside &= (position >= 0) & (position < bound.extent.value)
        active = inside
        if access.matrices:
            # Lanes in the tail must give an address too, and give the view's first.
            at = [np.where(inside, coordinate, 0) for coordinate in at]
            active = np.broadcast_to(lane < 8 * access.matrices, inside.shape)
        elif access.instruction != "ld":
            active = inside & (layout.replica(lane + 0 * warp, warp + 0 * lane) == 0)

        row, first_row = at[0] * 0, Affine()
        for axis, stride in enumerate(place.row_strides):
            row, first_row = row + at[axis] * stride, first_row + place.origin[axis] * stride
        first_byte = place.origin[-1] * place.element_bytes
        rows, columns = (max(period, WORD_BYTES) for period in place.storage.period)
        patterns = tuple(
            Pattern(
                (row + first_row.constant + r).reshape(-1, LANES),
                (at[-1] * place.element_bytes + first_byte.constant + c).reshape(-1, LANES),
                active.reshape(-1, LANES),
                access.width_bytes,
                merges=access.instruction == "ld",
            )
            for r, c in product(self._starts(first_row, rows), self._starts(first_byte, columns))
        )
        certainty: Certainty = "exact" if exact else "at most"
        return Traffic(
            op, place, access.instruction, access.width_bytes, certainty, patterns, access.matrices
        )

    def _thread_traffic(
        self, op: tile.ReadOp | tile.WriteOp, contiguous_bytes: int | None
    ) -> Iterator[Traffic]:
        run = plan_run(op, self.integers, contiguous_bytes)
        assert run.offset is not None
        place, storage = run.place, run.place.storage
        instruction: Instruction = "ld" if isinstance(op, tile.ReadOp) else "st"
        lanes = Lanes(op, self.kernel, self._uniformity)
        known = np.array([run.offset.constant], np.int64)
        unknown = Affine()
        for atom, factor in run.offset.terms:
            values = None if isinstance(atom, Extent) else lanes.value(atom)
            if values is not None:
                known = known + values * factor
            elif atom in self._uniformity.varying:
                yield Traffic(op, place, instruction, run.pieces[0][1], "depends on data")
                return
            else:
                unknown += Affine.of(atom) * factor

        swizzled = contiguous_bytes is not None or storage.layout.kind != "plain"
        period = storage.period[0] * storage.row_bytes if swizzled else WORD_BYTES
        starts = self._starts(unknown * place.element_bytes, period) if unknown.terms else [0]
        exact = lanes.is_exact and not unknown.terms and not place.bounds
        offsets, active = np.broadcast_arrays(known * place.element_bytes, lanes.active)
        for width in dict.fromkeys(width for _, width in run.pieces):
            firsts = [byte for byte, size in run.pieces if size == width]
            bytes = np.stack([offsets + first for first in firsts]).reshape(-1, LANES)
            running = np.stack([active] * len(firsts)).reshape(-1, LANES)
            positions = (np.divmod(bytes + start, storage.row_bytes) for start in starts)
            patterns = tuple(
                Pattern(rows, columns, running, width, merges=instruction == "ld")
                for rows, columns in positions
            )
            yield Traffic(op, place, instruction, width, "exact" if exact else "at most", patterns)


def _frequency(op: Operation) -> int:
    """Roughly how often an op runs. A thread's patterns already hold its counted loops."""
    loops = [trip_count(loop) for loop in ancestors(op) if isinstance(loop, scf.ForOp)]
    counted = isinstance(op, tile.ReadOp | tile.WriteOp)
    return min(1 << 20, prod(_TYPICAL_TRIPS if n is None else 1 if counted else n for n in loops))
