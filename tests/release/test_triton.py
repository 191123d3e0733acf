"""Triton's PTX for Ampere and Hopper loads as it is, and runs right on either back end."""

from functools import partial

import numpy as np
import pytest
from installing import make_importable

import gemmlab as gl

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    make_importable("triton", "--no-deps", "triton", folder=tmp_path_factory.mktemp("triton"))
    import triton_kernels

    return triton_kernels


@pytest.fixture(params=[80, 90], ids=["ampere", "hopper"])
def capability(request):
    return request.param


@pytest.fixture
def compiled(kernels, capability, tmp_path, monkeypatch):
    """Compiles a kernel. Gives it, and the block and shared memory that Triton chose for it."""
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    def compiled(name, types, aligned, **constants):
        function = getattr(kernels, name)
        signature = dict(zip(function.arg_names, types.split(), strict=False))
        signature |= dict.fromkeys(constants, "constexpr")
        hints = {(index,): [["tt.divisibility", 16]] for index in aligned}
        source = triton.compiler.ASTSource(function, signature, constants, hints)
        result = triton.compile(source, target=GPUTarget("cuda", capability, 32))
        path = tmp_path / f"{name}.ptx"
        path.write_text(result.asm["ptx"])
        geometry = {"block": 32 * result.metadata.num_warps, "shared": result.metadata.shared}
        return gl.load(path).get_function(name), geometry

    return compiled


SCRATCH = None, None  # Triton adds two pointers, which these kernels do not use


def test_matmul(compiled, capability):
    types = "*fp16 *fp16 *fp16 i32 i32 i32"
    kernel, geometry = compiled("matmul", types, [0, 1, 2, 4, 5], BM=64, BN=64, BK=32)
    (a, b), d = gl.operands(100, 80, 176, "f16"), gl.empty((100, 80), np.float16)
    launch = partial(kernel, gl.In(a), gl.In(b), d, 100, 80, 176, *SCRATCH, grid=(2, 2), **geometry)
    launch()
    gl.check(d, a, b)

    report = gl.profile(launch.func, *launch.args, **launch.keywords)
    product = {80: "mma.sync", 90: "wgmma.mma_async"}[capability]
    assert any(opcode.startswith(product) for opcode in report.opcodes)
    assert "left = tl.load(" in str(report)
    big = np.empty((2048, 2048), np.float16)
    args = big, big, big, 2048, 2048, 2048, *SCRATCH
    assert 1e-5 < gl.estimate(kernel, *args, grid=(32, 32), gpu="h100", **geometry).seconds < 1e-3


def softmax(x):
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def test_softmax(compiled):
    kernel, geometry = compiled("softmax", "*fp32 *fp32 i32 fp32", [0, 1], SPAN=512)
    x, y = gl.operands(5, 1, 333)[0], np.empty((5, 333), "f4")
    kernel(gl.In(x), gl.Out(y), 333, 0.5, *SCRATCH, grid=5, **geometry)
    np.testing.assert_allclose(y, softmax(0.5 * x.astype("f8")), rtol=1e-5)
    with pytest.raises(gl.KernelError, match=r"triton_kernels\.py:\d+"):
        gl.profile(kernel, gl.In(x), gl.Out(y), 333, 0.5, *SCRATCH, grid=6, **geometry)


def test_attention(compiled):
    types = "*fp16 *fp16 *fp16 *fp16 i32 fp32"
    kernel, geometry = compiled("attention", types, [0, 1, 2, 3], TILE=64, DEPTH=64)
    q, k, v = np.random.default_rng(0).standard_normal((3, 150, 64)).astype("f2")
    out = np.empty_like(q)
    kernel(*map(gl.In, (q, k, v)), gl.Out(out), 150, 0.125, *SCRATCH, grid=3, **geometry)
    scores = np.where(np.tri(150, dtype=bool), 0.125 * q.astype("f8") @ k.T, -np.inf)
    np.testing.assert_allclose(out, softmax(scores) @ v, atol=2e-3)
