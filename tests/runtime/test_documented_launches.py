"""The code in docs/api.md and docs/manifest.md does what those pages say."""

import ctypes
import json
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from fake_gpu import library

from phobos.runtime import device

DOCS = Path(__file__).parents[2] / "docs"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(block("api.md", "python").replace("jobs=1", "jobs=1, device='cpu'"), {})
    return Path("scale.ptx").read_bytes(), json.loads(Path("scale.json").read_text())["kernels"][0]


def test_the_c_example_launches_the_saved_kernel(saved, fake_gpu, tmp_path):
    wheels = find_spec("nvidia").submodule_search_locations
    header = next(path for root in wheels for path in Path(root).glob("*/include/cuda.h"))
    calls = ["cuModuleLoadDataEx", "cuModuleGetFunction", "cuFuncSetAttribute", "cuLaunchKernel"]
    # The stand-in exports no symbols, so each call goes through a pointer of cuda.h's type.
    pointers = [f"__typeof__({name}) *fake_{name};\n#define {name} fake_{name}\n" for name in calls]
    source = "".join(["#include <cuda.h>\n", *pointers, block("manifest.md", "c")])
    command = ["cc", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{header.parent}", "-xc", "-"]
    subprocess.run([*command, "-o", "host.so"], input=source.encode(), check=True)
    host = ctypes.CDLL(str(tmp_path / "host.so"))
    for name in calls:
        address = ctypes.cast(library().functions[name.encode()], ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(host, f"fake_{name}").value = address

    ptx, kernel = saved
    values = np.arange(100 * 64, dtype="f4").reshape(100, 64)
    x, y = fake_gpu.array(values).host, fake_gpu.array(0 * values).host
    addresses = [ctypes.c_uint64(array.ctypes.data) for array in (x, y)]
    facts = (
        kernel["grid"][0]["step"],
        kernel["threads"],
        kernel["dynamic_shared"] * kernel["shared_bytes"],
    )
    with device.device(0).current():
        assert host.launch_scale(ptx, *addresses, 100, ctypes.c_float(3), *facts) == 0
    np.testing.assert_array_equal(y, 3 * values)
