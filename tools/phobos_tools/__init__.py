"""The commands `phobos` and `phobos-opt`."""
