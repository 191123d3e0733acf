"""Runs a few lines of CUDA on the simulator."""

import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime, simulator

HEADERS = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#line 1\n"


@cache
def program(source, arch="sm_90a", rehearse=False):
    """The source is compiled as `k.cu`, by default for an H100, whatever the machine has."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.cu")
        path.write_text(HEADERS + source if re.search("half|bfloat", source) else source)
        build = runtime.compiler.build(path, arch, None, None)
        plain = build.unoptimised_ptx if rehearse else ""
        return simulator.Program(build.ptx, simulator.Rehearsals(lambda: plain))


def on_device(array):
    allocation = simulator.allocate(array.nbytes)
    allocation.bytes[:] = array.reshape(-1).view(np.uint8)
    return allocation


def three(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


def run(source, *arguments, name="k", grid=1, block=32, shared=0, count=False, **options):
    """Launch a kernel. Arrays are updated in place; Python ints and floats are 32 bits wide."""
    params, copies = [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            copies.append((argument, on_device(argument)))
            argument = np.uint64(copies[-1][1].address)
        elif type(argument) in (int, float):
            argument = np.int32(argument) if type(argument) is int else np.float32(argument)
        params.append(argument if type(argument) is bytes else argument.tobytes())
    try:
        compiled = program(source, **options)
        return compiled.launch(name, params, three(grid), three(block), shared, count=count)
    finally:
        for array, allocation in copies:
            array[...] = allocation.bytes.view(array.dtype).reshape(array.shape)


def line_of(source, marker):
    """`k.cu:LINE` for the line that ends with the comment `// marker`."""
    (number,) = [n for n, line in enumerate(source.split("\n"), 1) if line.endswith(f"// {marker}")]
    return f"k.cu:{number}"


def fault(source, *arguments, **launch):
    """The message of the error that a launch must raise."""
    with pytest.raises(gl.KernelError) as caught:
        run(source, *arguments, **launch)
    return str(caught.value)


def twins(source):
    """A broken kernel and its mended twin, from a text with `«broken|mended»` where they differ."""
    return [re.sub(r"«(.*?)\|(.*?)»", rf"\{side}", source) for side in (1, 2)]


def assert_blames(message, source):
    """The message starts with the line marked `// here`, and names the one marked `// there`."""
    if "// here" in source:
        assert message.startswith(line_of(source, "here") + ":"), message
    if "// there" in source:
        assert re.search(line_of(source, "there") + r"\b", message), message


def evaluate(expressions, c_type, rows, prelude=""):
    """Each expression's value for every row of operands `a`, `b` and `c`."""
    lines = [f"out[{i} * n + t] = {expression};" for i, expression in enumerate(expressions)]
    source = f"""{prelude} extern "C" __global__ void k({c_type}* in, {c_type}* out, int n) {{
      const int t = threadIdx.x;
      const {c_type} a = in[3 * t], b = in[3 * t + 1], c = in[3 * t + 2];
      {chr(10).join(lines)}
    }}"""
    out = np.zeros((len(lines), len(rows)), rows.dtype)
    run(source, rows.copy(), out, len(rows), block=len(rows))
    return dict(zip(expressions, out, strict=True))
