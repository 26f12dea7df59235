"""Analyses: each reads the IR, returns plain data, and changes nothing."""
