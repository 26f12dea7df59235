"""Flash attention, the example's and the library's, with a ragged last block of keys."""

import flash_attention
import numpy as np
import pytest
from harness import followed_by_nans, nans, product

LIBRARY = """
@autotune(D in [64], BR in [64], BC in [64])
@launch(128)
@tensorcore @dynshared @pipeline
kernel attend(Q: tensor<f16>[M, D], K: tensor<f16>[N, D], V: tensor<f16>[N, D],
              O: tensor<f16>[M, D], scale: f32) {
  let top = ctx.block.x * BR
  var q = Q[top :+ BR, :]
  var acc: tile<f32>[BR, D] = 0.0
  attention(acc, q, K, V, scale, BR, BC)
  O[top :+ BR, :] = acc
}
"""


def assert_clean_and_in_registers(launch, *tiles):
    assert (launch.profile.conflicts, launch.spills) == (0, 0)
    assert {launch.kernel.tiles[name].space for name in tiles} == {"registers"}
    # Only the finished output may cross shared memory, to leave in whole rows.
    assert all(line.startswith("O[") for line in launch.lines(lambda op, counts: op == "st"))
    assert launch.profile.mma > 0


@pytest.mark.parametrize("head_size", [64, 96, 128])
def test_the_causal_example(head_size, session):
    flash_attention.run(session, tokens=209, heads=2, head_size=head_size)
    assert_clean_and_in_registers(*session.launches, "s", "acc")


@pytest.mark.parametrize("head_size", [64, 96, 128])
def test_the_library_function(head_size, session):
    q, k, v = (
        followed_by_nans(session.normal((rows, head_size), np.float16)) for rows in (70, 209, 209)
    )
    out, scale = nans(q.shape, np.float16), head_size**-0.5
    session.launch(session.compile_text(LIBRARY, D=head_size)["attend"], q, k, v, out, scale)
    weights = np.exp(scale * product(q, k.T))
    expected = product(weights / weights.sum(axis=1, keepdims=True), v)
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-3)
    assert_clean_and_in_registers(*session.launches, "attention.s", "attention.last_s", "acc")
