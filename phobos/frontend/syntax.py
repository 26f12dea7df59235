"""The syntax tree.

Runs of operators and of `else if` are flat, so a tree is only as deep as its source looks.
Expansion gives each name its `Symbol`, and leaves only calls of built-ins.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from phobos.frontend.spans import Span

Role = Literal["constant", "parameter", "dimension", "let", "var", "loop variable"]


@dataclass(frozen=True, slots=True, eq=False)
class Symbol:
    """One declaration. Two are the same only if they are the same object."""

    name: str
    span: Span
    role: Role

    @property
    def label(self) -> str:
        """The name of its tile. The library's own are kept apart, as `softmax.top`."""
        span, prefix = self.span, ""
        while span.file.is_library and span.call:
            prefix, span = f"{span.call.function}.", span.call.span
        return prefix + self.name


@dataclass(frozen=True, slots=True, eq=False)
class Constant:
    span: Span
    value: int | float | bool


@dataclass(frozen=True, slots=True, eq=False)
class Name:
    span: Span
    text: str
    symbol: Symbol | None = None
    in_scope: tuple[str, ...] = ()
    """If it is undeclared, the names that might have been meant."""


@dataclass(frozen=True, slots=True, eq=False)
class ContextField:
    """`ctx.block.x`."""

    span: Span
    path: tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Unary:
    span: Span
    operator: str
    operand: "Expression"


@dataclass(frozen=True, slots=True, eq=False)
class Chain:
    """`a + b - c`, grouped to the left. `ends` has the offset after each operand but the first."""

    span: Span
    operands: tuple["Expression", ...]
    operators: tuple[str, ...]
    ends: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Axis:
    """One subscript: `start`, `start : stop` (either may be absent) or `start :+ stop`."""

    span: Span
    form: Literal["point", ":", ":+"]
    start: "Expression | None"
    stop: "Expression | None"


@dataclass(frozen=True, slots=True, eq=False)
class Subscript:
    span: Span
    base: Name
    axes: tuple[Axis, ...]

    @property
    def is_point(self) -> bool:
        return all(axis.form == "point" for axis in self.axes)


@dataclass(frozen=True, slots=True, eq=False)
class Setting:
    """`over ctx.lane` in `sum<over ctx.lane>(x)`."""

    span: Span
    word: str
    value: "Expression"


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    span: Span
    function: Name
    arguments: tuple["Expression", ...]
    settings: tuple[Setting, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Closure:
    """A function given to `reduce` or `generate`, expanded around symbols for its parameters."""

    span: Span
    parameters: tuple[Symbol, ...]
    body: "Block"
    result: "Expression"


@dataclass(frozen=True, slots=True, eq=False)
class Invalid:
    """Stands for something whose error has been reported."""

    span: Span


Expression = Constant | Name | ContextField | Unary | Chain | Subscript | Call | Closure | Invalid


@dataclass(frozen=True, slots=True, eq=False)
class TypeName:
    span: Span
    kind: Literal["scalar", "tensor", "tile"]
    element: str
    dimensions: tuple[Expression, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Declare:
    span: Span
    symbol: Symbol
    type: TypeName | None
    value: Expression | None


@dataclass(frozen=True, slots=True, eq=False)
class Assign:
    """`target = value`, or `target += value`. The other compound forms are written out."""

    span: Span
    target: Name | Subscript
    value: Expression
    adds: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class For:
    span: Span
    variable: Symbol
    bounds: tuple[Expression, ...]
    """The start, the end and perhaps the step."""
    unroll: Expression | None
    body: "Block"
    going: Symbol | None = None
    """The flag that a `break` or `return` in the body clears."""


@dataclass(frozen=True, slots=True, eq=False)
class While:
    span: Span
    condition: Expression
    body: "Block"
    going: Symbol | None = None


@dataclass(frozen=True, slots=True, eq=False)
class If:
    """A whole `else if` chain, until `jumps` leaves each with one arm."""

    span: Span
    arms: tuple[tuple[Expression, "Block"], ...]
    otherwise: "Block"
    is_guard: bool = False
    """It was not written, but skips what follows a jump."""


@dataclass(frozen=True, slots=True, eq=False)
class Jump:
    span: Span
    kind: str


@dataclass(frozen=True, slots=True, eq=False)
class Evaluate:
    span: Span
    value: Expression


Statement = Declare | Assign | For | While | If | Jump | Evaluate
Block = list[Statement]


@dataclass(frozen=True, slots=True, eq=False)
class AttributeArgument:
    """`value`, `key = value` or `key in [choices]`."""

    span: Span
    key: Name | None
    value: Constant | Name | None
    choices: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Attribute:
    span: Span
    name: str
    arguments: tuple[AttributeArgument, ...]


class Contents(NamedTuple):
    """How many operands a body has, and the calls in it."""

    nodes: int
    calls: tuple[Call, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Kernel:
    name: Name
    attributes: tuple[Attribute, ...]
    parameters: tuple[tuple[Symbol, TypeName], ...]
    body: Block
    contents: Contents


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    name: Name
    parameters: tuple[Name, ...]
    body: Expression | Block
    contents: Contents


@dataclass(frozen=True, slots=True, eq=False)
class Program:
    kernels: tuple[Kernel, ...]
    functions: tuple[Function, ...]


def blocks_in(statement: Statement) -> list[Block]:
    match statement:
        case For() | While():
            return [statement.body]
        case If():
            return [*(body for _, body in statement.arms), statement.otherwise]
    return []


def assigned_in(blocks: Iterable[Block]) -> Iterator[Symbol]:
    """The variables that are assigned by name, at any depth."""
    for block in blocks:
        for node in block:
            if isinstance(node, Assign) and isinstance(node.target, Name) and node.target.symbol:
                yield node.target.symbol
            yield from assigned_in(blocks_in(node))
