"""Comparison and selection."""

from collections.abc import Callable, Mapping

import numpy as np

from phobos.simulator.decoder import Decode, Decoder, Effect
from phobos.simulator.formats import FORMATS
from phobos.simulator.instructions.floating import reader
from phobos.simulator.scalars import PRED, SCALARS, Array, Scalar, join
from phobos.simulator.state import Run, Threads

Test = Callable[[Array, Array], Array]

_ORDERED: Mapping[str, Test] = {
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_ON_INTEGERS: Mapping[str, Test] = {**_ORDERED, "ne": np.not_equal}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_ON_FLOATS: Mapping[str, Test] = {
    **_ORDERED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINERS: Mapping[str, Test] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def _test(decoder: Decoder, scalar: Scalar) -> Test:
    if scalar.kind == "f":
        test, read = _ON_FLOATS[decoder.choice(*_ON_FLOATS)], reader(scalar, decoder.flag("ftz"))
        return lambda a, b: test(read(a), read(b))
    name = decoder.choice(*_ON_INTEGERS, *(_UNSIGNED if scalar.kind != "s" else ()))
    return _ON_INTEGERS[_UNSIGNED.get(name, name)]


def _set_predicate(decoder: Decoder) -> Run:
    """The second result is the complement, or for a packed type the upper half's test."""
    scalar = decoder.type("busf", packed="f" in "".join(decoder.modifiers))
    test, combiner = _test(decoder, scalar), decoder.option(*_COMBINERS)
    if not combiner and "|" not in decoder.operands(3)[0] and scalar.parts == 1:
        return decoder.compute(test, PRED, scalar, scalar)
    results, *texts = decoder.operands(4 if combiner else 3)
    a, b = decoder.source(texts[0], scalar), decoder.source(texts[1], scalar)
    c = decoder.source(texts[2], PRED) if combiner else None
    writers = [decoder.destination(text, PRED) for text in results.split("|", 1)]
    decoder.instruction.effect = Effect.PURE

    def run(threads: Threads) -> None:
        registers = threads.registers
        holds = test(a(registers), b(registers))
        values = [holds[..., 0], holds[..., 1]] if scalar.parts > 1 else [holds, ~holds]
        if c and combiner:
            values = [_COMBINERS[combiner](value, c(registers)) for value in values]
        for write, value in zip(writers, values, strict=False):
            write(registers, value)

    return run


def _set(decoder: Decoder) -> Run:
    result = decoder.type("usf", packed=True)
    scalar = decoder.type("busf", packed="f" in "".join(decoder.modifiers))
    test, combiner = _test(decoder, scalar), decoder.option(*_COMBINERS)
    part = SCALARS[f"u{max(result.bits // scalar.parts, 8)}"].dtype
    one = FORMATS[result.part.name].encode(np.ones(1)) if result.kind == "f" else np.full(1, -1)
    true = one.astype(part)

    def compare(a: Array, b: Array, c: Array | None = None) -> Array:
        holds = test(a, b)
        if combiner and c is not None:
            holds = _COMBINERS[combiner](holds, c[..., None] if scalar.parts > 1 else c)
        return join(holds * true) if scalar.parts > 1 else holds * true

    return decoder.compute(compare, result, scalar, scalar, *([PRED] if combiner else []))


def _select(decoder: Decoder) -> Run:
    scalar = decoder.type("busf")

    def select(a: Array, b: Array, chosen: Array) -> Array:
        if chosen.size == 1:
            return a if chosen.item() else b
        return np.where(chosen, a, b)

    run = decoder.compute(select, scalar, scalar, scalar, PRED)
    if not decoder.texts[3].startswith("!"):
        decoder.instruction.effect = Effect.SELECT
    return run


def _select_by_sign(decoder: Decoder) -> Run:
    scalar, tested = decoder.type("busf"), decoder.type("sf")
    read = reader(tested, decoder.flag("ftz")) if tested.kind == "f" else np.asarray

    def select(a: Array, b: Array, c: Array) -> Array:
        return np.where(read(c) >= 0, a, b)

    return decoder.compute(select, scalar, scalar, scalar, tested)


DECODERS: Mapping[str, Decode] = {
    "setp": _set_predicate,
    "set": _set,
    "selp": _select,
    "slct": _select_by_sign,
}
