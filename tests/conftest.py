"""Settings for every test, and for the processes that tests start."""

import os

# The user's cache is neither read nor written; tests of the cache name a folder of their own.
os.environ["PHOBOS_CACHE"] = "off"
os.environ["PHOBOS_VERIFY"] = "1"
