"""Layout formulas are written once, for anything that behaves like an integer.

Given Python or NumPy integers they count bank conflicts; given IR values they emit the address.
"""

from typing import Any, Protocol, Self, TypeVar


class Integer(Protocol):
    def __add__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __floordiv__(self, other: Any, /) -> Self: ...
    def __mod__(self, other: Any, /) -> Self: ...
    def __and__(self, other: Any, /) -> Self: ...
    def __or__(self, other: Any, /) -> Self: ...
    def __xor__(self, other: Any, /) -> Self: ...
    def __lshift__(self, other: Any, /) -> Self: ...
    def __rshift__(self, other: Any, /) -> Self: ...


Int = TypeVar("Int", bound=Integer)


def lowest_bit(value: int) -> int:
    """The largest power of two that divides `value`; 0 for 0."""
    return value & -value


def power_of_two_above(value: int) -> int:
    """The smallest power of two that is at least `value`."""
    return 1 << max(value - 1, 0).bit_length()


def log2(power: int) -> int:
    return power.bit_length() - 1


def cdiv(value: int, divisor: int) -> int:
    return -(-value // divisor)
