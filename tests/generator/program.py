"""A whole kernel: its source under given settings, its inputs, and its result in NumPy."""

import re
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np
from generator.elements import Element
from generator.machine import Buffer, Machine, View
from generator.scalars import Name, Number, binary, commas
from generator.statements import braces, run_block


class Dimension(NamedTuple):
    """A run-time integer: the extent of tensors, or an `i32` parameter if no tensor has it."""

    name: str
    value: int
    aligned: int = 1

    def __str__(self):
        return self.name


@dataclass(frozen=True)
class Tensor:
    name: str
    type: Element
    extents: tuple[int | Dimension, ...]
    seed: int
    limit: int = 3
    is_written: bool = False

    @property
    def shape(self):
        return tuple(getattr(extent, "value", extent) for extent in self.extents)

    @cached_property
    def values(self):
        """Never zero, so that a missed or doubled term always shows."""
        rng = np.random.default_rng(self.seed)
        values = rng.integers(1, self.limit + 1, self.shape)
        if not self.type.is_storage:
            values *= rng.integers(0, 2, self.shape) * 2 - 1
        values = self.type.converted(values)
        values.flags.writeable = False
        return values

    def view(self):
        values = self.values.copy() if self.is_written else self.values
        divisors = tuple(getattr(extent, "aligned", extent) for extent in self.extents)
        return View.whole(Buffer(self.type, values, is_tensor=True), self.shape, divisors)


@dataclass
class Program:
    grid: tuple[int, int, int]
    warps: int | None = None
    """None if the result does not depend on it."""
    tensors: list[Tensor] = field(default_factory=list)
    dimensions: list[Dimension] = field(default_factory=list)
    body: list = field(default_factory=list)
    largest: int = 1
    """The elements of its largest tile."""
    traits: set[str] = field(default_factory=set)
    """Which assertions it is likely to pass: `pipeline`, `swizzle`."""

    @property
    def blocks(self):
        return prod(self.grid)

    @property
    def block_number(self):
        terms = [
            binary("*", Name(f"ctx.block.{axis}"), prod(self.grid[:n]))
            for n, axis in enumerate("xyz")
            if self.grid[n] > 1
        ]
        return reduce(partial(binary, "+"), terms, Number(0))

    def result(self, index_bits=32):
        """The tensors afterwards, by name. Raises `Undefined` if the language leaves them open."""
        views = {tensor.name: tensor.view() for tensor in self.tensors}
        threads = 32 * self.warps if self.warps else 1
        thread = np.arange(threads)
        names = views | {dimension.name: dimension.value for dimension in self.dimensions}
        names |= {"ctx.thread": thread, "ctx.warp": thread // 32, "ctx.lane": thread % 32}
        names |= {"ctx.threads": threads, "ctx.warps": threads // 32}
        names |= {f"ctx.blocks.{axis}": n for axis, n in zip("xyz", self.grid, strict=True)}
        for block in range(self.blocks):
            position = zip("xyz", np.unravel_index(block, self.grid), strict=True)
            ids = {f"ctx.block.{axis}": at for axis, at in position}
            with np.errstate(over="ignore"):
                run_block(Machine(names | ids, threads, index_bits, block), self.body)
        return {name: view.buffer.values.reshape(view.places.shape) for name, view in views.items()}

    def parameters(self):
        """The tensors and the integers that the body uses."""
        words = set(re.findall(r"\w+", braces(self.body)))
        tensors = [tensor for tensor in self.tensors if tensor.name in words]
        extents = {extent for tensor in tensors for extent in tensor.extents}
        return tensors, [d for d in self.dimensions if d.name in words and d not in extents]

    def arguments(self):
        tensors, integers = self.parameters()
        return [t.values.astype(t.type.dtype) for t in tensors] + [d.value for d in integers]

    def source(self, attributes):
        tensors, integers = self.parameters()
        extents = {extent for tensor in tensors for extent in tensor.extents}
        dimensions = [dimension for dimension in self.dimensions if dimension in extents]
        if promises := [f"{d} = {d.aligned}" for d in dimensions if d.aligned > 1]:
            attributes += f" @aligned({commas(promises)})"
        values = commas(f"{d} = {d.value}" for d in dimensions + integers)
        parameters = [f"{t.name}: tensor<{t.type}>[{commas(t.extents)}]" for t in tensors]
        parameters += [f"{integer}: i32" for integer in integers]
        return (
            f"// grid {self.grid}; {values}\n{attributes}\n"
            f"kernel generated({commas(parameters)}) {braces(self.body)}\n"
        )
