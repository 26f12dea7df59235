"""Step two of the GPU check suite: run each built case on the GPU and in the simulator.

It compares their values and, where Nsight Compute is installed, their bank conflicts. It needs
only NumPy and cuda-bindings. To check memory accesses too: compute-sanitizer python run.py --no-ncu
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import nsight
import numpy as np

import phobos
from phobos.runtime.device import NoGpuError, current_device
from phobos.runtime.samples import copied, disagreement
from phobos.runtime.transfer import run_copied


def load(folder, case):
    kernel = phobos.load(folder / f"{case['name']}.ptx")[case["kernel"]]
    with np.load(folder / f"{case['name']}.npz") as saved:
        tensors = iter([saved[f"arr_{number}"].copy() for number in range(len(saved))])
    scalars = iter(case["scalars"])
    return kernel, [next(tensors if p.dims else scalars) for p in kernel.parameters]


def check(folder, case, gpu, ncu):
    """Whether the case passes, and what to say about it."""
    kernel, on_gpu = load(folder, case)
    simulated = copied(on_gpu)
    profile = kernel.simulate(case["grid"], *simulated)
    run_copied(gpu, kernel, case["grid"], on_gpu)
    if how := disagreement(kernel.signature, on_gpu, simulated):
        return False, f"the GPU differs from the simulator: {how}"
    if ncu is None:
        return True, "values agree"
    counted = nsight.conflicts(ncu, [sys.executable, __file__, folder, "--launch", case["name"]])
    remark = f"values agree; conflicts: {profile.conflicts:,} simulated, {counted:,} on the GPU"
    return counted == profile.conflicts, remark


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    parser.add_argument("--no-ncu", action="store_true", help="compare values only")
    parser.add_argument("--launch", metavar="CASE", help="only launch this case, for a profiler")
    options = parser.parse_args(argv)
    if not (options.folder / "cases.json").exists():
        parser.error(f"{options.folder} holds no cases: run checks/build.py first")
    cases = json.loads((options.folder / "cases.json").read_text())
    try:
        gpu = current_device()
    except NoGpuError as error:
        print(f"Skipped all {len(cases)} cases: {str(error).splitlines()[0]}")
        return 0
    if options.launch:
        (case,) = (case for case in cases if case["name"] == options.launch)
        kernel, arguments = load(options.folder, case)
        run_copied(gpu, kernel, case["grid"], arguments)
        return 0
    return check_all(options.folder, cases, gpu, None if options.no_ncu else shutil.which("ncu"))


def check_all(folder, cases, gpu, ncu):
    passed = 0
    for case in cases:
        try:
            try:
                good, remark = check(folder, case, gpu, ncu)
            except nsight.UnavailableError as error:
                print(f"Nsight Compute is of no use here: {error}")
                ncu = None
                good, remark = check(folder, case, gpu, ncu)
        except phobos.PhobosError as error:
            good, remark = False, str(error)
        passed += good
        print(f"{'ok  ' if good else 'FAIL'} {case['title']}: {remark}", flush=True)
    unchecked = "" if ncu else " Conflicts were not compared: that needs Nsight Compute (ncu)."
    print(f"{passed} of {len(cases)} cases pass on {gpu.name}.{unchecked}")
    return int(passed != len(cases))


if __name__ == "__main__":
    sys.exit(main())
