"""What a compile error says, as plain data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Label:
    """A remark on a stretch of source. Positions are 1-based, and the end is exclusive."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str = ""
    primary: bool = False


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning: the cause, the places involved, and the remedy."""

    message: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    severity: Literal["error", "warning"] = "error"
    labels: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    help: tuple[str, ...] = ()
