"""The ops of MLIR 22's NVVM dialect that lowering emits and xDSL lacks.

They print in generic form, which is what MLIR is handed. MLIR verifies them in full.
"""

from abc import ABC
from enum import auto

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.dialects.llvm import LLVMPointerType
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Data, Dialect, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure
from xdsl.utils.str_enum import StrEnum


class _Keyword(Data[str], ABC):
    """An attribute that is spelled `#nvvm.name<keyword>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class _Sizes(Data[tuple[int, ...]], ABC):
    """An attribute that is spelled `#nvvm.name<m = 16, n = 8>`, with or without a `k`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        def size() -> int:
            parser.parse_identifier()
            parser.parse_punctuation("=")
            return parser.parse_integer()

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, size))

    def print_parameter(self, printer: Printer) -> None:
        sizes = (f"{name} = {size}" for name, size in zip("mnk", self.data, strict=False))
        printer.print_string(f"<{', '.join(sizes)}>")


@irdl_attr_definition
class MmaLayoutAttr(_Keyword):
    name = "nvvm.mma_layout"


@irdl_attr_definition
class MmaTypeAttr(_Keyword):
    name = "nvvm.mma_type"


@irdl_attr_definition
class MmaOverflowAttr(_Keyword):
    name = "nvvm.mma_int_overflow"


@irdl_attr_definition
class MatrixElementAttr(_Keyword):
    name = "nvvm.ld_st_matrix_elt_type"


@irdl_attr_definition
class MmaShapeAttr(_Sizes):
    name = "nvvm.shape"


@irdl_attr_definition
class MatrixShapeAttr(_Sizes):
    name = "nvvm.ld_st_matrix_shape"


class Cache(StrEnum):
    ca = auto()
    cg = auto()


@irdl_attr_definition
class CacheAttr(EnumAttribute[Cache], SpacedOpaqueSyntaxAttribute):
    name = "nvvm.load_cache_modifier"


class Shuffle(StrEnum):
    bfly = auto()
    up = auto()
    down = auto()
    idx = auto()


@irdl_attr_definition
class ShuffleAttr(EnumAttribute[Shuffle], SpacedOpaqueSyntaxAttribute):
    name = "nvvm.shfl_kind"


class _SpecialRegisterOp(IRDLOperation, ABC):
    result = result_def(i32)

    traits = traits_def(Pure())


def _special_register(register: str) -> type[IRDLOperation]:
    fields = {"name": f"nvvm.read.ptx.sreg.{register}", "__doc__": f"Reads `%{register}`."}
    return irdl_op_definition(type("SpecialRegisterOp", (_SpecialRegisterOp,), fields))


SPECIAL_REGISTERS = {
    register: _special_register(register)
    for register in ("tid.x", *(f"{name}.{axis}" for name in ("ctaid", "nctaid") for axis in "xyz"))
}


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """`bar.sync 0`."""

    name = "nvvm.barrier0"


@irdl_op_definition
class CpAsyncOp(IRDLOperation):
    """`cp.async`: copies `source_bytes` of `size` bytes, and fills the rest with zeros."""

    name = "nvvm.cp.async.shared.global"

    target = operand_def(LLVMPointerType)
    source = operand_def(LLVMPointerType)
    source_bytes = opt_operand_def(i32)
    size = prop_def(IntegerAttr)
    modifier = prop_def(CacheAttr)


@irdl_op_definition
class CommitGroupOp(IRDLOperation):
    """`cp.async.commit_group`."""

    name = "nvvm.cp.async.commit.group"


@irdl_op_definition
class WaitGroupOp(IRDLOperation):
    """`cp.async.wait_group n`."""

    name = "nvvm.cp.async.wait.group"

    n = prop_def(IntegerAttr)


@irdl_op_definition
class LdMatrixOp(IRDLOperation):
    """`ldmatrix` of `num` matrices; the layout `col` means `.trans`."""

    name = "nvvm.ldmatrix"

    pointer = operand_def(LLVMPointerType)
    num = prop_def(IntegerAttr)
    layout = prop_def(MmaLayoutAttr)
    element = prop_def(MatrixElementAttr, prop_name="eltType")
    shape = prop_def(MatrixShapeAttr)
    result = result_def()

    traits = traits_def(MemoryReadEffect())


@irdl_op_definition
class MmaOp(IRDLOperation):
    """`mma.sync`."""

    name = "nvvm.mma.sync"

    a = var_operand_def()
    b = var_operand_def()
    c = var_operand_def()
    shape = prop_def(MmaShapeAttr)
    layout_a = prop_def(MmaLayoutAttr, prop_name="layoutA")
    layout_b = prop_def(MmaLayoutAttr, prop_name="layoutB")
    type_a = prop_def(MmaTypeAttr, prop_name="multiplicandAPtxType")
    type_b = prop_def(MmaTypeAttr, prop_name="multiplicandBPtxType")
    overflow = opt_prop_def(MmaOverflowAttr, prop_name="intOverflowBehavior")
    result = result_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    """`shfl.sync`."""

    name = "nvvm.shfl.sync"

    members = operand_def(i32)
    value = operand_def()
    offset = operand_def(i32)
    clamp = operand_def(i32)
    kind = prop_def(ShuffleAttr)
    result = result_def()


NVVM = Dialect(
    "nvvm",
    [
        *SPECIAL_REGISTERS.values(),
        *(BarrierOp, CpAsyncOp, CommitGroupOp, WaitGroupOp, LdMatrixOp, MmaOp, ShuffleOp),
    ],
    [
        *(MmaLayoutAttr, MmaTypeAttr, MmaOverflowAttr, MmaShapeAttr),
        *(MatrixElementAttr, MatrixShapeAttr, CacheAttr, ShuffleAttr),
    ],
)
