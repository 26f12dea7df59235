# ruff: noqa: F821  (lit defines `config` and `lit_config`)
import os
import sysconfig
from pathlib import Path

import lit.formats

here = Path(__file__).parent
packages = Path(sysconfig.get_path("purelib"))

config.name = "phobos"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".ph"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = lit_config.params.get("out") or str(here.parent / "build" / "lit")

# `mlir-opt` and `ptxas` come from wheels, which keep them out of the environment's own bin folder.
tools = [sysconfig.get_path("scripts"), packages / "mlir" / "bin", *packages.glob("nvidia/*/bin")]
config.environment["PATH"] = os.pathsep.join(
    map(str, [*tools, os.environ["PATH"], packages / "llvm" / "bin"])
)
config.environment["PHOBOS_CACHE"] = "off"
config.environment["PHOBOS_VERIFY"] = "1"
