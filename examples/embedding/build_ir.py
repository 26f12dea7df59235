"""Build a tensor-core product in the tile dialect, with no Phobos source, and run it."""

import numpy as np
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, StringAttr, i8, i32, i64
from xdsl.ir import Block

import phobos
from phobos_dialects import tile

ROWS, DEPTH, STEP = 32, 512, 128

factor, result = MemRefType(i8, (ROWS, DEPTH)), MemRefType(i32, (ROWS, ROWS))
settings = {"threads": IntegerAttr(128, i64), "pipeline": StringAttr("on")}
kernel = tile.KernelOp("product", [factor, factor, result], settings)
A, B, C = kernel.parameters

with ImplicitBuilder(kernel.body):
    zero, depth, step = (arith.ConstantOp(IntegerAttr(n, i32)).result for n in (0, DEPTH, STEP))
    zeros = tile.SplatOp(zero, (ROWS, ROWS)).result
    with ImplicitBuilder(body := Block(arg_types=[i32, zeros.type])) as (k, total):
        staged = []
        for name, tensor in (("a", A), ("b", B)):
            buffer = tile.AllocOp(name, tile.BufferType.of((ROWS, STEP), i8), "staging").result
            tile.CopyOp(tile.SliceOp(tensor, [zero, k], (ROWS, STEP)).result, buffer)
            staged.append(buffer)
        scf.YieldOp(tile.DotOp(staged[0], staged[1], total, transposed=True))
    loop = scf.ForOp(zero, depth, step, [zeros], body)
    tile.StoreOp(loop.results[0], C)

# Layouts, stages, offsets and barriers are the passes' business.
product = phobos.compile(ModuleOp([kernel]))["product"]

a, b = np.random.default_rng(0).integers(-128, 128, (2, ROWS, DEPTH), np.int8)
c = np.empty((ROWS, ROWS), np.int32)
profile = product.simulate(1, a, b, c)
np.testing.assert_array_equal(c, a.astype(np.int32) @ b.T.astype(np.int32))
staging = product.tiles["a"]
print(f"`a` is {staging.layout}, in {staging.stages} stages; {profile.conflicts} conflicts")
