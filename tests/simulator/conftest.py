"""Small hand-written kernels for the simulator's tests."""

import numpy as np
import pytest

from phobos import simulator
from phobos.errors import SimulationError


def wrap(body, parameters, declarations=""):
    """Argument n is in %a{n}. %t is the thread, %b the block, %s the shared `tile`, and
    %w{n} the address of this thread's word of array n."""
    numbers = range(parameters)
    loads = "".join(
        f"ld.param.u64 %a{n}, [arg{n}]; mad.wide.u32 %w{n}, %i, 4, %a{n};" for n in numbers
    )
    return f"""
.version 8.0
.target sm_80
.address_size 64
.file 1 "demo.ph"
.file 2 "library.ph"
.shared .align 16 .b8 tile[4096];
{declarations}
.visible .entry demo({", ".join(f".param .u64 arg{n}" for n in numbers)})
{{
.reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<20>, %t, %b, %i, %s;
.reg .b64 %d<9>, %a<9>, %w<9>;
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %s, tile; mad.lo.u32 %i, %b, %ntid.x, %t;
{loads}
{body}
ret;
}}"""


@pytest.fixture
def launch():
    def launch(body, *args, threads=64, grid=1, declarations="", **options):
        ptx = wrap(body, len(args), declarations)
        return simulator.run(ptx, "demo", grid, threads, args, **options)

    return launch


@pytest.fixture
def results(launch):
    """What each thread leaves in %r0."""

    def results(body, threads=64, grid=1, **options):
        out = np.full(threads * grid, -99, np.int32)
        launch(f"{body}\nst.global.u32 [%w0], %r0;", out, threads=threads, grid=grid, **options)
        return out

    return results


@pytest.fixture
def fault(launch):
    """The message of the fault of this kind that the kernel must meet."""

    def fault(kind, body, *args, **options):
        with pytest.raises(SimulationError) as caught:
            launch(body, *args, **options)
        assert caught.value.kind == kind, str(caught.value)
        return str(caught.value)

    return fault


@pytest.fixture
def evaluate(launch):
    """One instruction `opcode d, a, b, ...` over arrays, an element to a thread."""

    def evaluate(opcode, result_type, *inputs, tail=""):
        arrays = [np.zeros(len(inputs[0]), result_type), *map(np.ascontiguousarray, inputs)]
        lines = [
            f".reg .b{8 * array.itemsize} v{n}; mad.wide.u32 %w{n}, %i, {array.itemsize}, %a{n};"
            f"ld.global.b{8 * array.itemsize} v{n}, [%w{n}];"
            for n, array in enumerate(arrays)
        ]
        operands = ", ".join(f"v{n}" for n in range(1, len(arrays))) + tail
        if result_type is bool:
            lines.append(f"{opcode} %p0, {operands}; selp.b16 %h0, 1, 0, %p0; st.u8 [%w0], %h0;")
        else:
            lines.append(f"{opcode} v0, {operands}; st.b{8 * arrays[0].itemsize} [%w0], v0;")
        launch("\n".join(lines), *arrays, threads=len(arrays[0]))
        return arrays[0]

    return evaluate
