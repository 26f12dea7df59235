"""The passes that take the tile dialect to NVVM. Importing this package loads none of them."""

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from phobos_passes.base import TilePass

PASSES: Mapping[str, str] = MappingProxyType(
    {
        "tile-swizzle": "swizzle",
        "tile-padstage": "padstage",
        "tile-promote": "promote",
        "tile-stage": "stage",
        "tile-distribute": "distribute",
        "tile-layout": "layout",
        "tile-pipeline": "multibuffer",
        "tile-allocate": "allocate",
        "tile-barriers": "barriers",
        "convert-tile-to-nvvm": "convert_to_nvvm",
    }
)
"""Each pass's name and module, in the order in which they run."""


def load_pass(name: str) -> "type[TilePass]":
    found: type[TilePass] = import_module(f"{__name__}.{PASSES[name]}").PASS
    return found


def pipeline(arch: str = "sm_80") -> "list[ModulePass]":
    """All the passes for one chip, as a list that a host may edit."""
    return [load_pass(name)(arch=arch) for name in PASSES]
