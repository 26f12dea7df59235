"""The long run: `python tests/generator/run.py --programs 2000 --seed 1`."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["PHOBOS_CACHE"] = "off"

from generator.cases import KINDS, draw_case
from generator.checks import Failure, assembles, check, round_trips
from generator.shrinking import shrink
from generator.static_conflicts import conflicts_agree

EXTRAS = {assembles: 1, conflicts_agree: 4, round_trips: 20}
"""Checks on a program's first compilation, each made on one program in so many."""
SLOW_SECONDS = 5


def parse_arguments():
    parser = argparse.ArgumentParser(description="Check generated programs against NumPy.")
    add = parser.add_argument
    add("--kind", choices=KINDS, action="append", help="may be repeated; every kind by default")
    add("--programs", type=int, default=100, help="how many of each kind")
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first program")
    add("--settings", type=int, default=3, help="how many for each program")
    add("--shrink", type=int, default=2, help="how many failures of one kind to shrink")
    add("--out", type=Path, default=Path("build/generator"), help="where failures are saved")
    return parser.parse_args()


def check_program(kind, number, options, tally):
    path = options.out / f"{kind}-{options.seed}-{number}.ph"
    program, all_settings = draw_case(kind, options.seed, number, options.settings)
    extras = [extra for extra, period in EXTRAS.items() if number % period == 0]
    for settings in all_settings:
        started = time.process_time()
        try:
            check(program, settings, tally, extras)
        except Failure as failure:
            tally.update([f"{kind} programs FAILED", f"failure: {failure.kind}"])
            if tally[f"failure: {failure.kind}"] <= options.shrink:
                failure = shrink(program, settings, failure, extras)[2]
            save(path, failure.source, f"{failure.kind}\n{failure.detail}")
            return
        if (seconds := time.process_time() - started) > SLOW_SECONDS:
            source = f"// {settings}\n{program.source(settings.attributes)}"
            save(path, source, f"passed, but took {seconds:.0f} s")
        extras = []
    tally[f"{kind} programs passed"] += 1


def save(path, source, remarks):
    lines = remarks.splitlines()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source + "".join(f"// {line}\n" for line in lines))
    print(f"{path}: {lines[0]}", flush=True)


def main():
    options, tally = parse_arguments(), Counter()
    gc.set_threshold(200_000)  # IR is cyclic and plentiful, so frequent collections are costly
    try:
        for done in range(options.programs):
            for kind in options.kind or KINDS:
                check_program(kind, options.first + done, options, tally)
            if done % 25 == 24:
                print(f"{done + 1} of each kind, {time.process_time():.0f} s", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted")
    print("".join(f"{count:7,}  {what}\n" for what, count in sorted(tally.items())), end="")
    return any(what.startswith("failure") for what in tally)


if __name__ == "__main__":
    sys.exit(main())
