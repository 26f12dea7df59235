"""The IR of the Phobos compiler."""
