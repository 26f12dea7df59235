"""Every barrier and wait that the compiler emits is needed, and the simulator knows it."""

import re
from collections import Counter

import pytest
from small_cases import CASES

import phobos
from phobos.runtime.module import Module

SYNCHRONISATION = re.compile(r"^\s*(bar\.sync|cp\.async\.wait_group)\b.*$", re.MULTILINE)
PIPELINED = [name for name in CASES if name != "threads"]

EXCEPTIONS = {}
"""The reason for each removal that no launch can report, by (kernel, opcode, which one of them)."""


def without(module, instruction):
    ptx = module.ptx[: instruction.start()] + module.ptx[instruction.end() :]
    (kernel,) = Module(ptx, module.manifest).kernels.values()
    return kernel


def is_reported(case, kernel):
    try:
        case.run(kernel)
    except phobos.SimulationError as error:
        assert error.kind in ("race", "uninitialized"), error
        return True
    return False


@pytest.mark.parametrize("name", PIPELINED)
def test_removing_any_barrier_or_wait_is_reported(name):
    case = CASES[name]
    module = phobos.compile(case.source, constants=case.constants)
    (kernel,) = module.kernels.values()
    case.run(kernel)
    assert max(tile.stages for tile in kernel.tiles.values()) > 1

    found = list(SYNCHRONISATION.finditer(module.ptx))
    assert found
    seen = Counter()
    unreported = set()
    for instruction in found:
        seen[opcode := instruction[1]] += 1
        if not is_reported(case, without(module, instruction)):
            unreported.add((name, opcode, seen[opcode]))
    assert unreported <= set(EXCEPTIONS)
