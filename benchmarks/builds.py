"""Compiles a case with both compilers. Needs no GPU."""

from dataclasses import replace

import triton_peers
from suite import Case

import phobos
from phobos.runtime.manifest import Manifest, Parameter, Signature

_SCALAR_TYPES = {"i32": "i32", "fp32": "f32"}


def compile_case(case: Case, arch: str = "sm_80") -> tuple[phobos.Module, phobos.Module | None]:
    """Ours, and Triton's for sm_80 if the case has a peer."""
    ours = phobos.compile(case.source(), arch, case.constants)
    if case.peer is None:
        return ours, None
    peer = triton_peers.peers()[case.peer]
    constants, warps = {**peer.constants, **case.peer_constants}, ours.select(None).threads // 32
    return ours, _as_module(replace(peer, constants=constants, warps=warps))


def _as_module(peer: triton_peers.Peer) -> phobos.Module:
    """With its pointers declared as i64 scalars, our runtime can save, load and launch it."""
    compiled = triton_peers.compile_peer(peer)
    types = peer.argument_types | {"global_scratch": "*i8", "profile_scratch": "*i8"}
    parameters = tuple(
        Parameter(
            name, "i64" if kind[0] == "*" else _SCALAR_TYPES[kind], (), (), True, False, False
        )
        for name, kind in types.items()
    )
    signature = Signature(
        name=compiled.metadata.name,
        entry=compiled.metadata.name,
        threads=32 * peer.warps,
        shared_bytes=compiled.metadata.shared,
        dynamic_shared=True,
        index_bits=64,
        constants=peer.constants,
        choices={},
        parameters=parameters,
        tiles=(),
        grid=None,
        grid_reason="Triton compiled it",
    )
    return phobos.Module(compiled.asm["ptx"], Manifest("sm_80", (signature,)))
