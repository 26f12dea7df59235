"""Edits of tile IR that passes are made of."""
