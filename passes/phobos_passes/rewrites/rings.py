"""Rewrites a loop so that its copies run ahead of it, into a ring of n stages.

    for j in 0 .. n-2:  if iteration j exists: copy it to stage j;  commit
    for i in the loop:  wait until n-2 groups are pending
                        if iteration i+n-1 exists: copy it to the stage that i-1 used;  commit
                        the body, on stage i mod n

Every step commits, even an empty group, so that the count is right for any number of trips. No
copy is started that is not waited for. `tile-barriers` adds the one barrier that a step needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from phobos_dialects import tile
from phobos_passes.analysis.affine import Integers
from phobos_passes.analysis.streams import Fill, addressing_ops
from phobos_passes.analysis.structure import is_pure, terminator, unchanging
from phobos_passes.decisions import add_reason
from phobos_passes.rewrites.asynchrony import make_async
from phobos_passes.rewrites.editing import Cursor, also_yield, erase, retype, widened


@dataclass(frozen=True)
class _Copier:
    """Starts a loop's copies for any iteration."""

    loop: scf.ForOp
    fills: Sequence[Fill]
    addressing: Sequence[Operation]

    def start(self, at: Cursor, counter: SSAValue, steps: int, slot: SSAValue, ahead: int) -> None:
        """For the iteration `steps` after `counter`, into the stage `ahead` of `slot`."""
        loop = self.loop
        distance = at.value(arith.MuliOp(loop.step, at.constant(steps, loop.step.type)))
        # Moving the bound rather than the counter cannot overflow near the end of a long axis.
        exists = at.value(tile.CmpOp("lt", counter, at.value(arith.SubiOp(loop.ub, distance))))
        body = Block()
        inner = at.at_end(body)
        mapping: dict[SSAValue, SSAValue] = {
            loop.body.block.args[0]: inner.value(arith.AddiOp(counter, distance))
        }
        for op in self.addressing:
            replace(inner, location=op.location).add(op.clone(mapping))
        for fill in self.fills:
            here = replace(inner, location=fill.copy.location)
            copy = fill.copy.clone(mapping)
            copy.operands[1] = here.value(tile.StageOp(fill.alloc.result, slot, ahead))
            here.add(copy)
        inner.add(scf.YieldOp())
        at.add(scf.IfOp(exists, [], [body]))
        at.add(tile.CommitOp())


def pipeline_loop(
    kernel: tile.KernelOp, loop: scf.ForOp, fills: Sequence[Fill], depth: int
) -> None:
    steady, integers = unchanging(loop, kernel), Integers(kernel)
    used = {op for fill in fills for op in addressing_ops(fill.copy.source, loop, steady) or ()}
    addressing = [op for op in loop.body.block.ops if op in used]
    for fill in fills:
        make_async(kernel, fill.copy, integers)

    before = Cursor.before(loop)
    first_slot = before.constant(0)
    loop = widened(loop, [first_slot], [first_slot.type])
    body, before = loop.body.block, Cursor.before(loop)
    slot = body.insert_arg(first_slot.type, len(body.args))
    slot.name_hint = "slot"
    top = Cursor(InsertPoint.at_start(body), loop.location)
    for fill in fills:
        alloc = fill.alloc
        alloc.detach()  # type: ignore[no-untyped-call]
        replace(before, location=alloc.location).add(alloc)
        retype(alloc, replace(alloc.buffer, stages=depth))
        add_reason(alloc, f"{depth} stages, because its loop is pipelined")
        current = top.value(tile.StageOp(alloc.result, slot))
        alloc.result.replace_uses_with_if(current, lambda use: use.operation is not current.owner)  # noqa: B023

    copier = _Copier(loop, fills, addressing)
    for stage in range(depth - 1):
        copier.start(before, loop.lb, stage, first_slot, stage)
    top.add(tile.WaitOp(depth - 2, [fill.alloc.result for fill in fills]))
    copies = {fill.copy for fill in fills}
    # After a barrier that the source wrote here, the copies need no other.
    work = next(
        op
        for op in body.ops
        if not (
            op in copies
            or is_pure(op)
            or isinstance(op, tile.WaitOp | tile.BarrierOp | tile.AllocOp)
        )
    )
    copier.start(Cursor.before(work, loop.location), body.args[0], depth - 1, slot, depth - 1)
    for copy in copies:
        erase(copy)

    end = Cursor.before(terminator(body), loop.location)
    following = end.value(arith.AddiOp(slot, end.constant(1)))
    wraps = end.value(tile.CmpOp("eq", following, end.constant(depth)))
    also_yield(body, [end.value(tile.SelectOp(wraps, first_slot, following))])
