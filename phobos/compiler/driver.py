"""`phobos.compile` and `phobos.lower`. The compiler itself is imported only on a cache miss."""

import gc
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from phobos.compiler import cache, inputs
from phobos.compiler.options import Options
from phobos.errors import PhobosError
from phobos.frontend.source import Source
from phobos.runtime.module import Module

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from phobos.compiler.compilation import Compilation

Program: TypeAlias = "str | PathLike[str] | Source | ModuleOp"


def compile(
    source: Program,
    arch: str | None = None,
    constants: Mapping[str, int] | None = None,
    *,
    debug: bool = False,
    passes: "Sequence[ModulePass] | None" = None,
    disable_passes: Iterable[str] = (),
    dump_ir: str | PathLike[str] | None = None,
    filename: str | None = None,
) -> Module:
    """Compile source text, a `Path`, or a `ModuleOp` (which is left unchanged) to PTX.

    `arch` defaults to the chip that the IR records, or else sm_80. `constants` overrides
    `@autotune` names. `debug` keeps `print` and `assert`. `passes` is an edited
    `phobos_passes.pipeline(arch)`. `dump_ir` names a folder for the IR after each pass.
    """
    options = Options.checked(arch, constants, debug, disable_passes)
    program = _read(source, filename)
    entry = None
    if isinstance(program, Source) and passes is None and dump_ir is None:
        entry = cache.module_entry(program, options)
    if entry is not None and (module := cache.read_module(entry)) is not None:
        return module
    with _collector_paused():
        compilation = start(program, options)
        compilation.lower(passes, None if dump_ir is None else Path(dump_ir))
        module = compilation.finish()
    if entry is not None:
        cache.write_module(entry, module)
    return module


def lower(
    source: Program,
    arch: str | None = None,
    constants: Mapping[str, int] | None = None,
    *,
    debug: bool = False,
    passes: "Sequence[ModulePass] | None" = None,
    disable_passes: Iterable[str] = (),
    dump_ir: str | PathLike[str] | None = None,
    filename: str | None = None,
) -> "ModuleOp":
    """As `compile`, but stop at the GPU, NVVM and LLVM dialects. Does not import MLIR."""
    options = Options.checked(arch, constants, debug, disable_passes)
    compilation = start(_read(source, filename), options)
    return compilation.lower(passes, None if dump_ir is None else Path(dump_ir))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that a compilation allocates lives to its end, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def start(program: "Source | ModuleOp", options: Options) -> "Compilation":
    try:
        from phobos.compiler.compilation import Compilation
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "xdsl":
            raise
        raise PhobosError(
            "this installation has the runtime but not the compiler: xDSL is missing\n"
            "help: install Phobos again with its dependencies, or compile on another machine and "
            "load the saved PTX here"
        ) from None
    return Compilation.of(program, options)


def _read(source: Program, filename: str | None) -> "Source | ModuleOp":
    builtin = sys.modules.get("xdsl.dialects.builtin")  # whoever holds a ModuleOp has imported it
    if builtin is not None and isinstance(source, builtin.ModuleOp):
        return cast("ModuleOp", source)
    return inputs.read(cast("str | PathLike[str] | Source", source), filename)
