"""Source to PTX, beside Triton: in a cold process, and for a second kernel in the same process.

Both sides stop at PTX and have an empty cache. Times are CPU seconds, the median of several fresh
processes that take turns. The last table shows how our time grows with the length of a kernel.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

KERNELS = Path(__file__).parent / "kernels"
CASES: dict[str, tuple[str, dict[str, int], str]] = {
    "GEMM 128x128x64": ("gemm.ph", {}, "triton_gemm_128x128x64_w4_kn"),
    "GEMM 128x128x32": ("gemm_t.ph", {"TK": 32}, "triton_gemm_128x128x32_w4"),
    "Q8_0 projection": ("q8.ph", {}, "triton_q8_128x128x128_w8"),
    "attention, head 64": ("attention.ph", {}, "triton_attn_d64_128x64_w4"),
    "softmax": ("softmax.ph", {}, "triton_softmax_f32_1024_w4"),
    "transpose f32": ("transpose_f32.ph", {}, "triton_transpose_f32_64x64_w4"),
}
COLD_TARGET, SECOND_TARGET = 0.7, 0.6


class _ReachedPtx(Exception):
    pass


def _phobos(case: str) -> None:
    import phobos

    file, constants, _ = CASES[case]
    phobos.compile(KERNELS / file, constants=constants)


def _triton(case: str) -> None:
    from triton.backends.nvidia.compiler import CUDABackend
    from triton_peers import compile_peer, peers

    def stop(*_: object) -> None:
        raise _ReachedPtx

    CUDABackend.make_cubin = stop
    try:
        compile_peer(peers()[CASES[case][2]])
    except _ReachedPtx:
        return
    raise RuntimeError("Triton did not compile the kernel afresh")


COMPILERS: dict[str, Callable[[str], None]] = {"phobos": _phobos, "triton": _triton}


def _child(compiler: str, cases: list[str]) -> None:
    """Compile the cases in order, and print the time of the last."""
    for case in cases:
        start = time.process_time()
        COMPILERS[compiler](case)
    print(time.process_time() - start)


def _spawn(compiler: str, *cases: str) -> tuple[float, float]:
    """The time of the whole process, and of its last compilation."""

    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = children()
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [sys.executable, __file__, "--child", compiler, *cases],
            env=os.environ
            | {"PHOBOS_CACHE": "off", "PHOBOS_VERIFY": "", "TRITON_CACHE_DIR": cache},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return children() - before, float(done.stdout)


def _long_kernel(sections: int) -> str:
    section = """
  for k in range(0, K, 32) {
    var a = A[row + 64 * # :+ 64, k :+ 32]
    var b = B[k :+ 32, 0 :+ 64]
    acc += dot(a, b)
  }
  acc = acc - rowmax(acc)
  C[row + 64 * # :+ 64, :] = exp(acc)"""
    return f"""@launch(128) @tensorcore @aligned(M = 64, K = 32)
kernel long(A: tensor<f16>[M, K], B: tensor<f16>[K, 64], C: tensor<f16>[M, 64]) {{
  let row = ctx.block.x * 64 * {sections}
  var acc: tile<f32>[64, 64] = 0.0{"".join(section.replace("#", str(i)) for i in range(sections))}
}}"""


def growth(runs: int) -> None:
    import phobos

    def seconds(sections: int) -> float:
        start = time.process_time()
        phobos.compile(_long_kernel(sections))
        return time.process_time() - start

    os.environ["PHOBOS_CACHE"] = "off"
    seconds(1)
    short, long = (median(seconds(sections) for _ in range(runs)) for sections in (2, 20))
    print(f"2 pipelined loops: {short:.2f} s; 20: {long:.2f} s, {long / short:.1f} times as long")


def main(runs: int = 3) -> None:
    print(f"Source to PTX, CPU seconds, median of {runs}: ours / Triton's = ratio")
    print(
        f"{'':20}{f'cold process (target {COLD_TARGET})':30}second kernel (target {SECOND_TARGET})"
    )
    for case in CASES:
        first = "softmax" if case == "transpose f32" else "transpose f32"
        cells = []
        for order, column in (([case], 0), ([first, case], 1)):
            turns = [[_spawn(name, *order)[column] for name in COMPILERS] for _ in range(runs)]
            ours, theirs = map(median, zip(*turns, strict=True))
            cells.append(f"{ours:.2f} / {theirs:.2f} = {ours / theirs:.2f}")
        print(f"{case:20}{cells[0]:30}{cells[1]}", flush=True)
    growth(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        _child(options.child[0], options.child[1:])
    else:
        main(options.runs)
