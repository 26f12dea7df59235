"""Fuzz the simulator's parser and decoder. Nothing is run."""

import re

import atheris
from campaign import fuzz, saved

with atheris.instrument_imports(include=["phobos"]):
    from phobos.simulator.program import load
    from phobos.simulator.syntax import parse


def read(data: bytes) -> None:
    text = data.decode(errors="replace")
    for entry in parse(text).kernels:
        load(text, entry)


def seeds() -> list[bytes]:
    """Each kernel with one statement of each opcode, since short inputs are tried faster."""
    kernels = []
    for path in saved(".ptx"):
        lines = path.read_bytes().splitlines(keepends=True)
        opcodes = (re.match(rb"\t(?:@\S+ )?([a-z]\S*|\.loc)\s", line) for line in lines)
        first = {}
        for number, (line, opcode) in enumerate(zip(lines, opcodes, strict=True)):
            first.setdefault(opcode[1] if opcode else number, line)
        kernels.append(b"".join(first.values()))
    return kernels


fuzz("ptx", read, seeds)
