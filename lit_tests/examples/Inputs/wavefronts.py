"""Turns the output of `phobos run --json` into a line for each kind of shared access."""

import json
import sys

for op, counts in json.load(sys.stdin)["shared"].items():
    print(
        f"{op}: {counts['requests']} requests, {counts['wavefronts'] - counts['ideal']} conflicts"
    )
