"""`python -m phobos_tools`, for an environment whose scripts are not on PATH."""

import sys

from phobos_tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
