"""How long the simulator takes over Triton's f16 GEMM, with every check on.

Usage: python benchmarks/simulator_speed.py [--repeats N] [--json]

Each run is a fresh process, so its time includes reading the PTX and its memory is its own.
The peer is NumPy's float32 product of the same matrices, which also checks the result.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from phobos import simulator

PEER = "triton_gemm_128x128x32_w4"
TILE = 128
CASES = {
    "1024^3": (1024, 1024, 1024),
    "10 x the blocks": (10240, 1024, 1024),
    "10 x the steps": (1024, 1024, 10240),
}
TARGET_SECONDS, TARGET_MEGABYTES = 5.0, 500.0


@dataclass(frozen=True)
class Kernel:
    ptx: str
    entry: str
    threads: int
    shared_bytes: int


@dataclass(frozen=True)
class Measurement:
    seconds: float
    numpy_seconds: float
    peak_megabytes: float
    warp_instructions: int


def compile_kernel() -> Kernel:
    import triton_peers  # Late, so that the measured processes do not load Triton.

    peer = triton_peers.peers()[PEER]
    compiled = triton_peers.compile_peer(peer)
    metadata = compiled.metadata
    return Kernel(compiled.asm["ptx"], metadata.name, 32 * peer.warps, metadata.shared)


def peak_megabytes() -> float:
    """Linux's high-water mark; `getrusage` would count what the parent held before the exec."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(kernel: Kernel, m: int, n: int, k: int) -> Measurement:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-1, 2, (rows, k), np.int8).astype(np.float16) for rows in (m, n))
    c = np.full((m, n), np.nan, np.float16)
    grid, args = (m // TILE, n // TILE), [a, b, c, n, k, None, None]
    start = time.process_time()
    profile = simulator.run(
        kernel.ptx, kernel.entry, grid, kernel.threads, args, kernel.shared_bytes
    )
    seconds, peak = time.process_time() - start, peak_megabytes()
    start = time.process_time()
    expected = a.astype(np.float32) @ b.astype(np.float32).T
    numpy_seconds = time.process_time() - start
    if not np.array_equal(c, expected):
        raise RuntimeError("the simulated product is wrong")
    return Measurement(seconds, numpy_seconds, peak, profile.instructions)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the simulator on Triton's f16 GEMM.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    kernel, results = compile_kernel(), {}
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, sizes in CASES.items():
            runs = [pool.apply(measure, (kernel, *sizes)) for _ in range(options.repeats)]
            median = statistics.median_low(run.seconds for run in runs)
            results[name] = next(run for run in runs if run.seconds == median)
    if options.json:
        print(json.dumps({name: asdict(result) for name, result in results.items()}, indent=1))
        return
    base = results["1024^3"]
    print(f"{PEER} in the simulator: CPU time on one core, median of {options.repeats}")
    print(f"{'case':<16}{'seconds':>9}{'x 1024^3':>10}{'x NumPy':>9}{'peak MB':>9}")
    for name, result in results.items():
        print(
            f"{name:<16}{result.seconds:>9.2f}{result.seconds / base.seconds:>10.1f}"
            f"{result.seconds / result.numpy_seconds:>9.0f}{result.peak_megabytes:>9.0f}"
        )
    met = base.seconds <= TARGET_SECONDS and base.peak_megabytes <= TARGET_MEGABYTES
    verdict = "met" if met else "MISSED"
    print(f"Target for 1024^3, {TARGET_SECONDS:.0f} s and {TARGET_MEGABYTES:.0f} MB: {verdict}")


if __name__ == "__main__":
    main()
