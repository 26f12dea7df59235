"""The copies of a loop that could run some iterations early, and what stops the others."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from phobos_dialects import tile
from phobos_passes.analysis.liveness import is_debug_op, only_for_debugging
from phobos_passes.analysis.structure import (
    is_global,
    is_inside,
    is_pure,
    root_of,
    touches_by_root,
    unchanging,
    walk,
)

STEPS = "tile.steps"
"""Marks a loop that the compiler made for the steps of one dot."""


@dataclass(frozen=True)
class Fill:
    """A copy, in every iteration, from a tensor into a whole buffer."""

    copy: tile.CopyOp
    alloc: tile.AllocOp
    obstacle: str | None
    """Why it cannot run early."""
    leads: bool
    """Whether it is one of the staging copies that the body begins with."""


@dataclass(frozen=True)
class Streams:
    core: tuple[Fill, ...]
    """Pipelined together or not at all: the leading copies, or else those that dots read."""
    extra: tuple[Fill, ...]
    """Those that may join them if room remains."""

    @property
    def obstacle(self) -> str | None:
        if not self.core:
            return "its body does not begin with `var t = TENSOR[..]` copies"
        return next((fill.obstacle for fill in self.core if fill.obstacle), None)


def addressing_ops(
    view: SSAValue, loop: scf.ForOp, steady: set[SSAValue]
) -> list[Operation] | None:
    """The ops of the body that compute `view`, in order; None unless the counter alone decides.

    They may read the `steady` tensors, as a page table is read.
    """
    found: set[Operation] = set()
    pending = [view]
    while pending:
        value = pending.pop()
        op = value.owner
        if not is_inside(value, loop) or op in found or value is loop.body.block.args[0]:
            continue
        if not isinstance(op, Operation):
            return None
        if not (is_pure(op) or (isinstance(op, tile.ReadOp) and root_of(op.source) in steady)):
            return None
        found.add(op)
        pending += op.operands
    return [op for op in loop.body.block.ops if op in found]


def streams(loop: scf.ForOp, kernel: tile.KernelOp) -> Streams:
    body = list(loop.body.block.ops)
    steady = unchanging(loop, kernel)
    within = touches_by_root(loop)

    def obstacle(copy: tile.CopyOp, alloc: tile.AllocOp) -> str | None:
        name, tensor, accesses = alloc.label.data, root_of(copy.source), within[alloc.result]
        assert isinstance(tensor, BlockArgument)
        if sum(touch.writes for touch in accesses) > 1:
            return f"its body writes `{name}` again after copying it"
        if accesses[0].op is not copy or _is_used_outside(alloc.result, loop):
            return f"`{name}` keeps its contents from one iteration to the next, or past the loop"
        if tensor not in steady:
            source = kernel.parameter_name(tensor.index)
            if not any(touch.writes for touch in within[tensor]):
                return f"it uses an atomic's result, after which `{source}` may hold other data"
            return f"`{source}` may be written while it runs, and an early copy would miss that"
        if addressing_ops(copy.source, loop, steady) is None:
            return f"where `{name}` is copied from depends on more than the loop's variable"
        return None

    leading: list[Fill] = []
    others: list[Fill] = []
    # The language ends the leading copies at statements that leave no op, such as a scalar `let`.
    stated = loop.attributes.get(tile.LEADING)
    most = stated.value.data if isinstance(stated, IntegerAttr) else len(body)
    debugging = only_for_debugging(kernel) if any(map(is_debug_op, body)) else ()
    at_start = True
    for op in body:
        alloc = op.target.owner if isinstance(op, tile.CopyOp) else None
        if isinstance(op, tile.CopyOp) and isinstance(alloc, tile.AllocOp) and is_global(op.source):
            leads = at_start and alloc.role.data == "staging" and len(leading) < most
            (leading if leads else others).append(Fill(op, alloc, obstacle(op, alloc), leads))
            at_start &= leads or alloc.role.data != "declared"
        elif not (is_pure(op) or isinstance(op, tile.AllocOp | tile.ReadOp) or op in debugging):
            at_start = False
    possible = [fill for fill in others if not fill.obstacle]
    core = leading or [fill for fill in possible if fill.alloc.role.data != "prefetch"]
    core = core or [fill for fill in others if fill.alloc.role.data != "prefetch"]
    return Streams(tuple(core), tuple(fill for fill in possible if fill not in core))


def _is_used_outside(buffer: SSAValue, loop: scf.ForOp) -> bool:
    return any(not loop.is_ancestor(use.operation) for use in buffer.uses)


def loops(kernel: tile.KernelOp) -> list[scf.ForOp]:
    """The program's own loops."""
    return [op for op in walk(kernel) if isinstance(op, scf.ForOp) and STEPS not in op.attributes]
