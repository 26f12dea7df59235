"""A kind, a seed and a number name one program and its settings."""

from random import Random

from generator.settings import draw_settings
from generator.thread_programs import thread_program
from generator.tile_programs import tile_program

KINDS = {"tile": tile_program, "thread": thread_program}


def draw_case(kind, seed, number, settings):
    random = Random(f"{kind}-{seed}-{number}")
    program = KINDS[kind](random)
    return program, [draw_settings(random, program) for _ in range(settings)]
