"""Which tiles have to stay in shared memory, and why. The rest can live in registers."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8

from phobos_dialects import tile
from phobos_dialects.chips import Chip
from phobos_passes.analysis.candidates import fragment_reads
from phobos_passes.analysis.footprint import budget, place, tenants
from phobos_passes.analysis.liveness import is_debug_op, needed
from phobos_passes.analysis.pressure import thread_registers
from phobos_passes.analysis.streams import loops, streams
from phobos_passes.analysis.structure import Touch, allocs, is_global, touches_by_root, trip_count

_WHOLE_TILE_OPS = (tile.LoadOp, tile.StoreOp, tile.CopyOp, tile.DotOp)
_SHARE_OF_REGISTERS = 0.65
"""One tile may take this much of a thread's registers; the rest is for everything else."""


def reasons_to_stay(kernel: tile.KernelOp, chip: Chip, debug: bool) -> dict[tile.AllocOp, str]:
    alive = needed(kernel, lambda op: not debug and is_debug_op(op))
    accesses = touches_by_root(kernel)
    streamed = _streamed(kernel, budget(kernel, chip))
    reasons: dict[tile.AllocOp, str] = {}
    bulky = []
    for alloc in allocs(kernel):
        touches = [touch for touch in accesses.get(alloc.result, []) if touch.op in alive]
        if reason := _reason(kernel, alloc, touches, alloc in streamed):
            reasons[alloc] = reason
        elif _would_spill(kernel, alloc, touches):
            bulky.append(alloc)
    # Spilling is slow but legal, so a bulky tile stays only where there is room for it.
    everyone = tenants(kernel) if bulky else []
    for alloc in bulky:
        together = [t for t in everyone if t.alloc in reasons or t.alloc is alloc]
        if place(together).peak_bytes <= budget(kernel, chip):
            reasons[alloc] = "it would spill from registers"
    return reasons


def _reason(
    kernel: tile.KernelOp, alloc: tile.AllocOp, touches: Sequence[Touch], streamed: bool
) -> str | None:
    for touch in touches:
        if not isinstance(touch.op, _WHOLE_TILE_OPS):
            return "its elements are addressed one by one"
        if touch.memory is not alloc.result:
            return "it is sliced"
    if any(isinstance(use.operation, tile.WaitOp) for use in alloc.result.uses):
        return "it is filled asynchronously"
    if alloc.buffer.layout.kind != "plain":
        return "it has a layout"
    if touches and not any(touch.writes for touch in touches):
        return "it is read but never written, which the simulator can then report"
    if alloc.buffer.element == i8 and fragment_reads(alloc, touches):
        return "a tensor-core dot reads it"
    if alloc.role.data == "registers":
        return None
    copied = any(isinstance(t.op, tile.CopyOp) and is_global(t.op.source) for t in touches)
    if copied and any(isinstance(touch.op, tile.DotOp) for touch in touches):
        return "it is copied from a tensor and a dot reads it"
    if streamed:
        return "a loop that can be pipelined fills it"
    if alloc.role.data == "staging" and kernel.padstage is not None:
        return "it is a staging tile, under `@padstage`"
    return None


def _would_spill(kernel: tile.KernelOp, alloc: tile.AllocOp, touches: Sequence[Touch]) -> bool:
    registers = alloc.buffer.size_bytes / 4 / kernel.thread_count
    if not touches or alloc.role.data == "registers":
        return False
    # A dot needs its whole accumulator in registers anyway.
    accumulates = any(
        isinstance(touch.op, tile.StoreOp) and isinstance(touch.op.value.owner, tile.DotOp)
        for touch in touches
    )
    return not accumulates and registers > _SHARE_OF_REGISTERS * thread_registers(kernel)


def _streamed(kernel: tile.KernelOp, budget_bytes: int) -> set[tile.AllocOp]:
    """The leading copies of the loops that `tile-pipeline` will want."""
    mode = kernel.pipeline.data if kernel.pipeline else None
    found: set[tile.AllocOp] = set()
    for loop in [] if mode == "off" else loops(kernel):
        stream = streams(loop, kernel)
        leading = [fill.alloc for fill in stream.core if fill.leads]
        fits = 2 * sum(alloc.buffer.size_bytes for alloc in leading) <= budget_bytes
        pays = not stream.obstacle and fits and trip_count(loop) not in (0, 1)
        # Under `@pipeline` even a loop that cannot be pipelined keeps them, for the error's sake.
        if pays or mode == "on":
            found.update(leading)
    return found
