"""tile-padstage"""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from phobos_dialects import tile
from phobos_dialects.layout.shared import padded_layout
from phobos_passes.analysis.structure import allocs, is_flattened
from phobos_passes.base import TilePass
from phobos_passes.decisions import add_reason
from phobos_passes.rewrites.editing import retype


@dataclass(frozen=True)
class PadStagePass(TilePass):
    """Under `@padstage`, lengthens the rows of staging tiles that are not swizzled.

    Only rows that are a multiple of 128 bytes are padded: by 8 elements, or 16 one-byte elements.
    """

    name = "tile-padstage"

    def run(self, kernel: tile.KernelOp, module: ModuleOp) -> None:
        solved = kernel.swizzle is not None and kernel.swizzle.data == "all"
        if kernel.padstage is not None and not solved:
            for alloc in allocs(kernel):
                if alloc.role.data == "staging":
                    pad(alloc)


def pad(alloc: tile.AllocOp) -> None:
    buffer = alloc.buffer
    layout = padded_layout(buffer.storage, tile.SCALARS[buffer.element].bytes)
    if layout and buffer.layout.kind == "plain" and not is_flattened(alloc.result):
        retype(alloc, replace(buffer, layout=layout))
        add_reason(alloc, f"rows padded by {layout.pad_bytes} bytes, under `@padstage`")


PASS = PadStagePass
