"""`--verify-diagnostics`, as in MLIR: comments say which diagnostics a file must raise.

    // expected-error @+1 {{part of the message}}
    // expected-error-re @below {{needs {{[0-9]+}} bytes}}
    // expected-note {{a label on this line, or a note or help of an error on it}}

Every expectation must be met, and every error and warning expected. Notes need not be.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from phobos.diagnostics import Diagnostic
from phobos.frontend.source import Source

_START = re.compile(r"//.*\bexpected-(error|warning|note|remark)\b")
_DESIGNATOR = re.compile(
    r"expected-(error|warning|note|remark)(-re)? *"
    r"(?:@([+-][0-9]{1,9}|above|below|unknown))? *\{\{(.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int
    """Where the diagnostic must point; 0 for one with no location."""
    written_at: tuple[int, int]

    def is_met_by(self, severity: str, line: int, text: str) -> bool:
        return (severity, line) == (self.severity, self.line) and bool(self.pattern.search(text))


def mismatches(source: Source, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """An error for each way in which `diagnostics` differ from what the source expects."""
    faults: list[Diagnostic] = []
    expected = list(_expectations(source, faults))
    met: set[_Expectation] = set()
    for diagnostic in diagnostics:
        for severity, file, line, text in _remarks(diagnostic):
            here = expected if file == source.filename or not line else []
            fitting = [e for e in here if e.is_met_by(severity, line, text)]
            met.update([e for e in fitting if e not in met][:1])
            if not fitting and severity != "note":
                faults.append(
                    _fault(f"unexpected {severity}: {text}", file, line, diagnostic.column)
                )
    for e in expected:
        if e not in met:
            message = f'expected {e.severity} "{e.text}" was not produced'
            faults.append(_fault(message, source.filename, *e.written_at))
    return faults


def _remarks(diagnostic: Diagnostic) -> Iterator[tuple[str, str, int, str]]:
    yield diagnostic.severity, diagnostic.file, diagnostic.line, diagnostic.message
    for label in diagnostic.labels:
        yield "note", label.file, label.line, label.text
    for text in (*diagnostic.notes, *diagnostic.help):
        yield "note", diagnostic.file, diagnostic.line, text


def _expectations(source: Source, faults: list[Diagnostic]) -> Iterator[_Expectation]:
    lines = source.text.split("\n")
    matches = [_DESIGNATOR.search(line) for line in lines]
    plain = [number for number, match in enumerate(matches, 1) if match is None]
    for number, (line, match) in enumerate(zip(lines, matches, strict=True), 1):
        if match is None:
            if "{{" in line and "CHECK" not in line and (start := _START.search(line)):
                message = "cannot read this; write `expected-error @+1 {{text}}`"
                faults.append(_fault(message, source.filename, number, start.start() + 1))
            continue
        severity, is_regex, offset, text = match.groups()
        try:
            pattern = _pattern(text, bool(is_regex))
        except re.error as error:
            faults.append(_fault(f"invalid regex: {error}", source.filename, number, 1))
            continue
        target = _target(number, offset, plain)
        yield _Expectation(severity, text, pattern, target, (number, match.start() + 1))


def _target(number: int, offset: str | None, plain: Sequence[int]) -> int:
    """`above` and `below` skip over other expectations."""
    match offset:
        case "above":
            return max((line for line in plain if line < number), default=-1)
        case "below":
            return min((line for line in plain if line > number), default=-1)
        case "unknown":
            return 0
    return number + int(offset or 0)


def _pattern(text: str, is_regex: bool) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text) if is_regex else [text]
    return re.compile("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts)))


def _fault(message: str, file: str, line: int, column: int) -> Diagnostic:
    return Diagnostic(message, file, line, column, line, column + 1)
