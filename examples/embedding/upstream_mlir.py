"""Hand a kernel to upstream MLIR: as typed tile IR, and as NVVM in the host's own context."""

from pathlib import Path

from mlir import ir
from mlir.dialects import irdl
from mlir.passmanager import PassManager

import phobos
from phobos_dialects.tile.irdl import DESCRIPTION, typed_text

tiles = phobos.frontend.parse(Path(__file__).with_name("average.ph"))

with ir.Context() as context:
    irdl.load_dialects(ir.Module.parse(DESCRIPTION.read_text()))
    typed = ir.Module.parse(typed_text(tiles))
    for op in typed.body.operations[0].regions[0].blocks[0]:
        if op.operation.name == "tile.load":
            print("MLIR sees a load from", op.operands[0].type)

    lowered = phobos.to_mlir(phobos.lower(tiles), context)
    PassManager.parse("builtin.module(canonicalize,cse)").run(lowered.operation)
    print("and, once lowered, a", lowered.body.operations[0].operation.name)
