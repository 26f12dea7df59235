"""A few generated programs of each kind. run.py checks as many as there is time for."""

from random import Random

import pytest
from generator.cases import KINDS, draw_case
from generator.checks import Failure, assembles, check, round_trips
from generator.settings import Settings
from generator.shrinking import shrink
from generator.static_conflicts import conflicts_agree
from generator.tile_programs import tile_program
from hypothesis import HealthCheck, Phase, given, seed
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import phobos

# Shrinking is left to run.py, which is given the kind and the number that Hypothesis reports.
quickly = hypothesis_settings(
    max_examples=5,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("kind", KINDS)
@seed(1)
@quickly
@given(number=st.integers(0, 10**6))
def test_every_setting_gives_numpys_result(kind, number):
    program, (first, second) = draw_case(kind, seed=0, number=number, settings=2)
    check(program, first, extras=[assembles, conflicts_agree])
    check(program, second)


@pytest.mark.parametrize("kind", KINDS)
def test_printed_ir_compiles_to_the_same_ptx(kind):
    program, (settings,) = draw_case(kind, seed=0, number=1, settings=1)
    check(program, settings, extras=[round_trips])


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    compile = phobos.compile

    def forgets_to_add(source, **options):
        return compile(source.replace("] += ", "] = "), **options)

    monkeypatch.setattr(phobos, "compile", forgets_to_add)
    settings = Settings(padstage=True)
    with pytest.raises(Failure, match="wrong result") as caught:
        for number in range(100):
            program = tile_program(Random(number))
            if "] += " in program.source("") and program.source("").count("\n") < 12:
                check(program, settings)
    _, settings, failure = shrink(program, settings, caught.value)
    assert len(failure.source) < len(caught.value.source)
    assert failure.source.count("] += ") == 1
    assert settings == Settings()
