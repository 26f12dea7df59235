"""The int8 projection: the swizzle, padding and the budget together."""

import numpy as np
import pytest
from harness import build
from kernel_sources import projection, run_projection

import phobos

COPY_OUT = "SPY[col :+ TN, k :+ 128] = w"


def test_operand_tiles_are_swizzled_unasked_and_nothing_conflicts():
    kernel = build(projection(), may_spill=False, TM=64, THREADS=128)
    assert [kernel.tiles[name].layout for name in "xw"] == ["swizzled", "swizzled"]
    assert kernel.tiles["total"].space == "registers"
    profile, _, _ = run_projection(kernel)
    assert profile.conflicts == 0
    assert profile.to_dict()["shared"]["ldmatrix"]["requests"] > 0


def test_without_the_swizzle_ldmatrix_takes_eight_times_the_wavefronts():
    profile, _, _ = run_projection(build(projection("@swizzle(off)"), TM=64, THREADS=128))
    counts = profile.to_dict()["shared"]["ldmatrix"]
    assert counts["wavefronts"] == 8 * counts["ideal"] > 0


def test_copying_a_tile_out_fails_the_assertion_at_the_copy():
    source = projection("@swizzle", COPY_OUT)
    with pytest.raises(phobos.CompileError) as caught:
        phobos.compile(source)
    (diagnostic,) = caught.value.diagnostics
    assert diagnostic.message == (
        "`@swizzle` cannot swizzle tile `w`: something reads it that cannot apply the permutation"
    )
    assert source.splitlines()[diagnostic.line - 1].strip() == COPY_OUT


def test_unasserted_the_copied_tile_is_plain_and_both_outputs_are_right():
    kernel = build(projection("", COPY_OUT))
    assert [kernel.tiles[name].layout for name in "xw"] == ["swizzled", "plain"]
    _, w, spy = run_projection(kernel)
    np.testing.assert_array_equal(spy, w)


def test_under_swizzle_all_the_copy_follows_the_permutation():
    kernel = build(projection("@swizzle(all)", COPY_OUT))
    profile, w, spy = run_projection(kernel)
    np.testing.assert_array_equal(spy, w)
    assert (kernel.tiles["w"].layout, profile.conflicts) == ("swizzled", 0)


def test_swizzled_stages_are_not_padded_and_fill_the_budget_exactly():
    kernel = build(projection("@padstage @pipeline"), may_spill=False)
    assert kernel.shared_bytes == 49_152
    assert [(kernel.tiles[n].layout, kernel.tiles[n].stages) for n in "xw"] == [("swizzled", 2)] * 2
    assert run_projection(kernel)[0].conflicts == 0


def test_padded_stages_do_not_fit_and_the_error_says_what_would():
    with pytest.raises(phobos.CompileError) as caught:
        phobos.compile(projection("@padstage @pipeline @swizzle(off)"))
    assert "55296 bytes" in caught.value.diagnostics[0].message
    assert "without `@padstage` it fits in 49,152 bytes" in str(caught.value)
    assert "with `@dynshared` it fits" in str(caught.value)


def test_with_dynamic_shared_memory_padded_stages_fit_and_are_clean():
    kernel = build(projection("@padstage @pipeline @swizzle(off) @dynshared"))
    assert [kernel.tiles[name].layout for name in "xw"] == ["padded", "padded"]
    assert run_projection(kernel)[0].conflicts == 0


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_scales_are_fetched_ahead_for_every_trip_count(stages):
    kernel = build(projection(f"@dynshared @pipeline(stages = {stages})"), TM=64, THREADS=128)
    assert kernel.tiles["XS.prefetch"].stages == kernel.tiles["WS.prefetch"].stages == stages
    for trips in range(stages + 2):
        profile, _, _ = run_projection(kernel, 64, 64, 128 * trips)
        assert profile.to_dict()["global"]["ld"]["requests"] == profile.conflicts == 0
