from math import gcd

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phobos_dialects.layout.banks import Cost, Pattern
from phobos_dialects.layout.cute import Swizzle
from phobos_dialects.layout.shared import Storage, clearing_mode_bytes, mode_layout

LANE = np.arange(32)


def cost(addresses, width, active=True, is_load=True):
    addresses = np.reshape(addresses, (-1, 32))
    running = np.broadcast_to(active, addresses.shape)
    return Pattern(addresses * 0, addresses, running, width, is_load).cost(Storage(1, 1 << 20))


@pytest.mark.parametrize(
    ("width", "addresses", "wavefronts"),
    [
        (4, 4 * LANE, 1),
        (4, 8 * LANE, 2),
        (4, 128 * LANE, 32),
        (4, 0 * LANE, 1),
        (2, 2 * LANE, 1),
        (8, 8 * LANE, 2),
        (8, 8 * (LANE >> 1), 1),
        (16, 16 * LANE, 4),
        (16, 128 * LANE, 32),
        (16, 0 * LANE, 2),
    ],
)
def test_known_loads(width, addresses, wavefronts):
    assert cost(addresses, width).wavefronts == wavefronts


def test_stores_never_merge_their_phases():
    assert cost(8 * (LANE >> 1), 8, is_load=False) == Cost(1, 2, 2, 1)


def test_idle_lanes_phases_and_requests_cost_nothing():
    assert cost(128 * LANE, 16, active=LANE < 5) == Cost(1, 5, 1, 5)
    assert cost(128 * LANE, 16, active=False) == Cost(0, 0, 0, 1)


def test_each_request_merges_or_not_on_its_own():
    addresses = np.stack([16 * LANE, 128 * (LANE >> 1)])
    pattern = Pattern(addresses * 0, addresses, addresses >= 0, 16, merges=True)
    assert pattern.phase_lanes.tolist() == [8, 16]
    assert pattern.ways(Storage(1, 4096)).tolist() == [[1, 1, 1, 1], [8, 8, 0, 0]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([1, 2, 4, 8, 16]), st.integers(0, 1 << 16))
def test_a_store_costs_its_fullest_bank_in_each_phase(width, seed):
    rng = np.random.default_rng(seed)
    addresses, active = width * rng.integers(0, 200, 32), rng.random(32) < 0.8
    expected = 0
    for phase in LANE.reshape(max(1, width // 4), -1):
        words = {(addresses[n] + byte) // 4 for n in phase if active[n] for byte in range(width)}
        expected += max(sum(word % 32 == bank for word in words) for bank in range(32))
    assert cost(addresses, width, active, is_load=False).wavefronts == expected


@pytest.mark.parametrize("granules", range(1, 65))
def test_ldmatrix_conflicts_by_the_pitch_unless_in_its_mode(granules):
    pitch, rows = 16 * granules, np.tile(LANE, (granules, 1))
    ldmatrix = Pattern(rows, rows * 0 + 16 * np.arange(granules)[:, None], rows >= 0, 16)
    assert ldmatrix.cost(Storage(32, pitch)).ways == gcd(granules, 8)
    swizzled = Storage(32, pitch, mode_layout(pitch, clearing_mode_bytes(pitch)))
    assert ldmatrix.cost(swizzled).conflicts == 0


@pytest.mark.parametrize(("pitch", "ways"), [(128, 1), (256, 2), (512, 4), (144, 8)])
def test_the_128_byte_swizzle_suits_one_pitch(pitch, ways):
    assert cost(Swizzle(3, 4, 3)(pitch * LANE), 16, is_load=False).ways == ways
