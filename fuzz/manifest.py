"""Fuzz `phobos.load` with manifests, beside PTX that has lost the stamp which would refuse them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
from campaign import fuzz, saved

with atheris.instrument_imports(include=["phobos"]):
    from phobos.runtime.module import load

folder = TemporaryDirectory()
ptx = Path(folder.name) / "kernel.ptx"
headers = (path.read_text().partition("{")[0] for path in saved(".ptx"))
ptx.write_text("".join(headers).replace("Phobos manifest", ""))


def read(data: bytes) -> None:
    ptx.with_suffix(".json").write_bytes(data)
    module = load(ptx)
    module.manifest.to_json()
    for kernel in module.kernels.values():
        repr(kernel)


fuzz("manifest", read, lambda: [path.read_bytes() for path in saved(".json")])
