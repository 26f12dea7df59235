"""Tokens to a syntax tree, by recursive descent. An error costs only its own statement."""

from phobos.frontend.parser.items import parse_program

__all__ = ["parse_program"]
