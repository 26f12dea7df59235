"""Explanations and pictures of what the compiler does with shared memory."""
