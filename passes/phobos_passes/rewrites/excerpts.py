"""Lets a tile stay in registers although parts of it are read: each read gets its own copy."""

from xdsl.ir import Operation, SSAValue

from phobos_dialects import tile
from phobos_passes.analysis.affine import Integers
from phobos_passes.analysis.liveness import only_for_debugging
from phobos_passes.analysis.places import resolve
from phobos_passes.analysis.residence import is_whole
from phobos_passes.analysis.structure import VIEW_OPS, Touch, allocs, ancestors, touches_by_root
from phobos_passes.analysis.uniformity import Uniformity
from phobos_passes.decisions import add_reason
from phobos_passes.rewrites.editing import Cursor


def copy_excerpts(kernel: tile.KernelOp) -> None:
    """For tiles named in `@registers`, and for those that only `print` and `assert` look into."""
    debugging = only_for_debugging(kernel)
    wanted = [alloc for alloc in allocs(kernel) if debugging or alloc.role.data == "registers"]
    if not wanted:
        return
    accesses, integers, uniformity = touches_by_root(kernel), Integers(kernel), Uniformity(kernel)
    for alloc in wanted:
        partial = [touch for touch in accesses.get(alloc.result, ()) if not is_whole(touch)]
        named = alloc.role.data == "registers"
        if all(not touch.writes and (named or touch.op in debugging) for touch in partial):
            for touch in partial if alloc.buffer.layout.kind == "plain" else ():
                splits = [op for op in ancestors(touch.op) if uniformity.splits(op)]
                _excerpt(alloc, touch, splits[-1] if splits else touch.op, integers)


def _excerpt(alloc: tile.AllocOp, touch: Touch, anchor: Operation, integers: Integers) -> None:
    at, op, whole = Cursor.before(anchor, touch.op.location), touch.op, alloc.buffer.shape
    place = resolve(touch.memory, integers)
    starts, shape = [start.value for start in place.origin], tile.shape_of(touch.memory.type)
    if isinstance(op, tile.ReadOp):
        points = [
            (o + integers.form(i)).value for o, i in zip(place.origin, op.indices, strict=True)
        ]
        starts, shape = points, (1,) * len(whole)
    # Only a part at a fixed place inside the tile can be cut out; otherwise all of it is copied.
    is_box = tuple(extent.value for extent in place.extents) == whole and tile.DYNAMIC not in shape
    is_fixed = is_box and not place.bounds and not (isinstance(op, tile.ReadOp) and op.run)
    is_fixed = is_fixed and all(
        start is not None and 0 <= start <= extent - size
        for start, size, extent in zip(starts, shape, whole, strict=True)
    )
    type = tile.BufferType.of(shape if is_fixed else whole, alloc.buffer.element)
    copy = at.alloc(f"{alloc.label.data}.part", type, "temporary")
    add_reason(copy, f"a copy of what is read of `{alloc.label.data}`")
    origin = [-(start or 0) * is_fixed for start in starts] if is_box else [0] * len(whole)
    window = at.slice(copy.result, origin, whole, inside=False)
    at.add(tile.StoreOp(at.value(tile.LoadOp(alloc.result)), window))

    here = Cursor.before(op)
    part = copy.result if is_fixed else _same_view(here, touch.memory, copy.result)
    op.operands = [part if operand is touch.memory else operand for operand in op.operands]
    if is_fixed and isinstance(op, tile.ReadOp):
        op.operands = [part, *[here.constant(0)] * len(whole)]


def _same_view(at: Cursor, view: SSAValue, root: SSAValue) -> SSAValue:
    op = view.owner
    if not isinstance(op, VIEW_OPS):
        return root
    return at.value(op.clone({op.parent_memory: _same_view(at, op.parent_memory, root)}))
