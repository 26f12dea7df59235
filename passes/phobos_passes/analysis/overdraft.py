"""The account of a kernel that does not fit: what takes the room, and which changes would fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from phobos_dialects import tile
from phobos_dialects.chips import CHIPS, Chip
from phobos_dialects.layout.shared import PLAIN
from phobos_passes.analysis.footprint import Placement, Tenant, budget, economise


def placement_or_error(
    kernel: tile.KernelOp, chip: Chip, tenants: Sequence[Tenant], asserted: Sequence[Tenant] = ()
) -> Placement:
    """A remedy has to fit the `asserted` tenants, those that `@pipeline` is going to ask for."""
    limit = budget(kernel, chip)
    placement = economise(tenants, limit)
    if placement.peak_bytes <= limit:
        return placement
    message = (
        f"kernel `{kernel.sym_name.data}` needs {placement.peak_bytes} bytes of shared memory, "
        f"and the limit is {limit}"
    )
    notes, help = itemise(placement, limit), remedies(kernel, chip, asserted or tenants)
    raise tile.TileError(tile.Problem(message, kernel.location, notes=notes, help=help))


def itemise(placement: Placement, limit: int) -> list[str]:
    """A line for each tile that is live where the limit is passed."""
    lines = []
    for tenant in sorted(placement.crowding(limit), key=lambda tenant: -tenant.size_bytes):
        buffer = tenant.buffer
        shape = "x".join(map(str, buffer.shape))
        stages = (
            f"{buffer.stages} stages of {buffer.storage.size_bytes:,}"
            if buffer.stages > 1
            else "1 stage"
        )
        padding = buffer.size_bytes - replace(buffer, layout=PLAIN).size_bytes
        lines.append(
            f"`{tenant.alloc.label.data}`, {tile.SCALARS[buffer.element].name} {shape}: "
            f"{buffer.size_bytes:,} bytes ({stages}, "
            f"{f'{padding:,} of padding' if padding else 'no padding'})"
        )
    over = placement.peak_bytes - limit
    return [
        *lines,
        f"together {placement.peak_bytes:,} bytes: {over:,} more than the {limit:,} allowed",
    ]


def _at_most(depth: int, buffer: tile.Buffer) -> tile.Buffer:
    return replace(buffer, stages=min(buffer.stages, depth))


def remedies(kernel: tile.KernelOp, chip: Chip, tenants: Sequence[Tenant]) -> list[str]:
    """Changes that make the kernel fit. Each is tried with the allocator's own placement."""
    limit = budget(kernel, chip)

    def peak(change: Callable[[tile.Buffer], tile.Buffer], within: int = limit) -> int | None:
        changed = [replace(tenant, buffer=change(tenant.buffer)) for tenant in tenants]
        needed = economise(changed, within).peak_bytes
        return needed if needed <= within else None

    def fewer_stages(within: int) -> str | None:
        for depth in range(max(tenant.buffer.stages for tenant in tenants) - 1, 0, -1):
            if needed := peak(partial(_at_most, depth), within):
                change = f"with {depth} stages, `@pipeline(stages = {depth})`,"
                change = change if depth > 1 else "without `@pipeline`"
                return f"{change} it fits in {needed:,} bytes"
        return None

    found = list(filter(None, [fewer_stages(limit)]))
    padded = any(tenant.buffer.layout.kind == "padded" for tenant in tenants)
    if padded and (needed := peak(lambda buffer: replace(buffer, layout=PLAIN))):
        off = kernel.swizzle is not None and kernel.swizzle.data == "off"
        swizzle = "; without `@swizzle(off)` too, a swizzle does the same for free" * off
        found.append(f"without `@padstage` it fits in {needed:,} bytes{swizzle}")
    dynamic = chip.shared_bytes_per_block
    if kernel.dynshared is None and peak(lambda buffer: buffer, dynamic):
        found.append(
            f"with `@dynshared` it fits: the limit on {chip.name} is then {dynamic:,} bytes"
        )
    else:
        roomy = [c.name for c in CHIPS.values() if peak(lambda b: b, c.shared_bytes_per_block)]
        if roomy:
            under = "with `@dynshared` " * (kernel.dynshared is None)
            found.append(f"{under}it fits on {' and '.join(roomy)}")
        if kernel.dynshared is None:
            both = fewer_stages(dynamic)
            alone = f"`@dynshared` alone is not enough on {chip.name}: it allows {dynamic:,} bytes"
            found.append(f"with `@dynshared` and {both}" if both else alone)
    return found or ["use smaller tiles"]
