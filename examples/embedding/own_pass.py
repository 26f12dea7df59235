"""Take the frontend's IR, run a pass of your own between ours, and get PTX."""

from pathlib import Path

import numpy as np
from reciprocal import DivideByReciprocal

import phobos
import phobos_passes

ir = phobos.frontend.parse(Path(__file__).with_name("average.ph"))
print("the frontend made:", ", ".join(sorted({op.name for op in ir.walk()})))

passes = phobos_passes.pipeline("sm_80")
passes.insert([step.name for step in passes].index("tile-distribute"), DivideByReciprocal())
module = phobos.compile(ir, passes=passes)

x, y = np.random.default_rng(0).random((2, 1000), np.float32)
out = np.empty_like(x)
module["average"](x, y, out)
np.testing.assert_array_equal(out, (x + y) / 2)
print("the PTX agrees with NumPy")
