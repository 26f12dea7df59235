"""The benchmarks' logic, at small sizes. The stand-in driver's clock is made up by each test."""

import ctypes
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

pytest.importorskip("triton")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    import gpu_build
    import gpu_native
    import gpu_run
    import machine_code
    import problems
    import suite


def small(case, *others):
    """The trial that times `case`, on its small problem."""
    trial = next(trial for trial in suite.TRIALS if case in trial.cases)
    return replace(trial, problem=case.small, cases=[case, *others])


SOFTMAX, RMS_NORM = small(suite.SOFTMAX), small(suite.RMS_NORM)
GEMM, IQ2_XXS = small(suite.GEMM_32), small(suite.IQ2_XXS[0], suite.IQ2_XXS[-1])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    gpu_build.build(folder, trials=[SOFTMAX, RMS_NORM, GEMM, IQ2_XXS])
    return folder


@pytest.fixture
def run(built, fake_gpu, monkeypatch, capsys):
    """Runs trials on the stand-in, where a copy takes 19 ms and, unless changed, a kernel 20."""
    gpu, measure = gpu_run.current_device(), gpu_run.measure
    fake_gpu.duration_ms = lambda launch: 20

    def copy(target, source, size, stream):
        assert size == fake_gpu.memory[target][0].size == fake_gpu.memory[source][0].size
        ctypes.memmove(target, source, size)
        fake_gpu.clock_ms += 19
        return (0,)

    def measure_without_simulating(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(fake_gpu, "executes", False)
            return measure(*arguments)

    monkeypatch.setattr(gpu.api, "cuMemcpyDtoDAsync", copy)
    monkeypatch.setattr(gpu_native, "has_torch", lambda: False)
    monkeypatch.setattr(gpu_run, "measure", measure_without_simulating)
    monkeypatch.setattr(gpu_run, "LAUNCH_BATCHES", 1)
    monkeypatch.setattr(gpu_run, "LAUNCHES_IN_A_BATCH", 2)

    def run(*trials):
        return gpu_run.run_all(gpu_run.Bench(gpu, built), trials), capsys.readouterr().out

    return run


def test_speed_is_a_ratio_to_tritons_ptx(run, fake_gpu, built):
    fake_gpu.duration_ms = lambda launch: 20 if launch["shared"] == 32_768 else 25  # Triton's, ours
    status, out = run(GEMM)
    assert status == 0
    assert "0.80 (1: MISSED)" in out
    results = json.loads((built / "results.json").read_text())
    assert results["gpu"] == "Fake GPU"
    assert results["trials"][0]["ours"] == {suite.GEMM_32.title: 25_000}
    assert list(results["launch"]) == ["ours"]


def test_memory_bound_kernels_are_held_to_a_copy(run):
    status, out = run(SOFTMAX, RMS_NORM)
    assert (status, out.count("0.95 (0.9: met)")) == (0, 2)


def test_a_wrong_kernel_is_not_timed(run, fake_gpu):
    fake_gpu.executes = False
    status, out = run(GEMM)
    assert status == 1
    assert "left 65,536 values unwritten" in out
    assert "cuEventRecord" not in fake_gpu.calls


def test_the_plot_has_a_bar_as_long_as_each_kernel_is_fast(run, fake_gpu, built, monkeypatch):
    times = iter([200, 100])
    monkeypatch.setattr(gpu_run, "measure", lambda *_: SimpleNamespace(median=next(times)))
    assert run(IQ2_XXS)[0] == 0
    _, plain, swizzled = ElementTree.parse(built / "iq2_xxs.svg").findall("{*}rect")
    assert float(swizzled.get("width")) == 2 * float(plain.get("width"))


def test_installed_peers_are_checked_and_the_best_is_kept(run, fake_gpu, monkeypatch):
    def contender(name, duration_ms, problem):
        def work():
            fake_gpu.clock_ms += duration_ms

        a, b, _ = problem.arguments
        return gpu_native.Contender(name, work, lambda: a.astype("f4") @ b.astype("f4"))

    def variants(problem):
        return [contender("slow", 40, problem), contender("quick", 10, problem)]

    monkeypatch.setattr(gpu_native, "has_torch", lambda: True)
    monkeypatch.setattr(gpu_native, "library", lambda problem: contender("library", 14, problem))
    monkeypatch.setattr(gpu_native, "triton_variants", variants)
    monkeypatch.setattr(gpu_run.Bench, "launch_times", lambda _: {"ours": 4, "Triton's": 5})
    monkeypatch.setattr(gpu_run.current_device(), "capability", 90)
    status, out = run(GEMM)
    assert status == 0
    assert "1.00 (1: met) 0.50 0.70 (0.65: met) note: the best of 2 is quick" in " ".join(
        out.split()
    )
    assert "x Triton: 1.25 (1: met)" in out


def test_the_folder_needs_no_compiler_and_times_nothing_with_no_gpu(built, no_gpu):
    script = (
        "import runpy, sys;"
        "sys.modules.update(dict.fromkeys(['xdsl', 'mlir', 'triton', 'rich', 'phobos_dialects']));"
        "runpy.run_path('gpu_run.py', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=built, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Nothing was timed: no GPU")


def test_sections_are_chosen_by_name(no_gpu):
    def bench(name):
        command = [sys.executable, BENCHMARKS / "run.py", name]
        return subprocess.run(command, capture_output=True, text=True)

    assert bench("gpu").stdout.startswith("\n== Speed on a GPU ==\n\nNothing was timed")
    assert "choose from machine_code" in bench("gemm").stderr


def test_one_value_out_of_tolerance_is_refused():
    problem = problems.transpose(64, 32, "f4")
    right = problem.arguments[0].T.copy()
    problem.check(right, "NumPy")
    right[31, 5] = np.nextafter(right[31, 5], np.float32(9))
    with pytest.raises(problems.WrongResultError, match="from NumPy"):
        problem.check(right, "it")


def test_static_figures_stand_beside_tritons_and_misses_are_named():
    chosen = [t for t in machine_code.TARGETS if t.case in (suite.GEMM_32, suite.SOFTMAX)]
    gemm, softmax = machine_code.measure(chosen)
    # A warp's 64x64x32 is 64 MMAs of 16x8x16; a thread's 8 floats are two loads and two stores.
    assert gemm.ours.code.mmas == gemm.triton.code.mmas == 64
    assert softmax.ours.global_accesses == softmax.triton.global_accesses == (4, 4)
    assert softmax.limit == 1.1 * softmax.triton.instructions
    assert "2 of 2 targets are met" in machine_code.report([gemm, softmax])
    assert replace(gemm, ours=gemm.triton).misses() == ["instructions", "barriers"]
    narrow = replace(softmax.ours.code, whole=Counter({"LDG.E.64": 1}))
    worse = replace(softmax, ours=machine_code.Figures(narrow, conflicts=1))
    assert worse.misses() == ["narrow accesses", "conflicts"]
