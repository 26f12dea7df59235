"""The grid that covers a kernel's outputs, read off the starts of its slices."""

from xdsl.ir import BlockArgument

from phobos_dialects import tile
from phobos_passes.analysis.affine import Atom, Integers
from phobos_passes.analysis.places import resolve
from phobos_passes.analysis.structure import is_global, touches, walk


def covering_grid(kernel: tile.KernelOp) -> list[tuple[str | int, int]] | str:
    """For each grid axis, an extent and how much of it a block takes; or why that is unknown."""
    ops, integers = walk(kernel), Integers(kernel)
    blocks: dict[Atom, str] = {op.result: op.field.data for op in ops if isinstance(op, tile.IdOp)}
    accesses = [touch for op in ops for touch in touches(op) if is_global(touch.memory)]
    steps: dict[str, tuple[str | int, int]] = {}
    for touch in sorted(accesses, key=lambda touch: not touch.writes):
        place = resolve(touch.memory, integers)
        assert isinstance(place.root, BlockArgument)
        indices = touch.op.indices if isinstance(touch.op, tile.ReadOp | tile.WriteOp) else ()
        for axis, start in enumerate(place.origin):
            start = start + integers.form(indices[axis]) if indices else start
            fields = [(blocks[a], n) for a, n in start.terms if a in blocks]
            fields = [(field, n) for field, n in fields if field.startswith("block.")]
            if len(fields) == 1 and fields[0][1] > 0:
                extent = place.extents[axis].value
                name = kernel.dimension_name(place.root.index, axis) if extent is None else extent
                steps.setdefault(fields[0][0], (name, fields[0][1]))
    grid: list[tuple[str | int, int]] = []
    for field in ("block.x", "block.y", "block.z"):
        if field in blocks.values() and field not in steps:
            return f"no slice starts at a constant multiple of `ctx.{field}`"
        grid.append(steps.get(field, (1, 1)))
    while len(grid) > 1 and grid[-1] == (1, 1):
        grid.pop()
    return grid
