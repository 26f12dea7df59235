"""What the passes can compile. The frontend emits nothing else, but IR has other authors too."""

from math import prod

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, TensorType, i1, i32, i64
from xdsl.ir import Operation

from phobos_dialects import tile
from phobos_passes.analysis.structure import (
    VIEW_OPS,
    blocks_of,
    constant_of,
    edges,
    is_elementwise,
    is_global,
    terminator,
    touches,
    walk,
)
from phobos_passes.analysis.uniformity import Uniformity

MAX_TILE_ELEMENTS = 1 << 20

_CONTROL = (scf.ForOp, scf.IfOp, scf.WhileOp, scf.YieldOp, scf.ConditionOp)
_BLOCK_WIDE = (
    *(*VIEW_OPS, tile.AllocOp, tile.CopyOp),
    *(tile.BarrierOp, tile.CommitOp, tile.WaitOp),
)


def check_module(module: ModuleOp) -> None:
    names: set[str] = set()
    for kernel in module.ops:
        if not isinstance(kernel, tile.KernelOp):
            _refuse(kernel, "a module may hold only `tile.kernel` ops")
        elif kernel.sym_name.data in names:
            _refuse(kernel, f"there is already a kernel `{kernel.sym_name.data}`")
        else:
            names.add(kernel.sym_name.data)
            _check_kernel(kernel)


def _refuse(op: Operation, cause: str) -> None:
    raise tile.TileError(tile.Problem(f"cannot compile `{op.name}`: {cause}", op.location))


def _check_kernel(kernel: tile.KernelOp) -> None:
    ops = walk(kernel)
    defined = set(kernel.parameters)
    for op in ops:
        if cause := _flaw(op):
            _refuse(op, cause)
        for operand in op.operands:
            home = (
                operand.owner if not isinstance(operand.owner, Operation) else operand.owner.parent
            )
            visible = home is op.parent or (home is not None and home.is_ancestor(op))
            unfinished = isinstance(operand.owner, _CONTROL) and operand.owner.is_ancestor(op)
            if operand not in defined or not visible or unfinished:
                _refuse(op, "it uses a value that is not defined before it")
        defined.update(op.results, *(block.args for block in blocks_of(op)))
    uniformity = Uniformity(kernel)
    if uniformity.varying:
        for op in ops:
            values = (*op.operands, *op.results)
            if isinstance(op, _BLOCK_WIDE) or any(map(tile.is_tile, values)):
                if uniformity.is_divergent(op):
                    _refuse(op, "the whole block must run it, but only some threads reach it")
                if (
                    not op.regions
                    and not isinstance(op, _CONTROL)
                    and not uniformity.is_uniform(op)
                ):
                    _refuse(op, "the whole block runs it, but an operand differs between threads")


def _flaw(op: Operation) -> str | None:
    if isinstance(op, _CONTROL):
        return _control_flaw(op)
    if not (is_elementwise(op) or op.name.startswith("tile.")) or op.regions:
        return "a kernel may use the tile dialect, `arith`, `math`, and `scf.for`, `if` and `while`"
    for result in op.results:
        type = result.type
        known = tile.is_memory(result) or tile.is_tile(result) or type in tile.SCALARS
        if not known or tile.element_of(type) not in tile.SCALARS:
            return f"{type} is not a type of the tile dialect"
        if isinstance(type, TensorType):
            shape, layout = type.get_shape(), tile.layout_of(type)
            if not shape or min(shape) < 1 or prod(shape) > MAX_TILE_ELEMENTS:
                return f"a tile needs a static shape of 1 to {MAX_TILE_ELEMENTS:,} elements"
            if layout is not None and layout.shape != shape:
                return "the layout is for another shape"
            if isinstance(op, arith.ConstantOp):
                return "make a constant tile with `tile.splat`"
        if tile.is_memory(result) and not isinstance(op, (*VIEW_OPS, tile.AllocOp)):
            return "memory cannot be computed"
    if isinstance(op, tile.CopyOp) and op.is_async is not None:
        return None if is_global(op.source) and not is_global(op.target) else _NOT_ASYNC
    direct = [touch.memory for touch in touches(op)]
    if isinstance(op, tile.SliceOp | tile.FlatOp):
        direct = [op.parent_memory]
    if any(isinstance(m.type, tile.BufferType) and m.type.data.stages > 1 for m in direct):
        return "pick one stage of the buffer with `tile.stage`"
    return None


_NOT_ASYNC = "only a copy from global to shared memory can be asynchronous"


def _control_flaw(op: Operation) -> str | None:
    if isinstance(op, scf.ForOp):
        if op.lb.type not in (i32, i64):
            return "count in i32 or i64"
        if (step := constant_of(op.step)) is not None and step <= 0:
            return "the step must be positive"
    blocks = blocks_of(op)
    if any(len(region.blocks) > 1 for region in op.regions):
        return "each region must be one block"
    for index, block in enumerate(blocks):
        is_test = isinstance(op, scf.WhileOp) and index == 0
        if not isinstance(block.last_op, scf.ConditionOp if is_test else scf.YieldOp):
            return "a region lacks its terminator"
        carried = blocks[0].args if isinstance(op, scf.WhileOp) and index else op.results
        expected = [i1] * is_test + [value.type for value in carried]
        if list(terminator(block).operand_types) != expected:
            return "a region yields other types than the op carries"
    if isinstance(op, scf.IfOp) and op.results and len(blocks) != 2:
        return "an `if` with results needs an `else`"
    if any(tile.is_memory(value) for edge in edges(op) for value in edge.targets):
        return "memory cannot be carried through control flow; take the slice where it is used"
    return None
