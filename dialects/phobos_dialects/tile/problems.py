"""How a pass refuses a program: located problems, which the driver renders against the source."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
)
from xdsl.ir import Attribute
from xdsl.utils.exceptions import DiagnosticException


def position(location: Attribute) -> tuple[str, int, int] | None:
    """The file, line and column that a location comes down to."""
    match location:
        case FileLineColLoc():
            return location.filename.data, location.line.data, location.column.data
        case CallSiteLoc():
            return position(location.caller)
        case NameLoc():
            return position(location.location)
        case FusedLoc():
            return next(filter(None, map(position, location.locations)), None)  # type: ignore[call-overload]
    return None


@dataclass(frozen=True)
class Problem:
    message: str
    location: LocationAttr
    label: str = ""
    """The remark under the primary location."""
    related: Sequence[tuple[LocationAttr, str]] = ()
    """Other places involved, each with its remark."""
    notes: Sequence[str] = ()
    help: Sequence[str] = ()

    def __str__(self) -> str:
        where = position(self.location)
        lines = [f"{':'.join(map(str, where))}: {self.message}" if where else self.message]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join(lines + [f"help: {remedy}" for remedy in self.help])


class TileError(DiagnosticException):
    """One or more problems that stop compilation."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
