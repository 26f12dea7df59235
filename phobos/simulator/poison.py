"""Follows uninitialised shared memory through registers.

Compilers load speculatively and discard the result, so the load itself is no fault. The value is
marked instead, and the fault comes if it is stored, decides a branch or an address, or goes to
another thread. A mark packs the load, the thread and the address; 0 is a clean value.
"""

from functools import reduce

import numpy as np

from phobos.simulator.decoder import Effect, Instruction
from phobos.simulator.faults import Event, FaultError, first
from phobos.simulator.scalars import Array
from phobos.simulator.state import Threads

CLEAN = np.zeros((1, 1), np.int64)
_THREAD_SHIFT, _INSTRUCTION_SHIFT = 24, 40


def marks(instruction: int, offsets: Array) -> Array:
    """From (rows, threads, bytes) offsets of unwritten bytes, with -1 for written ones."""
    offset = np.where(offsets < 0, 1 << _THREAD_SHIFT, offsets).min(axis=2)
    origin = ((instruction + 1) << _INSTRUCTION_SHIFT) + (
        np.arange(offsets.shape[1]) << _THREAD_SHIFT
    )
    return np.where(offset >> _THREAD_SHIFT, 0, origin + offset)


def forbid(mark: Array, mask: Array) -> None:
    used = mark * mask
    if not used.any():
        return
    block, thread = first(used != 0)
    instruction, rest = divmod(int(used[block, thread]), 1 << _INSTRUCTION_SHIFT)
    reader, address = divmod(rest, 1 << _THREAD_SHIFT)
    events = [Event(reader, "read it", instruction - 1), Event(thread, "uses the value")]
    raise FaultError("uninitialized", "{place} was never written", block, events, address)


def run_tracked(instruction: Instruction, threads: Threads) -> None:
    """Run an instruction for a group in which some register is marked."""
    poison, registers = threads.poison, threads.registers
    guard = instruction.guard(registers) if instruction.guard else None
    inputs = [poison[slot] for slot in instruction.reads if slot in poison]
    mark = reduce(np.maximum, inputs) if inputs else CLEAN
    if inputs and instruction.effect is Effect.SELECT:
        a, b, predicate = (poison.get(slot, CLEAN) for slot in instruction.reads)
        mark = np.maximum(np.where(registers[instruction.reads[2]], a, b), predicate)
    if guard is not None:
        mark = np.maximum(mark * guard, poison.get(instruction.guard_slot or 0, CLEAN))
    if mark is not CLEAN and instruction.effect not in (Effect.PURE, Effect.SELECT):
        forbid(mark, threads.mask)
        mark = CLEAN
    before = {slot: poison.pop(slot, CLEAN) for slot in instruction.writes}
    instruction.run(threads)
    for slot, old in before.items():
        new = poison.pop(slot, mark)
        if guard is not None:
            new = np.maximum(new, old * ~guard)
        if new is not CLEAN and (new * threads.mask).any():
            poison[slot] = new
    for slot in instruction.last_uses:
        poison.pop(slot, None)
