"""What the fuzzers share: a corpus seeded from this repository, and what counts as a fault."""

import random
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from time import process_time

import atheris

ROOT = Path(__file__).resolve().parent.parent
CPU_SECONDS = 2  # libFuzzer's own timeout is by the clock, which a busy machine would trip
LIMITS = ["-timeout=120", "-rss_limit_mb=1024", "-max_total_time=600", "-print_final_stats=1"]
EXAMPLES = ["transpose", "softmax", "gemm_ragged", "gemm_split_k", "q8_matvec", "quantize_q8"]
EXTREMES = [b"0", b"1", b"3", b"-1", b"255", b"2147483648", b"9223372036854775807", b"9" * 400]
_WORD = re.compile(rb"(\w+)")
_COMPILE = """
import pathlib, sys, phobos
for name in sys.argv[2:]:
    phobos.compile(pathlib.Path(f"examples/{name}.ph")).save(f"{sys.argv[1]}/{name}.ptx")
"""


def sources() -> list[Path]:
    """The repository's Phobos programs, smallest first."""
    folders = ("examples", "benchmarks", "checks", "lit_tests", "phobos")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.ph")]
    return sorted(paths, key=lambda path: path.stat().st_size)


def saved(suffix: str) -> list[Path]:
    """The examples' PTX or manifests. Another process compiles them, to keep this one small."""
    folder = ROOT / "build" / "fuzz" / "compiled"
    if not folder.exists():
        folder.mkdir(parents=True)
        subprocess.run([sys.executable, "-c", _COMPILE, folder, *EXAMPLES], cwd=ROOT, check=True)
    return sorted(folder.glob(f"*{suffix}"))


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Mostly swap a word or a line for another, which gets past the syntax; else change bytes."""
    dice = random.Random(seed)
    kind = dice.choice(["bytes", "word", "word", "line"])
    parts = data.splitlines(keepends=True) if kind == "line" else _WORD.split(data)
    if kind == "bytes" or len(parts) < 2:
        return atheris.Mutate(data, most)
    if kind == "line":
        parts[dice.randrange(len(parts))] = dice.choice([b"", *parts])
    else:
        at = dice.randrange(1, len(parts), 2)
        parts[at] = dice.choice(EXTREMES if parts[at].isdigit() else parts[1::2])
    return b"".join(parts)[:most]


def fuzz(name: str, read: Callable[[bytes], object], seeds: Callable[[], Iterable[bytes]]) -> None:
    """Feed `read` until it fails with anything but a `PhobosError`. The corpus is kept."""
    from phobos import PhobosError

    corpus = ROOT / "build" / "fuzz" / name
    if not corpus.exists():
        contents = list(seeds())
        corpus.mkdir(parents=True)
        for number, content in enumerate(contents):
            (corpus / f"seed-{number}").write_bytes(content)

    def attempt(data: bytes) -> None:
        start = process_time()
        with suppress(PhobosError):
            read(data)
        assert process_time() - start < CPU_SECONDS, "this input takes too long"

    options = [*LIMITS, f"-artifact_prefix={corpus}-", *sys.argv[1:]]
    if all(argument.startswith("-") for argument in options):  # no saved input to replay
        options.append(str(corpus))
    atheris.Setup([sys.argv[0], *options], attempt, custom_mutator=mutate)
    atheris.Fuzz()
