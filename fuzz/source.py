"""Fuzz the frontend, from the bytes of a file to tile IR."""

import atheris
from campaign import fuzz, sources

with atheris.instrument_imports(include=["phobos"]):
    import phobos.frontend.module  # noqa: F401
    from phobos.frontend import Source, parse


def read(data: bytes) -> None:
    parse(Source.from_bytes(data, "fuzz.ph"))


def seeds() -> list[bytes]:
    return [part for path in sources() for part in path.read_bytes().split(b"// -----")]


fuzz("source", read, seeds)
