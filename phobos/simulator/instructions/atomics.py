"""`atom` and `red`. Threads that meet on an address take turns, in the order of their numbers."""

from collections.abc import Callable, Mapping

import numpy as np

from phobos.simulator import poison
from phobos.simulator.decoder import Decode, Decoder, Effect
from phobos.simulator.formats import FORMATS
from phobos.simulator.instructions.memory import SCOPES, Pointer, acquire, drop_cache_hints
from phobos.simulator.memory.access import SHARED_WINDOW, WINDOW_BITS, Access
from phobos.simulator.scalars import Array, Scalar, join, split, spread
from phobos.simulator.state import Run, Threads

Update = Callable[..., Array]

_UPDATES: Mapping[str, Update] = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: old + (new - old) * (old == expected),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def _float_sum(scalar: Scalar) -> Update:
    form, part = FORMATS[scalar.part.name], scalar.part.dtype

    def add(old: Array, new: Array) -> Array:
        return join(form.encode(form.decode(split(old, part)) + form.decode(split(new, part))))

    return add


def _take_turns(
    update: Update, keys: Array, memory: Array, operands: list[Array]
) -> tuple[Array, Array]:
    """What each thread finds at its address, and what is left there after all have been."""
    _, leaders, place, counts = np.unique(keys, True, True, True)
    order = place.argsort(kind="stable")
    starts = np.cumsum(counts) - counts
    current, found = memory[leaders], np.empty_like(memory)
    if isinstance(update, np.ufunc) and len(counts) < counts.max():
        for at, mine in enumerate(np.split(order, starts[1:])):
            terms = np.concatenate([current[at : at + 1], operands[0][mine]])
            running = update.accumulate(terms, dtype=terms.dtype)
            found[mine], current[at] = running[:-1], running[-1]
    else:
        places = np.arange(len(counts))
        for turn in range(counts.max()):
            places = places[counts[places] > turn]
            mine = order[starts[places] + turn]
            found[mine] = current[places]
            current[places] = update(current[places], *[each[mine] for each in operands])
    return found, current[place]


def _atomic(decoder: Decoder) -> Run:
    drop_cache_hints(decoder)
    acquires = decoder.option("relaxed", "release", "acquire", "acq_rel") in ("acquire", "acq_rel")
    decoder.option(*SCOPES)
    decoder.flag("noftz")
    scalar = decoder.type("busf", packed=True)
    name = decoder.choice(*(["add"] if scalar.kind == "f" else _UPDATES))
    update, dtype = _UPDATES[name], scalar.dtype
    if scalar.name in ("f32", "f64"):
        dtype = np.dtype(f"f{scalar.bytes}")
    elif scalar.kind == "f":
        update = _float_sum(scalar)
    texts = ["_"] * (decoder.name == "red") + decoder.texts
    decoder.operands((4 if name == "cas" else 3) - (decoder.name == "red"))
    pointer = Pointer.decode(decoder, texts[1], scalar.bytes)
    readers = [decoder.source(text, scalar) for text in texts[2:]]
    write = decoder.destination(texts[0], scalar)
    access = Access(decoder.instruction.index, "atom", scalar.bytes, atomic=True)
    decoder.instruction.effect = Effect.POLLS

    def run(threads: Threads) -> None:
        batch, registers = threads.batch, threads.registers
        mask = spread(threads.mask, batch.shape)
        addresses = spread(pointer.read(registers), batch.shape)
        data, unwritten = pointer.load(batch, access, addresses, mask)
        if unwritten is not None and name != "exch":
            poison.forbid(poison.marks(access.instruction, unwritten), mask)
        # Each block has its own shared memory at the same addresses.
        in_shared = (pointer.space == "shared") | (addresses >> WINDOW_BITS == SHARED_WINDOW)
        keys = addresses + in_shared * (np.arange(len(mask))[:, None] << 24)
        operands = [spread(read(registers), batch.shape)[mask].view(dtype) for read in readers]
        before = data.view(dtype)[..., 0]
        found, after = before.copy(), before.copy()
        found[mask], after[mask] = _take_turns(update, keys[mask], before[mask], operands)
        pointer.store(batch, access, addresses, mask, after[..., None].view(np.uint8))
        batch.stores += after.tobytes() != before.tobytes()
        write(registers, found.view(scalar.dtype))
        if acquires:
            acquire(threads)

    return run


DECODERS: Mapping[str, Decode] = dict.fromkeys(("atom", "red"), _atomic)
