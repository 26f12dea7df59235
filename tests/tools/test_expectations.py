import pytest

from phobos.diagnostics import Diagnostic, Label
from phobos.frontend.source import Source
from phobos_tools.expectations import mismatches

RELATED = Label("f", 1, 1, 1, 2, "declared here")
ERROR = Diagnostic("needs 64 bytes", "f", 3, 1, 3, 2, labels=(RELATED,), help=("shrink it",))


def faults(*lines, raised=(ERROR,)):
    return [fault.message for fault in mismatches(Source("\n".join(lines), "f"), raised)]


@pytest.mark.parametrize(
    "lines",
    [
        ["", "", "x // expected-error {{64 bytes}}"],
        ["// expected-error @+2 {{needs}}", "", "x"],
        ["", "", "x", "// expected-error@-1 {{needs}}"],
        ["// expected-error @below {{needs}}", "// expected-note @below {{shrink}}", "x"],
        ["y // expected-note {{declared}}", "", "x", "// expected-error @above {{needs}}"],
        ["", "// expected-error-re @+1 {{needs {{[0-9]{2}}} bytes}}", "x"],
    ],
)
def test_met_expectations_pass(lines):
    assert faults(*lines) == []


@pytest.mark.parametrize(
    "line",
    [
        "// expected-error @+1 {{needs}}",
        "// expected-error @+2 {{needs 32}}",
        "// expected-error @+2 {{needs .. bytes}}",
        "// expected-warning @+2 {{needs}}",
    ],
)
def test_a_wrong_line_text_or_severity_fails_twice(line):
    unexpected, unmet = faults(line, "", "x")
    assert unexpected == "unexpected error: needs 64 bytes"
    assert unmet.endswith("was not produced")


def test_one_error_meets_one_expectation():
    assert len(faults("// expected-error @+2 {{needs}}", "// expected-error @+1 {{64}}", "x")) == 1


def test_a_misspelt_expectation_is_not_ignored():
    assert "cannot read" in faults("// expected-error +1 {{needs}}", raised=())[0]
