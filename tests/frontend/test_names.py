"""Any name that the language or the file system allows gets through LLVM, ptxas and a launch."""

import numpy as np
import pytest

import phobos
from phobos.compiler.ptxas import assemble

KERNEL = "kernel {}(Ä: tensor<f32>[Ñ], größe: f32) {{\n  assert(größe > 0.0)\n  Ä[0] = größe\n}}\n"
NAMES = ["größe", "核", "ld", "exit", "sin", "fmodf", "malloc", "vprintf", "_", "WARP_SZ", "A7"]


def test_a_kernel_may_have_any_name(tmp_path):
    phobos.compile("".join(map(KERNEL.format, NAMES)), debug=True).save(tmp_path / "all.ptx")
    module = phobos.load(tmp_path / "all.ptx")
    assemble(module.ptx, module.arch)
    for number, name in enumerate(NAMES, start=1):
        x = np.zeros(1, np.float32)
        module[name].simulate(1, x, float(number))
        assert x[0] == number


@pytest.mark.parametrize("name", ['a "b" it\'s.ph', "größe 核.ph", "back\\slash{;}.ph"])
def test_a_file_may_have_any_name(name):
    module = phobos.compile(phobos.frontend.Source(KERNEL.format("k"), name), debug=True)
    assemble(module.ptx, module.arch)
    with pytest.raises(phobos.SimulationError) as raised:
        module["k"].simulate(1, np.zeros(1, np.float32), -1.0)
    assert f"{name}:2" in str(raised.value)
