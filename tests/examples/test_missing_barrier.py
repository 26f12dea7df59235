"""Thread-level code that forgets a `barrier()`, or puts one where not every thread goes."""

import numpy as np
import pytest

import phobos

REVERSE = """\
@launch(64)
kernel reverse(X: tensor<f32>[64], Y: tensor<f32>[64]) {
  var t: tile<f32>[64]
  t[ctx.thread] = X[ctx.thread]
  BETWEEN
  Y[ctx.thread] = t[63 - ctx.thread]
}
"""


def reverse(between):
    kernel = phobos.compile(REVERSE.replace("BETWEEN", between), filename="reverse.ph")["reverse"]
    y = np.zeros(64, np.float32)
    kernel.simulate(1, np.arange(64, dtype=np.float32), y)
    return y


def test_with_the_barrier_threads_exchange_values():
    np.testing.assert_array_equal(reverse("barrier()"), np.arange(64)[::-1])


def test_without_it_the_race_names_both_lines():
    with pytest.raises(phobos.SimulationError) as caught:
        reverse("")
    assert caught.value.kind == "race"
    assert "reverse.ph:4" in str(caught.value)
    assert "reverse.ph:6" in str(caught.value)


@pytest.mark.parametrize("statement", ["barrier()", "Y[:] = X[:]"])
def test_a_block_wide_statement_under_a_per_thread_condition_does_not_compile(statement):
    with pytest.raises(phobos.CompileError) as caught:
        reverse(f"if ctx.thread < 7 {{ {statement} }}")
    assert caught.value.diagnostics[0].line == 5


def test_a_dot_of_weights_that_threads_are_still_decoding_does_not_compile(session):
    session.edit = lambda source: source.replace("barrier()", "")
    with pytest.raises(phobos.CompileError, match=r"(?s)`w`.*barrier\(\)"):
        session.compile("iq2_xxs_projection")
