"""Arrays that gemmlab knows only through DLPack."""

from types import SimpleNamespace

import numpy as np
import pytest

import gemmlab as gl

A, B = gl.operands(5, 6, 7)


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **wishes):
        return self.array.__dlpack__(**wishes)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class BeforeVersionOne(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class OfTheArrayApi(Foreign):
    device = "cpu"

    def __array_namespace__(self):
        return SimpleNamespace(asarray=lambda array, device: OfTheArrayApi(array))


@pytest.mark.parametrize("wrap", [Foreign, BeforeVersionOne])
def test_views_of_any_type_are_read_as_they_are(wrap):
    for array in A, A.T[::-1, 1::2], A.astype("f2"), A > 0, A.astype("i1")[2], A[:0]:
        np.testing.assert_array_equal(gl.to_host(wrap(array)), array, strict=True)
    d = gl.matmul(wrap(A), wrap(np.asfortranarray(B)))
    assert type(d) is np.ndarray
    gl.check(wrap(d), wrap(A), B)
    assert gl.plan(wrap(A), wrap(B)).stage


def test_the_result_is_of_the_library_of_a():
    d, sums = gl.matmul_reduce_k(OfTheArrayApi(A), B)
    assert type(d) is type(sums) is OfTheArrayApi
    gl.check(d, A, B)


@pytest.mark.skipif(np.__version__ < "2.1", reason="exports no flag that allows writing")
def test_out_is_written_only_if_its_library_allows_that():
    out = Foreign(np.zeros((5, 6), "f4"))
    assert gl.matmul(A, B, out=out) is out
    gl.check(out.array, A, B)
    out.array.flags.writeable = False
    for refused in out, BeforeVersionOne(np.zeros((5, 6), "f4")):
        with pytest.raises(ValueError, match="cannot be written in place"):
            gl.matmul(A, B, out=refused)


def test_an_array_on_another_kind_of_device_is_refused():
    on_metal = Foreign(A)
    on_metal.__dlpack_device__ = lambda: (8, 0)
    with pytest.raises(ValueError, match="neither the CPU nor a CUDA GPU"):
        gl.matmul(on_metal, B)


def test_bf16_keeps_its_type():
    torch = pytest.importorskip("torch")
    array = gl.to_host(Foreign(torch.tensor(A).bfloat16().T))
    np.testing.assert_array_equal(array, A.T.astype(gl.bfloat16), strict=True)


@pytest.mark.gpu
def test_jax_arrays_go_in_and_come_out_on_the_gpu(run_python):
    pytest.importorskip("jax")
    script = """
        import jax, jax.numpy as jnp, numpy as np, gemmlab as gl
        a, b = gl.operands(300, 200, 400, "bf16")
        for device in jax.devices("gpu")[0], jax.devices("cpu")[0]:
            d, sums = gl.matmul_reduce_k(jax.device_put(a, device) * 2, jax.device_put(b, device))
            assert isinstance(d, jax.Array) and d.device == device and d.dtype == jnp.bfloat16
            gl.check(np.asarray(d + 0), a * gl.bfloat16(2), b)
            gl.check_sums(sums, a * gl.bfloat16(2), b)
        a, b = gl.operands(32, 32, 32)
        kernel, d = gl.load("coalesced.cu").get_function("gemm"), gl.empty((32, 32), "f4")
        kernel(jnp.asarray(a), jnp.asarray(b), d, 32, 32, 32, grid=1, block=(32, 32))
        gl.check(d, a, b)
    """
    run_python(script, XLA_PYTHON_CLIENT_PREALLOCATE="false")
