"""Which instruction a dot gets, and why."""

from typing import NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, i8, i32
from xdsl.ir import Attribute

from phobos_dialects import tile
from phobos_dialects.layout import mma
from phobos_dialects.layout.registers import Layout


class Method(NamedTuple):
    instruction: str
    """`mma`, `dp4a` or `fma`."""
    element: Attribute
    """What the operands are converted to."""
    reason: str

    @property
    def description(self) -> str:
        scalar = tile.SCALARS[self.element]
        if self.instruction == "mma":
            return f"mma.sync m16n8k{mma.STEP_BYTES // scalar.bytes} {scalar.name}"
        return "dp4a" if self.instruction == "dp4a" else f"fma {scalar.name}"


def is_int8(dot: tile.DotOp) -> bool:
    return [tile.element_of(operand.type) for operand in dot.operands] == [i8, i8, i32]


def method(dot: tile.DotOp) -> Method:
    m, n, k = dot.mnk
    operands = {tile.element_of(dot.a.type), tile.element_of(dot.b.type)}
    total = tile.element_of(dot.acc.type)
    if is_int8(dot):
        if m % 8 == n % 8 == k % 16 == 0:
            return Method("mma", i8, "both operands are i8")
        misfit = f"tensor cores need M and N multiples of 8 and K of 16, not {m}x{n}x{k}"
        if k % 4 == 0:
            return Method("dp4a", i8, misfit)
        return Method("fma", total, f"{misfit}, and dp4a needs K a multiple of 4")
    if not tile.SCALARS[total].is_float:
        return Method("fma", total, "tensor cores take integers only as i8, summed in i32")
    if dot.tensorcore is None:
        return Method("fma", total, "full precision; `@tensorcore` would allow 16-bit operands")
    element = next((half for half in (f16, bf16) if operands <= {half, f32}), None)
    if element is None or total != f32:
        return Method("fma", total, "tensor cores take f16 or bf16, or f32 rounded to them")
    if m % mma.M or n % mma.N or k % 16:
        misfit = f"tensor cores need M and K multiples of 16 and N of 8, not {m}x{n}x{k}"
        return Method("fma", total, misfit)
    return Method("mma", element, "`@tensorcore` allows it")


def operand_layouts(method: Method, acc: Layout, k: int, transposed: bool) -> tuple[Layout, Layout]:
    """What each thread must hold of A and B, `k` deep, to update its part of `acc`."""
    if method.instruction == "mma":
        element_bytes = tile.SCALARS[method.element].bytes
        a, b = mma.operand_a(acc, k, element_bytes), mma.operand_b(acc, k, element_bytes)
        return a, b if transposed else b.transposed()
    b = acc.spanning(0, k)
    return acc.spanning(1, k), b.transposed() if transposed else b
