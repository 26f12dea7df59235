"""Statements. Each prints as lines of source, and runs on a `Machine`."""

from dataclasses import dataclass
from textwrap import indent

import numpy as np
from generator.elements import require
from generator.machine import Buffer, View
from generator.scalars import Binary, Name, Node, Point, Run, commas
from generator.tiles import Combine, Dot, Memory, Whole


def braces(body):
    return "{\n" + "".join(indent(f"{statement}\n", "  ") for statement in body) + "}"


def run_block(machine, body):
    for statement in body:
        if not machine.active.any():
            return
        statement.run(machine)


def _run_trip(machine, body):
    """One trip of a loop. The threads that go on to the next stay active."""
    outer, machine.jumped = machine.jumped, {}
    run_block(machine, body)
    machine.active = machine.active | machine.jumped.get("continue", False)
    outer["return"] = outer.get("return", False) | machine.jumped.get("return", False)
    machine.jumped = outer


def _leave_loop(machine, entered):
    machine.active = entered & np.logical_not(machine.jumped.get("return", False))


@dataclass(frozen=True)
class SetScalar(Node):
    keyword: str
    """`let ` or `var `, or empty for an assignment."""
    target: Name
    value: Node
    operator: str = ""

    def __str__(self):
        return f"{self.keyword}{self.target} {self.operator}= {self.value}"

    def run(self, machine):
        value = Binary(self.operator, self.target, self.value) if self.operator else self.value
        values = value.evaluate(machine)
        if not self.keyword:
            values = np.where(machine.active, values, self.target.evaluate(machine))
        machine.names[self.target.name] = values


@dataclass(frozen=True)
class Declare(Node):
    keyword: str
    tile: Whole
    value: Node | None
    is_typed: bool = False

    def __str__(self):
        type = f": tile<{self.tile.type}>[{commas(self.tile.shape)}]" if self.is_typed else ""
        return f"{self.keyword} {self.tile}{type}" + (f" = {self.value}" if self.value else "")

    def run(self, machine):
        tile = self.tile
        if self.keyword == "let" and isinstance(self.value, Memory) and not self.is_typed:
            machine.names[tile.name] = self.value.view(machine)
            return
        zeros = np.zeros(tile.shape, np.float64 if tile.type.is_float else np.int64)
        view = View.whole(Buffer(tile.type, zeros), tile.shape)
        if self.value:
            machine.store(view, tile.type.stored(self.value.evaluate(machine, tile.shape)))
        machine.names[tile.name] = view


@dataclass(frozen=True)
class Assign(Node):
    target: Memory
    value: Node
    operator: str = ""

    def __str__(self):
        return f"{self.target} {self.operator}= {self.value}"

    def run(self, machine):
        target, machine.operands = self.target, []
        view = target.view(machine)
        if self.operator and isinstance(self.value, Dot) and target.type.is_float:
            target.type.result(2 * machine.load(view))
        value = Combine(self.operator, target, self.value) if self.operator else self.value
        values = value.evaluate(machine, target.shape)
        for operand in machine.operands:
            if operand.buffer is view.buffer and not np.array_equal(operand.places, view.places):
                require(
                    ~np.isin(operand.places, view.places[view.places >= 0]), "a shifted overlap"
                )
        machine.store(view, target.type.stored(values))


@dataclass(frozen=True)
class SetPoint(Node):
    target: Point
    value: Node
    operator: str = ""
    is_uniform: bool = False
    """Every thread stores one value to one place, as a tile statement would."""

    def __str__(self):
        return f"{self.target} {self.operator}= {self.value}"

    def run(self, machine):
        target = self.target
        value = Binary(self.operator, target, self.value) if self.operator else self.value
        values = target.element.stored(machine.running(value.evaluate(machine)))
        if not self.is_uniform:
            machine.write(*target.at(machine), values)
            return
        starts = [machine.uniform(index) for index in target.indices]
        view = machine.names[target.base].slice(starts, [1] * len(starts))
        require(view.places >= 0, "a point access is never masked")
        machine.store(view, values.flat[0])


@dataclass(frozen=True)
class StoreRun(Node):
    target: Run
    values: tuple[Node, ...]

    def __str__(self):
        return f"store({self.target}, {commas(self.values)})"

    def run(self, machine):
        values = [machine.running(value.evaluate(machine)) for value in self.values]
        if len(values) < self.target.length:
            values = [word >> shift for word in values for shift in range(0, 32, 8)]
        stored = [self.target.first.element.stored(value) for value in values]
        machine.write(
            *self.target.at(machine), np.stack(np.broadcast_arrays(*stored, machine.thread)[:-1])
        )


@dataclass(frozen=True)
class Atomic(Node):
    """`atomic_add` or `atomic_cas`, once for the block. Its old value is kept as a float."""

    result: Name
    target: Point
    values: tuple[Node, ...]

    def __str__(self):
        function = "atomic_add" if len(self.values) == 1 else "atomic_cas"
        arguments = commas((self.target.base, *self.target.indices, *self.values))
        return f"let {self.result} = f32({function}({arguments}))"

    def run(self, machine):
        view = machine.names[self.target.base].slice(
            [*map(machine.uniform, self.target.indices)], [1]
        )
        (old,), (*expected, value) = machine.load(view), map(machine.uniform, self.values)
        new = (value if [old] == expected else old) if expected else old + value
        machine.store(view, self.target.element.stored(new))
        machine.names[self.result.name] = self.result.type.result(old)


@dataclass(frozen=True)
class Barrier(Node):
    def __str__(self):
        return "barrier()"

    def run(self, machine):
        machine.barrier()


@dataclass(frozen=True)
class Jump(Node):
    keyword: str

    def __str__(self):
        return f"{self.keyword};"

    def run(self, machine):
        machine.jumped[self.keyword] = machine.jumped.get(self.keyword, False) | machine.active
        machine.active = np.zeros_like(machine.active)


@dataclass(frozen=True)
class If(Node):
    condition: Node
    body: list
    otherwise: list

    def __str__(self):
        otherwise = f" else {braces(self.otherwise)}" if self.otherwise else ""
        return f"if {self.condition} {braces(self.body)}{otherwise}"

    def run(self, machine):
        entered, holds = machine.active, self.condition.evaluate(machine)
        machine.active = entered & holds
        run_block(machine, self.body)
        survivors, machine.active = machine.active, entered & ~holds
        run_block(machine, self.otherwise)
        machine.active = machine.active | survivors


@dataclass(frozen=True)
class For(Node):
    name: str
    bounds: tuple[Node, Node, Node]
    body: list
    unroll: int = 1

    def __str__(self):
        unroll = f"<unroll {self.unroll}>" if self.unroll > 1 else ""
        return f"for{unroll} {self.name} in range({commas(self.bounds)}) {braces(self.body)}"

    def run(self, machine):
        entered = machine.active
        counter, end, step = (bound.evaluate(machine) for bound in self.bounds)
        for _ in _at_most_64_trips():
            machine.active = machine.active & (counter < end)
            if not machine.active.any():
                break
            machine.names[self.name] = counter
            _run_trip(machine, self.body)
            counter = counter + step
        _leave_loop(machine, entered)


@dataclass(frozen=True)
class While(Node):
    condition: Node
    body: list

    def __str__(self):
        return f"while {self.condition} {braces(self.body)}"

    def run(self, machine):
        entered = machine.active
        for _ in _at_most_64_trips():
            if machine.active.any():
                machine.active = machine.active & self.condition.evaluate(machine)
            if not machine.active.any():
                break
            _run_trip(machine, self.body)
        _leave_loop(machine, entered)


def _at_most_64_trips():
    yield from range(65)
    require(False, "a loop runs too long")
