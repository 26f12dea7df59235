"""The language's scalar types, and the values on which each of them is exact."""

from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np


class Undefined(Exception):
    """The language gives this program no single result, so it cannot serve as a test."""


def require(condition, otherwise):
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise Undefined(otherwise)


@dataclass(frozen=True, repr=False, eq=False)
class Element:
    """Values are held as float64 or int64, whatever their type."""

    name: str
    dtype: type
    exact: int = 0
    """For a float, the magnitude up to which we count on it to hold every integer."""

    def __repr__(self):
        return self.name

    @property
    def is_float(self):
        return self.exact > 0

    @property
    def is_storage(self):
        return self.name[0] == "u"

    @cached_property
    def bytes(self):
        return np.dtype(self.dtype).itemsize

    def result(self, values):
        """Integers wrap. Floats must not round, because a fused multiply-add would not."""
        if self.is_float:
            require(np.abs(values) <= self.exact, f"inexact in {self}")
            return np.asarray(values, np.float64)
        return np.asarray(values).astype(self.dtype).astype(np.int64)

    def converted(self, values):
        values = np.asarray(values)
        if self.is_float:
            require(np.abs(values) <= (60_000 if self is F16 else F32.exact), "too large")
            return values.astype(np.float32).astype(self.dtype).astype(np.float64)
        if values.dtype.kind == "f":
            limits = np.iinfo(self.dtype)
            require((values >= limits.min) & (values <= limits.max), f"out of range for {self}")
        return self.result(values.astype(np.int64))

    def stored(self, values):
        """An implicit conversion, which may wrap but not round."""
        return self.result(values) if self.is_float else self.converted(values)


F16 = Element("f16", np.float16, 2**11)
BF16 = Element("bf16", ml_dtypes.bfloat16, 2**8)
F32 = Element("f32", np.float32, 2**24)
F64 = Element("f64", np.float64, 2**24)  # maths on it is done in f32
I8, I32, I64 = Element("i8", np.int8), Element("i32", np.int32), Element("i64", np.int64)
U8, U16, U32 = Element("u8", np.uint8), Element("u16", np.uint16), Element("u32", np.uint32)
INDEX, BOOL = Element("index", np.int64), Element("bool", np.bool_)

FLOATS, INTEGERS, STORAGE = (F16, BF16, F32, F64), (I8, I32, I64), (U8, U16, U32)


def join(a, b):
    if a is b:
        return a
    if {a, b} == {F16, BF16}:
        return F32
    return max(a, b, key=lambda element: (element.is_float, element.bytes))


def _quotient(a, b):
    require(b != 0, "division by zero")
    return a / b if np.result_type(a, b).kind == "f" else (a - np.fmod(a, b)) // b


OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": _quotient,
    "%": np.fmod,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "min": np.minimum,
    "max": np.maximum,
    "tmax": np.maximum,
}
CONDITIONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&&": np.logical_and,
    "||": np.logical_or,
}
COMPARISONS = tuple(CONDITIONS)[:6]
UNARY = {
    "-": np.negative,
    "~": np.invert,
    "!": np.logical_not,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
}
