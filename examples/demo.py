"""Compile a Q8_0 projection, run its PTX on the CPU, and show what the swizzle saves."""

from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

import phobos

SOURCE = Path(__file__).with_name("q8_projection.ph")
TOKENS, OUTPUTS, DEPTH = 200, 128, 1024
LAYOUTS = {
    "swizzled": "@swizzle",
    "padded": "@swizzle(off) @padstage",
    "plain": "@swizzle(off)",
}


def quantized(values):
    """Q8_0: signed bytes, and one scale for each 32 along a row."""
    groups = values.reshape(len(values), -1, 32)
    scales = np.abs(groups).max(axis=2) / 127
    quants = np.rint(groups / scales[..., None]).astype(np.int8)
    return quants.reshape(values.shape), scales


def restored(quants, scales):
    return quants * scales.astype(np.float64).repeat(32, axis=1)


def main():
    random = np.random.default_rng(0)
    x, xs = quantized(random.standard_normal((TOKENS, DEPTH), np.float32))
    w, ws = quantized(random.standard_normal((OUTPUTS, DEPTH), np.float32))
    expected = restored(x, xs) @ restored(w, ws).T

    console = Console(highlight=False)
    console.print(
        f"Compiling {SOURCE.name} for sm_80, and running its PTX in the simulator:\n"
        f"{TOKENS} tokens through a {OUTPUTS} x {DEPTH} Q8_0 matrix.\n"
    )
    table = Table(title="Simulated counts, not GPU timings", title_justify="left")
    table.add_column("operand\ntiles")
    headings = "shared\nbytes", "wavefronts per\nldmatrix matrix", "bank\nconflicts"
    for heading in (*headings, "largest error\nagainst NumPy"):
        table.add_column(heading, justify="right")

    for layout, swizzle in LAYOUTS.items():
        # The same depth of pipeline for each, so that their bytes compare.
        attributes = f"@pipeline(stages = 3) {swizzle}"
        source = SOURCE.read_text().replace("@pipeline @swizzle", attributes)
        kernel = phobos.compile(source, filename=SOURCE.name)["q8_projection"]
        y = np.full(expected.shape, np.nan, np.float32)
        profile = kernel.simulate(None, x, xs, w, ws.T.copy(), y)
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
        loads = profile.shared["ldmatrix"]
        table.add_row(
            layout,
            f"{kernel.shared_bytes:,}",
            f"{loads.wavefronts / loads.ideal:g}",
            f"{profile.conflicts:,}",
            f"{np.abs(y - expected).max():.1e}",
        )

    console.print(table)
    console.print("\nAll three match NumPy. A conflict is an avoidable pass over the banks.")


if __name__ == "__main__":
    main()
