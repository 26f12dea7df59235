"""Control flow. It stays `scf`, and carries each tile as its thread's scalars or packed words."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from phobos_dialects import tile
from phobos_passes.analysis.structure import (
    blocks_of,
    constant_of,
    terminator,
    trip_count,
    unroll_factor,
)
from phobos_passes.lowering.builder import Value, width_of
from phobos_passes.lowering.context import Context, Rule
from phobos_passes.lowering.words import machine_type, pack, pieces


def _packing(value: SSAValue) -> tuple[int, Attribute]:
    """How many scalars carry a value, and their type. Narrow elements go as whole words."""
    layout, element = tile.layout_of(value.type), machine_type(value.type)
    count, bits = layout.registers if layout else 1, width_of(element)
    return (
        (count * bits // 32, i32)
        if bits in (8, 16) and count * bits % 32 == 0
        else (count, element)
    )


def _types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [type for count, type in map(_packing, values) for _ in range(count)]


def _flatten(c: Context, values: Sequence[SSAValue]) -> list[Value]:
    flat = []
    for value in values:
        packed = _packing(value)[0] < len(c.values[value])
        flat += pack(c.b, c.values[value], i32) if packed else c.scalars(value)
    return flat


def _bind(c: Context, values: Sequence[SSAValue], flat: Sequence[Value]) -> None:
    start = 0
    for value in values:
        (count, type), element = _packing(value), machine_type(value.type)
        part = flat[start : start + count]
        c.values[value] = part if type == element else pieces(part, element)
        start += count


def _run(c: Context, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Lower a block where the builder stands, and give what it yields."""
    *ops, last = block.ops
    location = c.b.location
    _bind(c, block.args, arguments)
    c.lower(ops)
    c.b.location = location
    return _flatten(c, last.operands)


def _loop(
    c: Context, op: scf.ForOp, bounds: tuple[Value, Value], carried: list[Value], copies: int
) -> list[Value]:
    """A loop with `copies` of the body a trip. With several, it also gives where it stopped."""
    start, stop = bounds
    step = c.scalar(op.step)
    initial = [*carried, start] if copies > 1 else carried
    types = [value.type for value in initial]
    body = Block(arg_types=[start.type, *types])
    with c.b.inside(body, is_loop=True) as (counter, *state):
        state = state[: len(carried)]
        for copy in range(copies):
            state = _run(c, op.body.block, [counter + step * copy, *state])
        c.b.emit(scf.YieldOp, [*state, counter + step * copies] if copies > 1 else state)
    operands = [start, stop - step * (copies - 1), step * copies, *initial]
    return c.b.emit(scf.ForOp, operands, types, blocks=[body])


def _for(c: Context, op: scf.ForOp) -> None:
    start, stop, step = map(c.scalar, (op.lb, op.ub, op.step))
    carried, trips = _flatten(c, op.iter_args), trip_count(op)
    copies = unroll_factor(op) if 0 < (constant_of(op.step) or 0) < 1 << 24 else 1
    if trips is not None and trips <= copies:
        for trip in range(trips):
            carried = _run(c, op.body.block, [start + step * trip, *carried])
    else:
        if copies > 1:
            *carried, start = _loop(c, op, (start, stop), carried, copies)
        if copies == 1 or trips is None or trips % copies:
            carried = _loop(c, op, (start, stop), carried, 1)
    _bind(c, op.results, carried)


def _if(c: Context, op: scf.IfOp) -> None:
    condition, ways = c.scalar(op.cond), [Block(), Block()]
    for way, block in zip(ways, [*blocks_of(op), None], strict=False):
        with c.b.inside(way):
            c.b.emit(scf.YieldOp, [] if block is None else _run(c, block, []))
    _bind(c, op.results, c.b.emit(scf.IfOp, [condition], _types(op.results), blocks=ways))


def _while(c: Context, op: scf.WhileOp) -> None:
    initial, regions = _flatten(c, op.operands), []
    for block in blocks_of(op):
        regions.append(Block(arg_types=_types(block.args)))
        with c.b.inside(regions[-1], is_loop=True) as arguments:
            c.b.emit(type(terminator(block)), _run(c, block, arguments))
    _bind(c, op.results, c.b.emit(scf.WhileOp, initial, _types(op.results), blocks=regions))


RULES: Mapping[type[Operation], Rule] = {scf.ForOp: _for, scf.IfOp: _if, scf.WhileOp: _while}
