"""The language manual's examples compile, and it leaves out no built-in."""

import re
from pathlib import Path

import pytest

import phobos
from phobos.frontend.emit.calls import BUILTINS

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = [
    example
    for page in ("language.md", "stdlib.md")
    for example in re.findall(r"```phobos\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
]


def kernel_name(example):
    return re.search(r"kernel (\w+)", example)[1]


@pytest.mark.parametrize("example", EXAMPLES, ids=kernel_name)
def test_an_example_compiles(example):
    assert f".entry {kernel_name(example)}(" in phobos.compile(example).ptx


def test_every_built_in_is_documented():
    words = set(re.findall(r"\w+", (DOCS / "language.md").read_text("utf-8")))
    supported = {name for name in BUILTINS if not re.search(r"^_|q(dot|mma|gemm)", name)}
    assert supported <= words
