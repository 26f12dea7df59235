"""The state spaces, and the checks and counts on each."""
