"""The GPU check suite, against the stand-in driver."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = Path(__file__).parents[2] / "checks"


def script(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(CHECKS)
        spec = importlib.util.spec_from_file_location(f"checks_{name}", CHECKS / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, build = tmp_path_factory.mktemp("checks"), script("build")
    own = [case for case in build.CASES if case.source.startswith("checks/")]
    assert build.build_all(folder, "sm_80", own, []) == 0
    return folder


def fake_ncu(folder, monkeypatch, output):
    (folder / "ncu").write_text(f"#!{sys.executable}\nprint({output!r})\n")
    (folder / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def test_the_folder_stands_alone_and_skips_with_no_gpu(built, no_gpu):
    done = subprocess.run([sys.executable, built / "run.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Skipped all 6 cases: no GPU")


def test_values_are_compared(built, fake_gpu, capsys):
    assert script("run").main([str(built), "--no-ncu"]) == 0
    assert "6 of 6 cases pass" in capsys.readouterr().out
    assert max(launch["shared"] for launch in fake_gpu.launches) > 49_152
    fake_gpu.executes = False
    assert script("run").main([str(built), "--no-ncu"]) == 1
    assert "0 of 6 cases pass" in capsys.readouterr().out


def test_conflicts_are_compared_with_nsights(built, fake_gpu, tmp_path, monkeypatch, capsys):
    headings = '"ID","memory_l1_wavefronts_shared","memory_l1_wavefronts_shared_ideal"'
    fake_ncu(
        tmp_path, monkeypatch, f'==PROF== Connected\n{headings}\n"","",""\n"0","1,024","1,024"'
    )
    assert script("run").main([str(built)]) == 1
    out = capsys.readouterr().out
    assert "ok   checks/kernels.ph: swizzled" in out
    assert "FAIL checks/kernels.ph: plain" in out


def test_an_ncu_with_no_permission_is_reported(built, fake_gpu, tmp_path, monkeypatch, capsys):
    fake_ncu(tmp_path, monkeypatch, "==ERROR== ERR_NVGPUCTRPERM")
    assert script("run").main([str(built)]) == 0
    out = capsys.readouterr().out
    assert "ERR_NVGPUCTRPERM" in out
    assert "Conflicts were not compared" in out
