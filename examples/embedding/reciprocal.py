"""An out-of-tree pass, and a `phobos-opt` that knows it.

python reciprocal.py kernel.ph -p tile-promote,divide-by-reciprocal
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f32
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from phobos_dialects import tile
from phobos_tools.opt_main import PhobosOpt


class ByPowerOfTwo(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.DivfOp, rewriter: PatternRewriter) -> None:
        splat = op.rhs.owner
        if not isinstance(splat, tile.SplatOp) or splat.value.type != f32:
            return
        constant = splat.value.owner
        if not isinstance(constant, arith.ConstantOp) or not isinstance(constant.value, FloatAttr):
            return
        # Any other reciprocal would be rounded, and change the result.
        fraction, exponent = math.frexp(divisor := constant.value.value.data)
        if abs(fraction) != 0.5 or abs(exponent) > 126:
            return
        factor = arith.ConstantOp(FloatAttr(1 / divisor, f32))
        factors = tile.SplatOp(factor.result, tile.shape_of(op.result.type))
        ops = [factor, factors, arith.MulfOp(op.lhs, factors.result)]
        for new in ops:
            new.location = op.location  # diagnostics and profiles keep their source line
        rewriter.replace(op, ops)


@dataclass(frozen=True)
class DivideByReciprocal(ModulePass):
    """Multiplies where a tile is divided by a power of two. It goes before `tile-distribute`."""

    name = "divide-by-reciprocal"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(ByPowerOfTwo()).rewrite_module(op)


class ExtendedOpt(PhobosOpt):
    def register_all_passes(self) -> None:
        super().register_all_passes()
        self.register_pass(DivideByReciprocal.name, lambda: DivideByReciprocal)


if __name__ == "__main__":
    ExtendedOpt().run()
