"""Our kernels' machine code beside Triton's, and their bank conflicts. Needs no GPU.

Nothing here is a time. Instructions, registers and spills are read from what ptxas makes of each
compiler's PTX. Conflicts are counted by the simulator, in a small run that must agree with NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sass
import suite
from builds import compile_case
from suite import Case

import phobos
from phobos import simulator
from phobos.runtime.samples import copied
from phobos_tools.tables import table


@dataclass(frozen=True)
class Target:
    """Besides this, no kernel may spill or conflict."""

    case: Case
    limit: float
    """Instructions per MMA in the main loop; in a kernel with no MMA, instructions in all."""
    times: Case | str | None = None
    """Whose count the limit multiplies: an earlier case's, or `TRITON`'s."""
    barriers: int | None = None


TRITON = "Triton's"
TARGETS = [
    Target(suite.GEMM_64, 1.9, barriers=1),
    Target(suite.GEMM_T_64, 1.9, barriers=1),
    Target(suite.GEMM_32, 2.1, barriers=1),
    Target(suite.GEMM_T_32, 2.1, barriers=1),
    Target(suite.GEMM_TALL, 2.1, barriers=1),
    Target(suite.GEMM_WIDE, 2.1, barriers=1),
    Target(suite.GEMM_NARROW, 2.1, barriers=1),
    Target(suite.RAGGED_64, 1.15, suite.GEMM_T_64, barriers=1),
    Target(suite.RAGGED_32, 1.15, suite.GEMM_T_32, barriers=1),
    Target(suite.Q8, 15.0),
    Target(suite.ATTENTION_64, 1.0, TRITON),
    Target(suite.ATTENTION_128, 1.0, TRITON),
    Target(suite.SOFTMAX, 1.1, TRITON),
    Target(suite.TRANSPOSE_32, 1.1, TRITON),
    Target(suite.TRANSPOSE_16, 1.1, TRITON),
]


@dataclass(frozen=True)
class Figures:
    code: sass.MachineCode
    conflicts: int

    @property
    def instructions(self) -> float:
        return self.code.per_mma if self.code.loop else self.code.whole.total()

    @property
    def global_accesses(self) -> tuple[int, int]:
        """How many move 16 bytes a thread, and how many there are."""
        opcodes = [op for op in self.code.whole.elements() if op.startswith(("LDG.", "STG."))]
        return sum("128" in op.split(".") for op in opcodes), len(opcodes)


@dataclass(frozen=True)
class Row:
    target: Target
    limit: float
    ours: Figures
    triton: Figures | None

    def misses(self) -> list[str]:
        code, barriers = self.ours.code, self.target.barriers
        wide, accesses = self.ours.global_accesses
        faults = {
            "instructions": self.ours.instructions > self.limit,
            "barriers": barriers is not None and code.loop["BAR"] > barriers,
            "loads not prefetched": code.loop["LDG"] > 0,
            "narrow accesses": not code.loop and wide < accesses,
            "spills": code.resources.spill_bytes > 0,
            "conflicts": self.ours.conflicts > 0,
        }
        return [name for name, found in faults.items() if found]


def _figures(kernel: phobos.Kernel, profile: simulator.Profile) -> Figures:
    return Figures(sass.analyse(kernel.ptx)[kernel.entry], profile.conflicts)


def measure_case(case: Case) -> tuple[Figures, Figures | None]:
    our_module, their_module = compile_case(case)
    problem = case.small()
    kernel, grid = our_module.select(None), problem.grid(case.tile)
    arguments = copied(problem.arguments)
    ours = _figures(kernel, kernel.simulate(grid, *arguments))
    problem.check(arguments[problem.output_among(problem.arguments)], f"our {case.title}")
    if their_module is None:
        return ours, None
    peer, arguments = their_module.select(None), [*copied(problem.triton_arguments), None, None]
    profile = simulator.run(peer.ptx, peer.entry, grid, peer.threads, arguments, peer.shared_bytes)
    output = arguments[problem.output_among(problem.triton_arguments)]
    problem.check(output, f"Triton's {case.title}")
    return ours, _figures(peer, profile)


def measure(targets: Sequence[Target]) -> list[Row]:
    rows: list[Row] = []
    for target in targets:
        ours, triton = measure_case(target.case)
        earlier = (row.ours for row in rows if row.target.case is target.times)
        base = triton if target.times == TRITON else target.times and next(earlier)
        rows.append(Row(target, target.limit * (base.instructions if base else 1), ours, triton))
    return rows


def _cells(figures: Figures) -> list[object]:
    code = figures.code
    if code.loop:
        first = [f"{code.per_mma:.2f}", code.loop["BAR"], code.loop["LDG"]]
    else:
        first = [code.whole.total(), "{} of {}".format(*figures.global_accesses)]
    return [*first, code.resources.registers, code.resources.spill_bytes, figures.conflicts]


def _line(row: Row) -> list[str]:
    ours = _cells(row.ours)
    theirs = _cells(row.triton) if row.triton else ["-"] * len(ours)
    target = f"{row.limit:.2f}" if row.ours.code.loop else f"{row.limit:.0f}"
    target += f"; {row.target.barriers} barrier" if row.target.barriers else ""
    verdict = f"MISSED: {', '.join(row.misses())}" if row.misses() else "met"
    pairs = (f"{a} / {b}" for a, b in zip(ours, theirs, strict=True))
    return [row.target.case.title, *pairs, target, verdict]


def report(rows: Sequence[Row]) -> str:
    common = ["registers", "spill bytes", "conflicts", "target", ""]
    loops = table(
        ["a step of the main loop", "per MMA", "barriers", "LDG", *common],
        [_line(row) for row in rows if row.ours.code.loop],
    )
    whole = table(
        ["the whole kernel", "instructions", "16-byte global accesses", *common],
        [_line(row) for row in rows if not row.ours.code.loop],
    )
    return (
        "Static counts of SASS for sm_80, and simulated conflicts: not times. Ours / Triton's.\n\n"
        f"{loops}\n\n{whole}\n\n"
        f"{sum(not row.misses() for row in rows)} of {len(rows)} targets are met. "
        "Every kernel agrees with NumPy in the simulator."
    )


def main() -> None:
    print(report(measure(TARGETS)))


if __name__ == "__main__":
    main()
