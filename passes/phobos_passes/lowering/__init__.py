"""Tile ops to `nvvm`, `llvm`, `arith` and `scf`, one family of ops a file.

A tile value becomes the list of the scalars that one thread holds of it.
"""
