"""A kernel whose PTX and manifest follow the documented ABI, with no help from the compiler."""

from phobos.runtime.manifest import Manifest
from phobos.runtime.module import Module

PTX = """
.version 7.8
.target sm_80
.address_size 64
.visible .entry axpy(
  .param .u64 x0, .param .u64 x1, .param .u32 x2, .param .u32 x3, .param .u32 x4,
  .param .f32 a,
  .param .u64 y0, .param .u64 y1, .param .u32 y2, .param .u32 y3, .param .u32 y4)
{
  .reg .pred %p;
  .reg .b32 %r<4>;
  .reg .f32 %f<3>;
  .reg .b64 %d<3>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %tid.x;
  mad.lo.s32 %r2, %r0, 64, %r1;
  ld.param.u32 %r3, [y3];
  setp.ge.s32 %p, %r2, %r3;
  @%p ret;
  mul.wide.s32 %d2, %r2, 4;
  ld.param.u64 %d0, [x1];
  ld.param.u64 %d1, [y1];
  add.s64 %d0, %d0, %d2;
  add.s64 %d1, %d1, %d2;
  ld.param.f32 %f2, [a];
  ld.global.f32 %f0, [%d0];
  ld.global.f32 %f1, [%d1];
  fma.rn.f32 %f1, %f2, %f0, %f1;
  st.global.f32 [%d1], %f1;
  ret;
}
"""


def parameter(name, type, *dims, divisors=None, written=False, elementwise=True):
    return {
        "name": name,
        "type": type,
        "dims": dims,
        "divisors": divisors or [1] * len(dims),
        "read": True,
        "written": written,
        "elementwise": elementwise,
    }


def axpy(arch="sm_80", **changes):
    """A module with `axpy(X, a, Y)`, which does `Y += a * X`. `changes` edit its manifest."""
    summary = {
        "name": "axpy",
        "entry": "axpy",
        "threads": 64,
        "shared_bytes": 0,
        "dynamic_shared": False,
        "index_bits": 32,
        "constants": {"T": 64},
        "choices": {"T": [64]},
        "parameters": [
            parameter("X", "f32", "N"),
            parameter("a", "f32"),
            parameter("Y", "f32", "N", written=True),
        ],
        "tiles": [],
        "grid": [{"extent": "N", "step": 64}],
        "grid_reason": "",
    }
    manifest = Manifest.of(arch, [summary | changes])
    return Module(f"{PTX}\n{manifest.stamp}\n", manifest)
