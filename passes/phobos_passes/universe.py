"""The entry point that gives stock `xdsl-opt` our dialects and passes. Everything loads lazily."""

from collections.abc import Callable
from importlib import import_module

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe


def _load_tile() -> Dialect:
    from phobos_dialects.tile import TILE

    return TILE


UNIVERSE = Universe(all_dialects={"tile": _load_tile}, all_passes={})
