"""Text that is not PTX is refused in a few lines. Each long case once took quadratic time."""

import pytest

from phobos import SimulationError
from phobos.simulator import run

LONG = 300_000
DOUBLING = ".func f0() {}\n" + "".join(
    f".func f{n}() {{ call f{n - 1}, (); call f{n - 1}, (); }}\n" for n in range(1, 31)
)
CASES = {
    "an unclosed string": ('"' + '\\"' * LONG, "", "cannot read"),
    "a number for a modifier": ("", f".shared .{'9' * 5000} .b8 a[4];", "not supported"),
    "spaces in a declaration": ("", f".shared .b8 a[1]{' ' * LONG}!;", "not supported"),
    "unclosed braces": ("", f"mov.u32 %r1, {'{,' * LONG};", "not closed"),
    "a long base": ("", f"ld.shared.u32 %r1, [{'a' * LONG}!];", "aaa"),
    "a long float": ("", f"mov.f32 %r1, {'9' * LONG}!;", "999"),
    "calls that double": (DOUBLING, "call f30, ();", "too many"),
    "recursion": (".func f() { call f, (); }", "call f, ();", "recursive"),
}


@pytest.mark.parametrize(("before", "body", "words"), CASES.values(), ids=CASES)
def test_malformed_ptx_is_refused_briefly(before, body, words):
    ptx = f".version 8.0\n{before}\n.entry k() {{\n.reg .b32 %r<2>;\n{body}\n}}"
    with pytest.raises(SimulationError, match=words) as raised:
        run(ptx, "k", 1, 32, [])
    assert raised.value.kind == "unsupported"
    assert len(str(raised.value)) < 1000
