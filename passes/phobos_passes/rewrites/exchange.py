"""Moving elements between threads through a scratch buffer, whole or in rounds."""

from itertools import product

from xdsl.ir import SSAValue

from phobos_dialects import tile
from phobos_dialects.layout.registers import Layout
from phobos_passes.analysis.structure import root_of
from phobos_passes.decisions import add_reason
from phobos_passes.rewrites.editing import Cursor, erase, retype


def convert(at: Cursor, value: SSAValue, layout: Layout, role: str, why: str) -> SSAValue:
    """`value` in another layout: renamed if each thread has its elements already."""
    element, source = tile.element_of(value.type), tile.layout_of(value.type)
    assert source is not None
    if source == layout:
        return value
    if layout.registers_in(source) is not None:
        return at.value(tile.RelayoutOp(value, tile.distributed(element, layout)))
    if tile.scalar_of(value.type).name == "bool":
        return _convert_condition(at, value, layout, role, why)
    scratch = at.alloc(role, value.type, role)
    add_reason(scratch, why)
    at.add(tile.StoreOp(value, scratch.result))
    return at.value(tile.LoadOp(scratch.result, tile.distributed(element, layout)))


def _convert_condition(
    at: Cursor, value: SSAValue, layout: Layout, role: str, why: str
) -> SSAValue:
    zero = at.constant(0)
    numbers = convert(at, at.value(tile.CastOp(value, zero.type)), layout, role, why)
    zeros = at.value(tile.SplatOp.create(operands=[zero], result_types=[numbers.type]))
    return at.value(tile.CmpOp("ne", numbers, zeros))


def sides(scratch: tile.AllocOp) -> tuple[tile.StoreOp, tile.LoadOp] | None:
    """The store and the load of an exchange, if that is all there is to it."""
    users = [use.operation for use in scratch.result.uses]
    stores = [op for op in users if isinstance(op, tile.StoreOp)]
    loads = [op for op in users if isinstance(op, tile.LoadOp) and op.other is None]
    if len(users) == 2 and stores and loads and stores[0].next_op is loads[0]:
        return stores[0], loads[0]
    return None


def split_into_rounds(scratch: tile.AllocOp, smaller: tile.Buffer) -> None:
    """Pass the tile through a smaller buffer, piece by piece.

    Each round views the buffer as if it were the whole tile, shifted so that one piece falls
    inside; the view's mask does the rest.
    """
    store, load = sides(scratch) or (None, None)
    assert store is not None and load is not None
    whole = scratch.buffer.shape
    retype(scratch, smaller)
    at = Cursor.before(store)
    loaded: SSAValue | None = None
    pieces = list(
        product(*(range(0, -n, -step) for n, step in zip(whole, smaller.shape, strict=True)))
    )
    for origin in pieces:
        view = at.slice(scratch.result, origin, whole, inside=False)
        at.add(tile.StoreOp(store.value, view))
        loaded = at.value(tile.LoadOp(view, load.result.type, loaded))
    assert loaded is not None
    load.result.replace_all_uses_with(loaded)
    erase(load)
    erase(store)
    add_reason(scratch, f"used in {len(pieces)} rounds to save room")


def dissolve(alloc: tile.AllocOp) -> None:
    """Do without an optional buffer: its readers take what was put into it from where it came."""
    writer = next(
        op
        for op in (use.operation for use in alloc.result.uses)
        if isinstance(op, tile.StoreOp | tile.CopyOp) and root_of(op.target) is alloc.result
    )
    if isinstance(writer, tile.StoreOp):
        load = writer.next_op
        assert isinstance(load, tile.LoadOp)
        load.result.replace_all_uses_with(writer.value)
        erase(load)
        erase(writer)
    else:
        source = writer.source
        erase(writer)
        for use in list(alloc.result.uses):
            if isinstance(wait := use.operation, tile.WaitOp):
                wait.operands = [b for b in wait.buffers if b is not alloc.result]
                if not wait.buffers:
                    erase(wait)
        alloc.result.replace_all_uses_with(source)
    erase(alloc)
