import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "offset": lambda x: x[1:, 1:],
    "stepped": lambda x: x[::2, ::3],
    "reversed": lambda x: x[::-1, ::-2],
    "column": lambda x: x[:, 2],
    "empty": lambda x: x[:0],
}
every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def numbers(dtype=np.float32):
    return np.arange(35).reshape(5, 7).astype(dtype)


@every_view
@pytest.mark.parametrize("dtype", [np.float64, np.float16, gl.bfloat16, np.int8, np.bool_])
def test_any_view_goes_there_and_back(view, dtype):
    host = view(numbers(dtype))
    for back in (gl.to_host(gl.to_gpu(host)), gl.to_host(view(gl.to_gpu(numbers(dtype))))):
        assert (back.dtype, back.shape) == (host.dtype, host.shape)
        assert back.tobytes() == host.tobytes()


def test_copies_keep_the_memory_order_and_lose_the_gaps():
    assert gl.to_gpu(numbers()[::-2, 1:]).strides == (24, 4)
    assert gl.to_gpu(numbers().T[1:, ::2]).strides == (4, 24)
    assert gl.to_gpu(np.broadcast_to(np.float32([1, 2, 3]), (4, 3))).strides == (12, 4)
    assert gl.empty((2, 3), np.float32, order="F").strides == (4, 8)


def test_foreign_byte_order_and_misalignment_are_mended_on_upload():
    misaligned = np.frombuffer(b"\0" + numbers().tobytes(), np.float32, offset=1).reshape(5, 7)
    for host in (numbers(">f4"), misaligned):
        assert runtime.kind_of(host).describe(host)[1:] == ((5, 7), (7, 1), np.dtype("=f4"))
        np.testing.assert_array_equal(gl.to_gpu(host).get(), numbers(), strict=True)


def test_new_arrays_are_poisoned():
    assert np.isnan(gl.empty((3, 5), np.float16).get()).all()
    assert (gl.empty(3, np.int32).get() == -1).all()


def test_a_view_is_described_in_elements():
    whole = gl.to_gpu(numbers())
    description = runtime.kind_of(whole).describe(whole[::-1, 1::2])
    assert description == (whole.ptr + 4 * 29, (5, 3), (-7, 2), np.float32)
    assert runtime.span(description) == (whole.ptr + 4, whole.ptr + 4 * 34)


@every_view
@pytest.mark.parametrize("place", [np.array, gl.to_gpu])
def test_writing_back_touches_only_the_view(view, place):
    expected, target = numbers(), place(numbers())
    view(expected)[...] *= -1
    runtime.write_back(view(target), gl.to_gpu(view(expected)))
    np.testing.assert_array_equal(gl.to_host(target), expected)


def test_an_array_within_reach_is_not_copied():
    array = gl.to_gpu(numbers())
    assert runtime.to_backend(array, runtime.get_backend()) is array


def test_a_simulator_array_is_used_like_a_gpuarray():
    with runtime.simulating():
        array = gl.empty((5, 7), np.float32)
    array.set(numbers())
    snapshot, copy = array.get(), array.copy()
    array[0, 1:3].fill(-1)
    array[1, 0] = -2
    assert array.reshape(35)[:8].get().tolist() == [0, -1, -1, 3, 4, 5, 6, -2]
    assert array.T[2, 3].get() == snapshot[3, 2] == 23
    np.testing.assert_array_equal(copy.get(), numbers())
    with pytest.raises(ValueError, match="float64"):
        array.set(numbers(np.float64))
    with pytest.raises(ValueError, match="only be viewed"):
        array[[0, 2]]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: gl.to_gpu(np.array(["a"])), TypeError, "holds numbers"),
        (lambda: gl.to_gpu(np.ma.array([1, 2], mask=[0, 1])), TypeError, "mask"),
        (lambda: gl.empty((2, -1), np.float32), ValueError, "negative side"),
        (lambda: runtime.kind_of([1.0]), TypeError, "not list"),
        (lambda: runtime.as_stream("default"), TypeError, "stream must be"),
    ],
)
def test_what_is_no_array_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_cpu_tensors_are_host_arrays():
    torch = pytest.importorskip("torch")
    tensor = torch.arange(35.0).reshape(5, 7).bfloat16().requires_grad_().T[1:]
    np.testing.assert_array_equal(gl.to_host(gl.to_gpu(tensor)), numbers(gl.bfloat16).T[1:])
    result = runtime.kind_of(tensor).empty(tensor, (6, 5), gl.bfloat16)
    runtime.write_back(result, tensor)
    assert torch.equal(result, tensor)
    with pytest.raises(ValueError, match="is on meta"):
        runtime.kind_of(tensor.to("meta"))
