"""Type checking and emission of tile IR, in one walk over an expanded kernel."""
