"""Phobos, a tile language for GPU kernels."""
