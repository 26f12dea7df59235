"""Compiled kernels: their manifest, the checks on a launch, and the GPU. Needs NumPy alone."""
