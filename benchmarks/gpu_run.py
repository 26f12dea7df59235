"""Step two of the GPU benchmarks: check each built kernel against NumPy, then time it.

It needs only NumPy and cuda-bindings. Where PyTorch and Triton are installed, they are timed too.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import median

import gpu_native
import gpu_report
import problems
from gpu_native import Contender
from gpu_report import COPY, LIBRARY, TRITON_BEST, TRITON_PTX, Outcome
from problems import Array, Problem, WrongResultError
from suite import SOFTMAX, TRIALS, Case, Trial

import phobos
from phobos.runtime import arrays
from phobos.runtime.device import Device, NoGpuError, checked, current_device
from phobos.runtime.timing import measure

LAUNCH_BATCHES, LAUNCHES_IN_A_BATCH = 25, 200
"""A batch is short enough not to fill the driver's queue, which would make the host wait."""


@dataclass(frozen=True)
class Bench:
    gpu: Device
    folder: Path

    def load(self, stem: str) -> phobos.Kernel:
        return phobos.load(self.folder / "ptx" / f"{stem}.ptx").select(None)

    def time(self, problem: Problem, contender: Contender) -> float:
        problem.check(contender.result(), contender.name)
        return measure(self.gpu, contender.work).median

    def time_ptx(self, problem: Problem, case: Case, *, triton: bool = False) -> float:
        kernel = self.load(f"triton_{case.stem}" if triton else case.stem)
        arguments = problem.triton_arguments if triton else problem.arguments
        with self.gpu.copies(arguments) as copies:
            output = copies[problem.output_among(arguments)]
            if triton:  # it takes bare pointers, and two more for scratch that it does not use
                copies = [c.pointer if isinstance(c, arrays.Array) else c for c in [*copies, 0, 0]]
            work = partial(kernel[problem.grid(case.tile)], *copies, device="cuda")

            def result() -> Array:
                work()
                return self.gpu.download(output, problem.output.dtype)

            owner = "Triton's" if triton else "our"
            return self.time(problem, Contender(f"{owner} {case.title}", work, result))

    def time_copy(self, problem: Problem) -> float:
        """A copy of the input reads and writes as many bytes as the kernel does."""
        size = problem.output.nbytes
        with self.gpu.copies([problem.arguments[0]]) as (source,), self.gpu.memory(size) as target:
            copy = partial(self.gpu.api.cuMemcpyDtoDAsync, target, source.pointer, size, 0)
            return measure(self.gpu, lambda: checked(copy(), "copy an array")).median

    def run(self, trial: Trial) -> Outcome:
        problem = trial.problem()
        outcome, common = Outcome(trial.title, problem.operations, 2 * problem.output.nbytes), {}
        if trial.over_copy:
            common[COPY] = self.time_copy(problem)
        if gpu_native.has_torch() and (library := gpu_native.library(problem)):
            common[LIBRARY] = self.time(problem, library)
        if gpu_native.has_triton() and any(case.peer for case in trial.cases):
            times = {v.name: self.time(problem, v) for v in gpu_native.triton_variants(problem)}
            if times:
                common[TRITON_BEST] = min(times.values())
                outcome.notes.append(f"the best of {len(times)} is {min(times, key=times.get)}")
        for case in trial.cases:
            outcome.ours[case.title] = self.time_ptx(problem, case)
            peers = outcome.peers[case.title] = dict(common)
            if case.peer:
                peers[TRITON_PTX] = self.time_ptx(problem, case, triton=True)
        return outcome

    def launch_times(self) -> dict[str, float]:
        """The host's microseconds for one launch of a one-row softmax."""
        problem, kernel = problems.softmax(1, 1024), self.load(SOFTMAX.stem)
        if not gpu_native.has_triton():
            with self.gpu.copies(problem.arguments) as copies:
                return {"ours": self._host_time(lambda: kernel[1](*copies))}
        from triton_peers import softmax

        x, y = gpu_native.tensors(problem.arguments)
        return {
            "ours": self._host_time(lambda: kernel[1](x, y)),
            "Triton's": self._host_time(lambda: softmax[(1,)](x, y, 1024, BN=1024)),
        }

    def _host_time(self, launch: Callable[[], object]) -> float:
        seconds = []
        with self.gpu.current():
            for _ in range(1 + LAUNCH_BATCHES):  # the first compiles and loads
                start = time.perf_counter()
                for _ in range(LAUNCHES_IN_A_BATCH):
                    launch()
                seconds.append(time.perf_counter() - start)
                self.gpu.synchronize()
        return 1e6 * median(seconds[1:]) / LAUNCHES_IN_A_BATCH


def _launch_text(times: dict[str, float]) -> str:
    line = f"A launch from Python takes the host {times['ours']:.1f} microseconds"
    if (theirs := times.get("Triton's")) is None:
        return f"{line}."
    return f"{line}; x Triton: {gpu_report.verdict(theirs / times['ours'], 1.0)}."


def run_all(bench: Bench, trials: Sequence[Trial]) -> int:
    """1 if a kernel is wrong or cannot run. A missed target is only reported."""
    gpu, outcomes, failures = bench.gpu, [], 0
    print(f"{gpu.name} (sm_{gpu.capability}): medians by CUDA events, with a cold L2 cache.")
    print("`x peer` is our speed over the peer's, and its target is in brackets.")
    if not gpu_native.has_triton():
        absent = "Triton" if gpu_native.has_torch() else "PyTorch for CUDA, and so Triton's JIT,"
        print(f"{absent} is not installed: those peers are left out.")
    for trial in trials:
        try:
            outcome = bench.run(trial)
        except (WrongResultError, phobos.PhobosError) as error:
            failures += 1
            print(f"\nFAILED {trial.title}: {error}", flush=True)
            continue
        outcomes.append(asdict(outcome))
        print(f"\n{gpu_report.text(trial, outcome, gpu.capability)}", flush=True)
        if trial.plot:
            (bench.folder / trial.plot).write_text(gpu_report.plot(outcome, gpu.name))
            print(f"Plotted in {bench.folder / trial.plot}")
    results = {"gpu": gpu.name, "unit": "microseconds", "trials": outcomes}
    try:
        results["launch"] = times = bench.launch_times()
        print(f"\n{_launch_text(times)}")
    except phobos.PhobosError as error:
        failures += 1
        print(f"\nFAILED a launch from Python: {error}")
    (bench.folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    return int(failures > 0)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    parser.add_argument("--only", default="", metavar="TEXT", help="trials with this in the title")
    options = parser.parse_args(argv)
    if not (options.folder / "ptx").is_dir():
        parser.error(f"{options.folder} holds no kernels: run benchmarks/gpu_build.py first")
    trials = [trial for trial in TRIALS if options.only.lower() in trial.title.lower()]
    if not trials:
        parser.error("no trial has that title:" + "".join(f"\n  {t.title}" for t in TRIALS))
    try:
        gpu = current_device()
    except NoGpuError as error:
        print(f"Nothing was timed: {str(error).splitlines()[0]}")
        return 0
    return run_all(Bench(gpu, options.folder), trials)


if __name__ == "__main__":
    sys.exit(main())
