"""Counts, against published figures for the banks and the sectors."""

import json

import numpy as np
import pytest

LOADS = {2: "u16 %h0", 4: "u32 %r0", 8: "u64 %d0", 16: "v2.u64 {%d0, %d1}"}


@pytest.mark.parametrize(
    ("width", "pitch", "shift", "wavefronts", "ideal"),
    [
        (4, 4, 0, 1, 1),
        (4, 8, 0, 2, 1),
        (4, 128, 0, 32, 1),
        (4, 0, 0, 1, 1),
        (2, 2, 0, 1, 1),
        (8, 8, 0, 2, 2),
        (8, 8, 1, 1, 1),
        (16, 16, 0, 4, 4),
        (16, 128, 0, 32, 4),
        (16, 0, 0, 2, 2),
    ],
)
def test_wavefronts_of_a_load(launch, width, pitch, shift, wavefronts, ideal):
    body = (
        f"shr.u32 %r1, %t, {shift}; mul.lo.u32 %r1, %r1, {pitch}; ld.shared.{LOADS[width]}, [%r1];"
    )
    profile = launch(body, threads=32, grid=3)
    counts = {"requests": 3, "wavefronts": 3 * wavefronts, "ideal": 3 * ideal, "bytes": 96 * width}
    assert profile.to_dict()["shared"]["ld"] == counts
    assert profile.conflicts == 3 * (wavefronts - ideal)


@pytest.mark.parametrize(("pitch", "per_matrix"), [(16, 1), (32, 2), (64, 4), (128, 8), (80, 1)])
def test_wavefronts_of_ldmatrix(launch, pitch, per_matrix):
    body = f"""mul.lo.u32 %r1, %t, {pitch};
        ldmatrix.sync.aligned.m8n8.x2.shared.b16 {{%r2, %r3}}, [%r1];"""
    counts = launch(body, threads=32).shared["ldmatrix"]
    assert (counts.wavefronts, counts.ideal, counts.bytes) == (2 * per_matrix, 2, 256)


@pytest.mark.parametrize(
    ("width", "pitch", "offset", "sectors"),
    [(4, 4, 0, 4), (4, 4, 4, 5), (16, 16, 0, 16), (4, 32, 0, 32)],
)
def test_sectors(launch, width, pitch, offset, sectors):
    body = f"mad.wide.u32 %d2, %t, {pitch}, %a0; ld.global.{LOADS[width]}, [%d2+{offset}];"
    counts = launch(body, np.zeros(1024, np.uint8), threads=32).to_dict()["global"]["ld"]
    assert counts == {"requests": 1, "sectors": sectors, "bytes": 32 * width}


def test_counts_by_instruction_and_by_the_kernels_own_lines(launch):
    body = """shr.u32 %r1, %t, 5; mad.lo.u32 %r1, %r1, 12, 4; mul.lo.u32 %r1, %r1, %t;
        .loc 1 7 3
        st.shared.u32 [%r1], 0; bar.sync 0;
        .loc 2 50 1, function_name $L__info_string0, inlined_at 1 7 3
        setp.lt.u32 %p0, %t, 3; @%p0 st.shared.u32 [%r1], 0;"""
    profile = launch(body)
    strided, guarded = profile.shared_instructions
    assert (strided.file, strided.line, strided.column, strided.op) == ("demo.ph", 7, 3, "st")
    assert (strided.wavefronts, strided.worst, guarded.requests) == (5, (4, 1), 1)
    line = {"line": 7, "op": "st", "requests": 3, "wavefronts": 6, "ideal": 3}
    assert profile.to_dict()["lines"] == [line]


def test_instructions_and_barriers_count_once_for_each_warp_that_runs_them(launch):
    empty = launch("", threads=96, grid=2).instructions
    body = "setp.ge.u32 %p0, %t, 33; @%p0 bra over; add.u32 %r0, %t, 1; over: bar.sync 0;"
    profile = launch(body, threads=96, grid=2)
    assert (profile.instructions - empty, profile.barriers) == (2 * (3 * 3 + 2), 6)


def test_every_key_is_there_when_nothing_ran(launch):
    shared = {"requests": 0, "wavefronts": 0, "ideal": 0, "bytes": 0}
    global_ = {"requests": 0, "sectors": 0, "bytes": 0}
    assert json.loads(json.dumps(launch("", grid=0).to_dict())) == {
        "shared": dict.fromkeys(["ld", "st", "ldmatrix", "cp.async"], shared),
        "global": dict.fromkeys(["ld", "st", "cp.async"], global_),
        "instructions": 0,
        "mma": 0,
        "barriers": 0,
        "lines": [],
    }
