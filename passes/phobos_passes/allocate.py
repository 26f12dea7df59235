"""tile-allocate"""

from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64

from phobos_dialects import tile
from phobos_passes import progress
from phobos_passes.analysis.footprint import tenants
from phobos_passes.analysis.overdraft import placement_or_error
from phobos_passes.analysis.structure import allocs
from phobos_passes.base import TilePass
from phobos_passes.decisions import Decision, record
from phobos_passes.layout import solve
from phobos_passes.rewrites.exchange import dissolve, split_into_rounds


@dataclass(frozen=True)
class AllocatePass(TilePass):
    """Gives each buffer its offset. Buffers that are never live together share bytes.

    When room is short, exchanges are made in rounds and optional buffers are removed. If the
    kernel still does not fit, the error lists its tiles and the changes that would fit.
    """

    name = "tile-allocate"
    needs = ("tile-distribute",)

    def run(self, kernel: tile.KernelOp, module: ModuleOp) -> None:
        placement = placement_or_error(kernel, progress.chip_of(module), tenants(kernel))
        kept = {tenant.alloc: (tenant, offset) for tenant, offset in placement.offsets.items()}
        shrunk = []
        for alloc in allocs(kernel):
            if alloc not in kept:
                if alloc.role.data != "prefetch":
                    why = f"there is no room for a buffer of {alloc.buffer.size_bytes:,} bytes"
                    record(
                        kernel,
                        Decision("copy", alloc.label.data, "not staged", why, alloc.location),
                    )
                dissolve(alloc)
                continue
            tenant, offset = kept[alloc]
            alloc.offset = IntegerAttr(offset, i64)
            if tenant.rounds > 1:
                split_into_rounds(alloc, tenant.buffer)
                shrunk.append(alloc)
        solve(kernel, [alloc for alloc in shrunk if alloc.solve is not None])


PASS = AllocatePass
