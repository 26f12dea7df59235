"""Checks IR that we did not build, and says at which op it is wrong."""

from collections.abc import Mapping
from types import MappingProxyType

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from phobos_dialects.tile import KernelOp, Problem, TileError

Places = Mapping[Operation, LocationAttr]


def verify(root: Operation, places: Places = MappingProxyType({})) -> None:
    """Raises `TileError`. `places` says where an op's text is, if not at its own location."""
    for op in root.walk(region_first=True):
        try:
            op.verify(verify_nested_ops=False)
        except Exception as error:  # a verifier may trip over what another would have refused
            cause = str(error) if isinstance(error, VerifyException) else repr(error)
            raise _refusal(op, cause, places) from None
        if isinstance(op, KernelOp):
            _check_definitions(op, set(), places)


def _check_definitions(parent: Operation, visible: set[SSAValue], places: Places) -> None:
    """xDSL lets a use come before its definition, or outside that definition's region."""
    for block in (block for region in parent.regions for block in region.blocks):
        defined: list[SSAValue] = [*block.args]
        visible.update(defined)
        for op in block.ops:
            for number, operand in enumerate(op.operands):
                if operand not in visible:
                    raise _refusal(op, f"operand {number} is not defined before this use", places)
            _check_definitions(op, visible, places)
            defined += op.results
            visible.update(op.results)
        visible.difference_update(defined)


def _refusal(op: Operation, cause: str, places: Places) -> TileError:
    first, *rest = cause.strip().split("\n")
    message = f"`{op.name}` is malformed: {first}"
    return TileError(Problem(message, places.get(op, op.location), notes=[*filter(None, rest)]))
