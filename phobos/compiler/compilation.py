"""One program on its way from source to PTX."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from phobos_passes.summary import summaries
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from phobos import frontend
from phobos.compiler import inputs
from phobos.compiler.options import Options, refusal
from phobos.compiler.reporting import located, reporting
from phobos.compiler.verifier import verify
from phobos.errors import PhobosError
from phobos.frontend.source import UNNAMED, Source
from phobos.runtime.files import write_files
from phobos.runtime.manifest import Manifest
from phobos.runtime.module import Module
from phobos_dialects.chips import DEFAULT_CHIP
from phobos_dialects.tile import Problem, TileError
from phobos_passes import pipeline, progress


class Compilation:
    """Owns `ir` and changes it in place. Every failure is a `CompileError`.

    Verifying takes as long as a pass, so our own IR is trusted unless PHOBOS_VERIFY=1.
    """

    def __init__(self, ir: ModuleOp, source: Source, options: Options) -> None:
        self.ir = ir
        self.source = source
        self.options = options
        self._trusting = os.environ.get("PHOBOS_VERIFY") != "1"

    @classmethod
    def of(cls, program: Source | ModuleOp, options: Options) -> Self:
        """Parse a program, or copy it if it is IR already."""
        if isinstance(program, Source) and not inputs.is_mlir(program):
            with reporting(program, "the frontend"):
                ir = frontend.parse(program, constants=options.constants)
            compilation = cls(ir, program, options)
            compilation._verify_after("the frontend", trusted=True)
            return compilation
        if options.constants:
            raise refusal(
                f"cannot set `{next(iter(options.constants))}`: in IR, constants are fixed already",
                "set it when the source is parsed",
            )
        if isinstance(program, Source):
            from phobos.compiler.mlir_text import full_context, parse_module

            return cls(parse_module(program, full_context()), program, options)
        source = Source("", UNNAMED)
        with reporting(source, "the verifier"):
            verify(program)
            return cls(program.clone(), source, options)

    def lower(
        self, passes: Sequence[ModulePass] | None = None, dump_to: Path | None = None
    ) -> ModuleOp:
        """Run `passes`, and then whichever standard ones it takes to reach NVVM."""
        with reporting(self.source, "the driver"):
            arch = self._choose_target()
        steps = [*(passes or ()), *pipeline(arch)]
        context = Context()
        if not all(map(_is_ours, steps)):
            from phobos.compiler.mlir_text import full_context

            context = full_context()
        self._dump(dump_to, 0, "input")
        for number, step in enumerate(steps, 1):
            if number > len(passes or ()) and progress.is_lowered(self.ir):
                break
            self.apply(step, context)
            self._dump(dump_to, number, step.name)
        return self.ir

    def apply(self, step: ModulePass, context: Context) -> None:
        with reporting(self.source, f"the pass `{step.name}`"):
            step.apply(context, self.ir)
        self._verify_after(f"the pass `{step.name}`", trusted=_is_ours(step))

    def finish(self) -> Module:
        """Hand the lowered IR to MLIR."""
        from phobos.compiler.ptx import to_ptx

        with reporting(self.source, "the manifest"):
            manifest = Manifest.of(progress.chip_of(self.ir).name, summaries(self.ir))
        with reporting(self.source, "the translation to PTX"):
            ptx = to_ptx(self.ir)
        return Module(f"{ptx.rstrip()}\n\n{manifest.stamp}\n", manifest)

    def _choose_target(self) -> str:
        arch = self.options.arch or progress.recorded_chip(self.ir) or DEFAULT_CHIP
        progress.set_target(self.ir, arch, debug=self.options.debug)
        for name in self.options.disabled:
            if name not in progress.OPTIONAL:
                choices = ", ".join(sorted(progress.OPTIONAL))
                raise refusal(
                    f"`{name}` is not a pass that can be disabled", f"these are: {choices}"
                )
            progress.skip(self.ir, name)
        return arch

    def _verify_after(self, step: str, trusted: bool) -> None:
        if trusted and self._trusting:
            return
        try:
            verify(self.ir)
        except TileError as error:
            blame = f"{step} left the IR like this"
            problems = [
                Problem(p.message, p.location, notes=[*p.notes, blame]) for p in error.problems
            ]
            raise located(problems, self.source) from None

    def _dump(self, folder: Path | None, number: int, name: str) -> None:
        if folder is None:
            return
        from phobos.compiler.mlir_text import print_module

        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PhobosError(f"cannot make the folder {folder}: {error.strerror}") from None
        with reporting(self.source, "the printer"):
            text = print_module(self.ir, generic=progress.is_lowered(self.ir), locations=True)
        write_files({folder / f"{number:02}-{name}.mlir": text.encode()})


def _is_ours(step: ModulePass) -> bool:
    return type(step).__module__.partition(".")[0] == "phobos_passes"
