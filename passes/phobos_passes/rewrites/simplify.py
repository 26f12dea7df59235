"""Clean-ups that let later passes see through the way a kernel happens to be written."""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, f32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue
from xdsl.transforms.common_subexpression_elimination import cse

from phobos_dialects import tile
from phobos_passes import progress
from phobos_passes.analysis import dots
from phobos_passes.analysis.affine import Integers
from phobos_passes.analysis.liveness import is_debug_op
from phobos_passes.analysis.structure import (
    constant_of,
    is_global,
    terminator,
    trip_count,
    unroll_factor,
    walk,
)
from phobos_passes.rewrites.editing import Cursor, erase, remove_dead_code

_UNASKED_UNROLL = 8
_BIAS, _BIAS_BITS = 1.5 * 2**23, 0x4B400000


def remove_unneeded(kernel: tile.KernelOp, module: ModuleOp) -> None:
    """Erase dead code, and outside debug builds, `print` and `assert` too."""
    debug = progress.is_debug(module)
    remove_dead_code(kernel, lambda op: not debug and is_debug_op(op))


def remove_whole_slices(kernel: tile.KernelOp) -> None:
    """`t[:, :]` is `t`."""
    for op in walk(kernel):
        if isinstance(op, tile.SliceOp) and isinstance(op.parent_memory.type, tile.BufferType):
            whole = tile.shape_of(op.result.type) == tile.shape_of(op.parent_memory.type)
            if whole and all(constant_of(start) == 0 for start in op.origin):
                op.result.replace_all_uses_with(op.parent_memory)
                erase(op)


def simplify(kernel: tile.KernelOp) -> None:
    for op in walk(kernel):
        if isinstance(op, scf.ForOp) and _steps_through_shared_tiles(op):
            _unroll(op)
    integers = Integers(kernel)
    for op in walk(kernel):
        if isinstance(op, arith.DivSIOp):
            _split_exact_quotient(op, integers)
        elif isinstance(op, arith.AddfOp | arith.AddiOp):
            _accumulate_in_dot(op)
    cse(kernel)
    remove_dead_code(kernel)


def _steps_through_shared_tiles(loop: scf.ForOp) -> bool:
    """Unrolled, such a loop has constant addresses, and its loads join the enclosing pipeline."""
    trips = trip_count(loop)
    if trips is None or not 0 < trips <= max(_UNASKED_UNROLL, unroll_factor(loop)):
        return False
    body = list(loop.body.block.ops)
    if any(op.regions or isinstance(op, tile.AllocOp | tile.CopyOp) for op in body):
        return False
    operands = [v for op in body if isinstance(op, tile.DotOp) for v in (op.a, op.b)]
    return bool(operands) and all(tile.is_memory(v) and not is_global(v) for v in operands)


def _unroll(loop: scf.ForOp) -> None:
    at, body = Cursor.before(loop), loop.body.block
    start, step = constant_of(loop.lb) or 0, constant_of(loop.step) or 1
    carried: list[SSAValue] = list(loop.iter_args)
    for trip in range(trip_count(loop) or 0):
        counter = at.constant(start + trip * step, loop.lb.type)
        mapping: dict[SSAValue, SSAValue] = dict(zip(body.args, [counter, *carried], strict=True))
        for op in list(body.ops)[:-1]:
            Cursor.before(loop, op.location).add(op.clone(mapping))
        carried = [mapping.get(value, value) for value in terminator(body).operands]
    for result, value in zip(loop.results, carried, strict=True):
        result.replace_all_uses_with(value)
    erase(loop)


def _split_exact_quotient(op: arith.DivSIOp, integers: Integers) -> None:
    """`(k + 64) / 32` becomes `k / 32 + 2`, which shows that neighbouring scales are neighbours."""
    total, divisor = op.lhs.owner, constant_of(op.rhs)
    if not isinstance(total, arith.AddiOp) or divisor is None or divisor <= 0:
        return
    for rest, addend in ((total.lhs, total.rhs), (total.rhs, total.lhs)):
        constant = integers.form(addend).value
        exact = integers.alignment(integers.form(rest)) % divisor == 0
        if constant is not None and constant % divisor == 0 and exact:
            at = Cursor.before(op)
            quotient = at.value(arith.DivSIOp(rest, op.rhs))
            moved = at.constant(constant // divisor, op.result.type)
            op.result.replace_all_uses_with(at.value(arith.AddiOp(quotient, moved)))
            return


def is_zero(value: SSAValue) -> bool:
    """Whether a tile value is a constant 0 throughout."""
    splat = value.owner
    constant = splat.value.owner if isinstance(splat, tile.SplatOp) else None
    number = constant.value if isinstance(constant, arith.ConstantOp) else None
    return isinstance(number, FloatAttr | IntegerAttr) and number.value.data == 0


def _accumulate_in_dot(op: arith.AddfOp | arith.AddiOp) -> None:
    """`x + dot(a, b)` starts the dot's sum from x."""
    for product, addend in ((op.rhs, op.lhs), (op.lhs, op.rhs)):
        dot = product.owner
        if not isinstance(dot, tile.DotOp) or not product.has_one_use() or not is_zero(dot.acc):
            continue
        if dot.parent is op.parent and not _writes_between(dot, op):
            fused = Cursor.before(op, dot.location).add(dot.clone())
            fused.operands = [dot.a, dot.b, addend]
            op.result.replace_all_uses_with(fused.result)
            return


def _writes_between(first: Operation, last: Operation) -> bool:
    op: Operation | None = first
    while op is not None and op is not last:
        if op.regions or not op.results or isinstance(op, tile.AtomicOp):
            return True
        op = op.next_op
    return False


def convert_sums_by_bias(kernel: tile.KernelOp) -> None:
    """`f32(dot(a, b))` of int8 operands sums onto the bits of 1.5 * 2^23, then subtracts that.

    It is exact while the sum is within 2^22, and sm_80 adds four times as fast as it converts.
    """
    for op in walk(kernel):
        if not isinstance(op, tile.CastOp) or tile.element_of(op.result.type) != f32:
            continue
        dot = op.value.owner
        if not isinstance(dot, tile.DotOp) or not op.value.has_one_use() or not is_zero(dot.acc):
            continue
        if dots.is_int8(dot) and dot.mnk[2] * 128 * 128 <= 1 << 22:
            shape, before, at = tile.shape_of(op.value.type), Cursor.before(dot), Cursor.before(op)
            dot.operands[2] = before.value(tile.SplatOp(before.constant(_BIAS_BITS), shape))
            bias = at.value(tile.SplatOp(at.value(arith.ConstantOp(FloatAttr(_BIAS, f32))), shape))
            biased = at.value(tile.IntrinsicOp("f32bits", [op.value]))
            op.result.replace_all_uses_with(at.value(arith.SubfOp(biased, bias)))


def allow_contraction(kernel: tile.KernelOp) -> None:
    """Let a product that feeds only a sum become one FMA.

    Any other product must be rounded: in `x * c - rowmax(x * c)` both have to be the same number.
    """
    contract = arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])
    for op in walk(kernel):
        if isinstance(op, arith.MulfOp):
            user = op.result.get_user_of_unique_use()
            if isinstance(user, arith.AddfOp | arith.SubfOp):
                op.fastmath = user.fastmath = contract
