"""Follows uninitialised shared memory through registers.

Compilers load speculatively and discard the result, so the load itself is no fault. The value is
marked instead, and the fault comes if it is stored, decides a branch or an address, or goes to
another thread. They also widen loads, so a mark says which bytes of its register are meant.

From high bits to low, a mark packs the load, the thread, the address and those bytes; 0 is clean.
"""

from functools import reduce

import numpy as np

from phobos.simulator.decoder import Effect, Instruction, Mixing
from phobos.simulator.faults import Event, FaultError, first
from phobos.simulator.scalars import Array
from phobos.simulator.state import Threads

CLEAN = np.zeros((1, 1), np.int64)
_ADDRESS_SHIFT, _THREAD_SHIFT, _INSTRUCTION_SHIFT = 8, 32, 42
_ALL_BYTES = 0xFF
_BITS_OF_BYTES = np.array(
    [sum(0xFF << 8 * n for n in range(8) if bytes >> n & 1) for bytes in range(256)], np.uint64
)


def marks(instruction: int, offsets: Array) -> Array:
    """From (rows, threads, bytes) offsets of unwritten bytes, with -1 for written ones."""
    unwritten = offsets >= 0
    offset = np.where(unwritten, offsets, offsets.max()).min(axis=2) << _ADDRESS_SHIFT
    thread = np.arange(offsets.shape[1]) << _THREAD_SHIFT
    # A wider register extends the last byte.
    extended = unwritten[..., np.minimum(np.arange(8), offsets.shape[2] - 1)]
    return _for_bytes((instruction << _INSTRUCTION_SHIFT) + thread + offset, _packed(extended))


def forbid(mark: Array, mask: Array) -> None:
    used = mark * mask
    if not used.any():
        return
    block, thread = first(used != 0)
    instruction, rest = divmod(int(used[block, thread]), 1 << _INSTRUCTION_SHIFT)
    reader, rest = divmod(rest, 1 << _THREAD_SHIFT)
    events = [Event(reader, "read it", instruction), Event(thread, "uses the value")]
    address = rest >> _ADDRESS_SHIFT
    raise FaultError("uninitialized", "{place} was never written", block, events, address)


def run_tracked(instruction: Instruction, threads: Threads) -> None:
    """Run an instruction for a group in which some register is marked."""
    poison, registers, sizes = threads.poison, threads.registers, instruction.read_bytes
    guard = instruction.guard(registers) if instruction.guard else None
    inputs = {
        slot: _for_bytes(poison[slot], poison[slot] & (1 << sizes.get(slot, 8)) - 1)
        for slot in instruction.reads
        if slot in poison
    }
    mark = reduce(np.maximum, inputs.values()) if inputs else CLEAN
    deciding = poison.get(instruction.guard_slot or 0, CLEAN) if instruction.guard else CLEAN
    if instruction.effect not in (Effect.PURE, Effect.SELECT):
        forbid(np.maximum(mark if guard is None else mark * guard, deciding), threads.mask)
        inputs, deciding = {}, CLEAN
    results = _results(instruction, threads, inputs, mark) if inputs else {}
    before = {slot: poison.pop(slot, CLEAN) for slot in instruction.writes}
    instruction.run(threads)
    for slot, old in before.items():
        new = poison.pop(slot, results.get(slot, CLEAN))
        if guard is not None:
            new = np.maximum(np.where(guard, new, old), deciding)
        if new is not CLEAN and (new * threads.mask).any():
            poison[slot] = new
    for slot in instruction.last_uses:
        poison.pop(slot, None)


def _results(
    instruction: Instruction, threads: Threads, inputs: dict[int, Array], mark: Array
) -> dict[int, Array]:
    """The marks that a pure instruction gives its results."""
    if instruction.effect is Effect.SELECT:
        a, b, predicate = (inputs.get(slot, CLEAN) for slot in instruction.reads)
        chosen = np.where(threads.registers[instruction.reads[2]], a, b)
        mark = np.where(predicate, predicate | _ALL_BYTES, chosen)
    elif instruction.mixing is Mixing.BITS:
        low, high = (_with_marked_bits(instruction, threads, inputs, bit) for bit in (False, True))
        return {slot: _for_bytes(mark, _differing_bytes(low[slot], high[slot])) for slot in low}
    elif instruction.mixing is Mixing.HALVES:
        bytes = reduce(np.bitwise_or, inputs.values())
        mark = _for_bytes(mark, ((bytes | bytes >> 1) & 0b0101) * 0b11)
    else:
        mark = np.where(mark, mark | _ALL_BYTES, 0)
    return dict.fromkeys(instruction.writes, mark)


def _with_marked_bits(
    instruction: Instruction, threads: Threads, inputs: dict[int, Array], bit: bool
) -> dict[int, Array]:
    """What the results would be if every marked bit were `bit`."""
    trial = Threads(threads.batch, threads.mask, threads.registers.copy(), {})
    for slot, mark in inputs.items():
        value = trial.registers[slot]
        bits = _BITS_OF_BYTES[mark & _ALL_BYTES].astype(value.dtype)
        trial.registers[slot] = value | bits if bit else value & ~bits
    instruction.run(trial)
    return {slot: trial.registers[slot] for slot in instruction.writes}


def _differing_bytes(a: Array, b: Array) -> Array:
    return _packed((a ^ b).astype(np.uint64)[..., None] & _BITS_OF_BYTES[1 << np.arange(8)] != 0)


def _packed(flags: Array) -> Array:
    return np.packbits(flags, axis=-1, bitorder="little")[..., 0].astype(np.int64)


def _for_bytes(mark: Array, bytes: Array) -> Array:
    return np.where(bytes, mark & ~_ALL_BYTES | bytes, 0)
