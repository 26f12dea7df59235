"""The `phobos-opt` command. xDSL is imported inside the guard, since that takes half of a run."""

from collections.abc import Sequence

from phobos_tools import console


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int:
        from phobos_tools.opt_main import PhobosOpt

        return PhobosOpt(argv).execute()

    if argv is None:
        console.collect_rarely()
    return console.guarded(command)
