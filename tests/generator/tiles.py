"""Tile expressions. `evaluate` is given the shape of the target, which `iota` counts within."""

from dataclasses import dataclass

import numpy as np
from generator.elements import (
    BF16,
    BOOL,
    CONDITIONS,
    F16,
    I32,
    OPERATORS,
    UNARY,
    Element,
    join,
    require,
)
from generator.machine import View
from generator.scalars import Node, commas, infix, prefix


@dataclass(frozen=True)
class Axis(Node):
    start: Node
    length: int
    form: str = "{start} :+ {length}"
    type = None

    def __str__(self):
        end = self.start.value + self.length if "{end}" in self.form else None
        return self.form.format(start=self.start, length=self.length, end=end)


class Memory(Node):
    def evaluate(self, machine, shape):
        view = self.view(machine)
        machine.operands.append(view)
        return machine.load(view)


@dataclass(frozen=True)
class Whole(Memory):
    name: str
    type: Element
    shape: tuple[int, ...] = ()

    def __str__(self):
        return self.name

    def view(self, machine):
        return machine.names[self.name]


@dataclass(frozen=True)
class Slice(Memory):
    name: str
    type: Element
    axes: tuple[Axis, ...]

    @property
    def shape(self):
        return tuple(axis.length for axis in self.axes)

    def __str__(self):
        return f"{self.name}[{commas(self.axes)}]"

    def view(self, machine):
        starts = [machine.uniform(axis.start) for axis in self.axes]
        return machine.names[self.name].slice(starts, self.shape)


@dataclass(frozen=True)
class Flat(Memory):
    name: str
    type: Element
    shape: tuple[int, ...] = ()

    def __str__(self):
        return f"flat({self.name})"

    def view(self, machine):
        return View.whole(machine.names[self.name].buffer, self.shape)


@dataclass(frozen=True)
class Splat(Node):
    """A scalar operand. It is small, so which type the language gives it cannot matter."""

    scalar: Node
    type: Element
    shape = ()

    @property
    def is_infix(self):
        return self.scalar.is_infix

    def __str__(self):
        return str(self.scalar)

    def evaluate(self, machine, shape):
        value = machine.uniform(self.scalar)
        require(abs(value) < 128 and (value >= 0 or not self.type.is_storage), "a large scalar")
        return self.type.stored(value)


@dataclass(frozen=True)
class Iota(Node):
    axis: int
    type, shape = I32, ()

    def __str__(self):
        return f"iota({self.axis})"

    def evaluate(self, machine, shape):
        return np.indices(shape, sparse=True)[self.axis]


@dataclass(frozen=True)
class Combine(Node):
    operator: str
    left: Node
    right: Node

    @property
    def type(self):
        return BOOL if self.operator in CONDITIONS else join(self.left.type, self.right.type)

    @property
    def shape(self):
        return np.broadcast_shapes(self.left.shape, self.right.shape)

    @property
    def is_infix(self):
        return not self.operator.isalpha()

    def __str__(self):
        return infix(self.operator, self.left, self.right)

    def evaluate(self, machine, shape):
        values = [side.evaluate(machine, shape) for side in (self.left, self.right)]
        common = join(self.left.type, self.right.type)
        if common.is_float:
            values = [common.result(side) for side in values]
        if self.operator in CONDITIONS:
            return CONDITIONS[self.operator](*values)
        return common.result(OPERATORS[self.operator](*values))


@dataclass(frozen=True)
class Apply(Node):
    """A unary operator, a maths function, or a conversion if `function` is a type."""

    function: str | Element
    value: Node

    @property
    def type(self):
        return self.function if isinstance(self.function, Element) else self.value.type

    @property
    def shape(self):
        return self.value.shape

    def __str__(self):
        return prefix(self.function, self.value)

    def evaluate(self, machine, shape):
        values = self.value.evaluate(machine, shape)
        if isinstance(self.function, Element):
            return self.type.converted(values)
        return self.type.result(UNARY[self.function](values))


@dataclass(frozen=True)
class Where(Node):
    condition: Node
    first: Node
    second: Node

    @property
    def type(self):
        return join(self.first.type, self.second.type)

    @property
    def shape(self):
        return np.broadcast_shapes(self.condition.shape, self.first.shape, self.second.shape)

    def __str__(self):
        return f"where({self.condition}, {self.first}, {self.second})"

    def evaluate(self, machine, shape):
        parts = (self.condition, self.first, self.second)
        return self.type.result(np.where(*(part.evaluate(machine, shape) for part in parts)))


def computed_first(machine, argument):
    """The value of a call's argument, which may overlap the statement's target."""
    operands, machine.operands = machine.operands, []
    values = np.broadcast_to(argument.evaluate(machine, argument.shape), argument.shape)
    machine.operands = operands
    return values


@dataclass(frozen=True)
class Call(Node):
    """A reduction, a change of shape, or a lookup."""

    function: str
    arguments: tuple[Node, ...]
    type: Element
    shape: tuple[int, ...] = ()

    def __str__(self):
        return f"{self.function}({commas(self.arguments)})"

    def evaluate(self, machine, shape):
        match self.function, *(computed_first(machine, a) for a in self.arguments):
            case "rowsum", t:
                self.type.result(np.abs(t).sum(axis=1))
                return self.type.result(t.sum(axis=1, keepdims=True))
            case "rowmax", t:
                return t.max(axis=1, keepdims=True)
            case "rowargmax", t:
                return t.argmax(axis=1, keepdims=True)
            case "transpose", t:
                return t.T
            case "cumsum", t:
                self.type.result(np.abs(t).sum(axis=0))
                return t.cumsum(axis=0)
            case "tril", t:
                return np.tril(t)
            case "gather", table, indices:
                require((indices >= 0) & (indices < table.size), "out of bounds")
                return table.ravel()[indices]
            case "argsel", first, second, if_first, if_second:
                return np.where(first >= second, if_first, if_second)


@dataclass(frozen=True)
class Dot(Node):
    """Defined only where `@tensorcore` and the order of summation make no difference."""

    a: Node
    b: Node
    transposed: bool
    type: Element

    @property
    def shape(self):
        return self.a.shape[0], self.b.shape[not self.transposed]

    def __str__(self):
        return f"{'dot_t' if self.transposed else 'dot'}({self.a}, {self.b})"

    def evaluate(self, machine, shape):
        a, b = (computed_first(machine, side).astype(np.float64) for side in (self.a, self.b))
        types = (self.a.type, self.b.type)
        if join(*types).is_float:
            narrowest = BF16 if BF16 in types else F16
            a, b = narrowest.result(a), narrowest.result(b)
        b = b.T if self.transposed else b
        # The other half is left for what the product is added to.
        require(np.abs(a) @ np.abs(b) <= (self.type.exact or 2**31) / 2, "an inexact sum")
        return self.type.result((a @ b).astype(np.int64))
