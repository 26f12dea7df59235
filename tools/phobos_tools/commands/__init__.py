"""One file for each command of `phobos`."""
