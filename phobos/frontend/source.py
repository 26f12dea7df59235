"""Source text, read the way people save it: any common encoding and any line ending."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path

from phobos.diagnostics import Diagnostic
from phobos.errors import CompileError, PhobosError
from phobos.frontend import limits
from phobos.frontend.render import compile_error

UNNAMED = "<source>"

# The UTF-32 marks begin with the UTF-16 ones, so they come first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True)
class Source:
    """A program's text, with `\\n` line ends and no byte order mark, and its name in messages."""

    text: str
    filename: str = UNNAMED

    @staticmethod
    def of(source: "str | Path | Source", filename: str | None = None) -> "Source":
        """Whatever `parse` and `compile` take: text, a path or a `Source`."""
        if isinstance(source, str):
            return Source.from_text(source, filename)
        if isinstance(source, os.PathLike):
            source = Source.from_path(source)
        if not isinstance(source, Source):
            raise PhobosError(f"expected source text or a Path, not {type(source).__name__}")
        return Source.from_text(source.text, filename or source.filename)

    @staticmethod
    def from_text(text: str, filename: str | None = None) -> "Source":
        # A path that is not valid Unicode holds surrogates, which could be printed nowhere.
        name = str(filename or UNNAMED).encode(errors="replace").decode()
        _check_size(len(text), name)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return Source(text.encode(errors="replace").decode(), name)

    @staticmethod
    def from_bytes(data: bytes, filename: str | None = None) -> "Source":
        _check_size(len(data), filename or UNNAMED)
        encoding = _encoding_of(data)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            text = _decode_legacy(data, encoding, error.start, filename or UNNAMED)
        return Source.from_text(text, filename)

    @staticmethod
    def from_path(path: "str | os.PathLike[str]") -> "Source":
        try:
            with open(path, "rb") as file:
                data = file.read(limits.SOURCE_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise PhobosError(f"cannot read `{os.fspath(path)}`: {cause}") from None
        return Source.from_bytes(data, os.fspath(path))


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # A program begins with ASCII, so UTF-16 with no mark shows in its zero bytes.
    if len(data) >= 2 and len(data) % 2 == 0 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-le" if data[1] == 0 else "utf-16-be"
    return "utf-8"


def _decode_legacy(data: bytes, encoding: str, bad_offset: int, filename: str) -> str:
    """Text that is not UTF-8 is taken for Windows-1252, unless it is plainly not text."""
    if encoding == "utf-8" and b"\0" not in data:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    before = data[:bad_offset].decode(encoding, errors="replace")
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    message = f"this file is not text: byte {bad_offset} is not valid {encoding.upper()}"
    raise _refusal(message, "save the source as UTF-8", filename, line, column)


def _check_size(size: int, filename: str) -> None:
    if size > limits.SOURCE_BYTES:
        message = f"the source is larger than the limit of {limits.SOURCE_BYTES:,} bytes"
        raise _refusal(message, "put its kernels in several files", filename, 1, 1)


def _refusal(message: str, remedy: str, filename: str, line: int, column: int) -> CompileError:
    diagnostic = Diagnostic(message, filename, line, column, line, column + 1, help=(remedy,))
    return compile_error([diagnostic], {})
