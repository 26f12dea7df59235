"""The standard library: Phobos functions in `stdlib/`, in scope in every file."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from phobos.frontend.parser import parse_program
from phobos.frontend.problems import Report
from phobos.frontend.spans import File
from phobos.frontend.syntax import Function


@cache
def library_functions() -> Mapping[str, Function]:
    """Parsed when a program first calls something that is neither its own nor a built-in."""
    report = Report()
    functions = {}
    for path in files("phobos.frontend").joinpath("stdlib").iterdir():
        if path.name.endswith(".ph"):
            file = File(f"stdlib/{path.name}", path.read_text(encoding="utf-8"), is_library=True)
            for function in parse_program(file, report).functions:
                functions[function.name.text] = function
    assert not report, report.diagnostics()
    return functions
