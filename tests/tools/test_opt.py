"""How `phobos-opt` and its subclasses end. What they print is tested in lit_tests/tools."""

import subprocess
import sys
from pathlib import Path

import pytest
from small_kernels import SCALE

from phobos_tools import opt
from phobos_tools.opt_main import PhobosOpt


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.ph").write_text(SCALE)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("absent.ph", 1, "cannot read `absent.ph`"),
        ("scale.ph -p tile-pipeline{stages=2},tile-swizle", 2, "did you mean `tile-swizzle`?"),
        ("scale.ph -o scale.ph", 2, "would overwrite the input"),
    ],
)
def test_run_ends_with_a_message_and_a_status(line, status, message, capfd):
    with pytest.raises(SystemExit) as exit:
        PhobosOpt(line.split()).run()
    assert exit.value.code == status
    assert message in capfd.readouterr().err
    assert Path("scale.ph").read_text() == SCALE


def test_ir_may_be_rewritten_in_place():
    assert opt.main(["scale.ph", "-o", "scale.mlir"]) == 0
    assert opt.main(["scale.mlir", "-p", "tile-promote", "-o", "scale.mlir"]) == 0
    assert "tile-promote" in Path("scale.mlir").read_text()


INTERRUPTED_IMPORT = """
import sys

class Interrupting:
    def find_spec(self, name, path, target=None):
        if name == "xdsl":
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupting())
from phobos_tools.opt import main
sys.exit(main())
"""


def test_ctrl_c_ends_cleanly_while_xdsl_loads():
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, "scale.ph"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"interrupted\n")
