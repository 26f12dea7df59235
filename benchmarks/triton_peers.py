"""Peer kernels in Triton, compiled ahead of time for sm_80. Needs no GPU and no PyTorch.

Usage: python benchmarks/triton_peers.py OUT_DIR [--only NAME ...] [--cubin]

Writes OUT_DIR/NAME.ptx and OUT_DIR/triton_manifest.json (launch shape, dynamic shared
bytes, parameter lists, compile times). All arrays are dense, row-major and 16-byte aligned.
Only softmax masks its loads: elsewhere the sizes must be multiples of the tile.
"""

import argparse
import json
import re
import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def gemm(a, b, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, NK: tl.constexpr):
    """c[m,n] = a[m,k] @ b, with b stored as [n,k] if NK, else as [k,n]."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    pa = a + rows[:, None] * k + ks[None, :]
    if NK:  # noqa: SIM108
        pb = b + cols[None, :] * k + ks[:, None]
    else:
        pb = b + ks[:, None] * n + cols[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        pa += BK
        pb += BK if NK else BK * n
    tl.store(c + rows[:, None] * n + cols[None, :], acc.to(tl.float16))


@triton.jit
def q8_proj(
    a, da, w, ws, c, m, n, k,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TUNED: tl.constexpr,
):  # fmt: skip
    """c[m,n] = sum over 32-wide blocks g of f32(a[m,g] . w[n,g]) * ws[g,n] * da[g,m]."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, 32)
    pa = a + rows[:, None] * k + ks[None, :]
    pw = w + cols[None, :] * k + ks[:, None]
    pda = da + rows
    pws = ws + cols
    acc = tl.zeros((BM, BN), tl.float32)
    # Left alone, Triton pipelines only the loads that feed a dot; num_stages adds the scales.
    for _ in tl.range(0, k, BK, num_stages=3 if TUNED else None):
        for g in tl.static_range(BK // 32):
            a_tile = tl.load(pa + 32 * g)
            w_tile = tl.load(pw + 32 * g)
            if TUNED:  # Sum onto the bits of 1.5 * 2**23: exact, and an add replaces the convert.
                bias = tl.full((BM, BN), 0x4B400000, tl.int32)
                biased = tl.dot(a_tile, w_tile, bias, out_dtype=tl.int32)
                dots = biased.to(tl.float32, bitcast=True) - 12582912.0
            else:
                dots = tl.dot(a_tile, w_tile, out_dtype=tl.int32).to(tl.float32)
            w_scale = tl.load(pws + g * n)
            a_scale = tl.load(pda + g * m)
            acc += dots * w_scale[None, :] * a_scale[:, None]
        pa += BK
        pw += BK
        pda += BK // 32 * m
        pws += BK // 32 * n
    tl.store(c + rows[:, None] * n + cols[None, :], acc)


@triton.jit
def attention(q, k, v, o, seq, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """o = softmax(scale * q @ k^T) @ v, not causal; all four are [heads,seq,D]."""
    head = tl.program_id(1) * seq * D
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    keys = tl.arange(0, BN)
    ds = tl.arange(0, D)
    q_tile = tl.load(q + head + rows[:, None] * D + ds[None, :])
    pk = k + head + keys[None, :] * D + ds[:, None]
    pv = v + head + keys[:, None] * D + ds[None, :]
    scale2 = scale * 1.4426950408889634  # log2(e), so that exp2 can stand in for exp
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for _ in range(0, seq, BN):
        s = tl.dot(q_tile, tl.load(pk))
        new_top = tl.maximum(top, tl.max(s, 1) * scale2)
        p = tl.exp2(s * scale2 - new_top[:, None])
        decay = tl.exp2(top - new_top)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.float16), tl.load(pv), acc * decay[:, None])
        top = new_top
        pk += BN * D
        pv += BN * D
    tl.store(o + head + rows[:, None] * D + ds[None, :], (acc / total[:, None]).to(tl.float16))


@triton.jit
def softmax(x, y, n, BN: tl.constexpr):
    """y[m,n] = softmax of each row of x[m,n]; n <= BN and n is a multiple of 16."""
    cols = tl.arange(0, BN)
    at = tl.program_id(0) * n + cols
    row = tl.load(x + at, mask=cols < n, other=float("-inf"))
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, e / tl.sum(e, 0), mask=cols < n)


@triton.jit
def transpose(x, y, m, n, B: tl.constexpr):
    """y[n,m] = x[m,n]^T."""
    rows = tl.program_id(0) * B + tl.arange(0, B)
    cols = tl.program_id(1) * B + tl.arange(0, B)
    tile = tl.load(x + rows[:, None] * n + cols[None, :])
    tl.store(y + cols[:, None] * m + rows[None, :], tl.trans(tile))


@dataclass(frozen=True)
class Peer:
    """One specialisation of a kernel. `types` follows the kernel's run-time arguments."""

    kernel: Any
    types: str
    constants: dict[str, int]
    grid: tuple[str, str]
    warps: int
    stages: int = 3
    unaligned: tuple[str, ...] = ()  # arguments that need not be multiples of 16

    @property
    def argument_types(self) -> dict[str, str]:
        return dict(zip(self.kernel.arg_names, self.types.split(), strict=False))


def peers() -> dict[str, Peer]:
    """Every configuration, by the stem of its .ptx file."""
    out = {}
    for bk, warps, nk in [(64, 4, 1), (64, 8, 1), (32, 4, 1), (32, 8, 1), (64, 4, 0), (32, 4, 0)]:
        out[f"triton_gemm_128x128x{bk}_w{warps}" + ("" if nk else "_kn")] = Peer(
            gemm,
            "*fp16 *fp16 *fp16 i32 i32",
            {"BM": 128, "BN": 128, "BK": bk, "NK": nk},
            ("m/128", "n/128"),
            warps,
        )
    for (tile, warps), (bk, tuned) in product([(64, 4), (128, 8)], [(128, 0), (128, 1), (32, 0)]):
        out[f"triton_q8_{tile}x{tile}x{bk}_w{warps}" + ("_tuned" if tuned else "")] = Peer(
            q8_proj,
            "*i8 *fp32 *i8 *fp32 *fp32 i32 i32 i32",
            {"BM": tile, "BN": tile, "BK": bk, "TUNED": tuned},
            (f"m/{tile}", f"n/{tile}"),
            warps,
        )
    for d, bn, warps in [(64, 64, 4), (128, 64, 8), (128, 32, 4)]:
        out[f"triton_attn_d{d}_128x{bn}_w{warps}"] = Peer(
            attention,
            "*fp16 *fp16 *fp16 *fp16 i32 fp32",
            {"BM": 128, "BN": bn, "D": d},
            ("seq/128", "heads"),
            warps,
        )
    for bn, warps in [(1024, 4), (4096, 8)]:
        out[f"triton_softmax_f32_{bn}_w{warps}"] = Peer(
            softmax, "*fp32 *fp32 i32", {"BN": bn}, ("m", "1"), warps
        )
    for bits in (32, 16):
        out[f"triton_transpose_f{bits}_64x64_w4"] = Peer(
            transpose, f"*fp{bits} *fp{bits} i32 i32", {"B": 64}, ("m/64", "n/64"), 4
        )
    return out


def compile_peer(peer: Peer) -> Any:
    """Triton's compiled kernel, through Triton's own cache."""
    types = peer.argument_types
    hints = {
        (at,): [["tt.divisibility", 16]]
        for at, (name, kind) in enumerate(types.items())
        if kind != "fp32" and name not in peer.unaligned
    }
    signature = types | dict.fromkeys(peer.constants, "constexpr")
    options = {"num_warps": peer.warps, "num_stages": peer.stages, "enable_fp_fusion": True}
    source = ASTSource(peer.kernel, signature, peer.constants, hints)
    return triton.compile(source, GPUTarget("cuda", 80, 32), options)


def build(peer: Peer) -> tuple[Any, dict[str, Any]]:
    """Compile against an empty cache; return the compiled kernel and its manifest entry."""
    seconds: dict[str, float] = {}

    def listen(*, times: Any, **_: Any) -> None:
        seconds["frontend"] = times.ir_initialization / 1e6  # includes making the cache key
        seconds.update((stage, us / 1e6) for stage, us in times.lowering_stages)

    knobs = triton.knobs
    with tempfile.TemporaryDirectory() as cache, knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = cache
        knobs.compilation.listener = listen
        start = time.perf_counter()
        compiled = compile_peer(peer)
        seconds["total"] = round(time.perf_counter() - start, 6)

    # Triton appends two scratch pointers to the user's parameters. These kernels read neither.
    header = compiled.asm["ptx"].split(".entry", 1)[1].split(")", 1)[0]
    declared = re.findall(r"\.param \.(\w+).* (\w+)", header)
    scratch = {"global_scratch": "*i8", "profile_scratch": "*i8"}
    arguments = (peer.argument_types | scratch).items()
    return compiled, {
        "entry": compiled.metadata.name,
        "computes": peer.kernel.__doc__,
        "constants": peer.constants,
        "grid": [*peer.grid, "1"],
        "block": [32 * peer.warps, 1, 1],
        "stages": peer.stages,
        "dynamic_shared_bytes": compiled.metadata.shared,
        "params": [
            {"name": name, "type": kind, "ptx_name": ptx_name, "ptx_type": ptx_type}
            for (name, kind), (ptx_type, ptx_name) in zip(arguments, declared, strict=True)
        ],
        "compile_seconds": seconds,
    }


def main() -> None:
    table = peers()
    parser = argparse.ArgumentParser(description="Compile the Triton peer kernels for sm_80.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=table, metavar="NAME", default=list(table))
    parser.add_argument("--cubin", action="store_true", help="also keep Triton's own cubins")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    kernels = {}
    for name in args.only:
        compiled, kernels[name] = build(table[name])
        (args.out / f"{name}.ptx").write_text(compiled.asm["ptx"])
        if args.cubin:
            (args.out / f"{name}.cubin").write_bytes(compiled.asm["cubin"])
    manifest = {"triton": triton.__version__, "arch": "sm_80", "kernels": kernels}
    (args.out / "triton_manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    main()
