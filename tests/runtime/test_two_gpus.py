"""Work runs on its arrays' GPU, and the caller's stays current. Two GPUs are mocked."""

from pathlib import Path


def test_work_follows_the_arrays(run_python):
    script = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        import two_gpus as mock
        import numpy as np, gemmlab as gl

        def array_on(gpu):
            return mock.GPUArray((32, 32), np.float32, mock.new_address(gpu))

        def gpus_used(call, *args, **options):
            mock.launches.clear()
            before = list(mock.stack)
            call(*args, **options)
            assert mock.stack == before
            return set(mock.launches)

        kernel = gl.load("coalesced.cu").get_function("gemm")
        for callers in 0, 1:
            mock.stack[-1] = callers + 1  # what torch.cuda.set_device does
            for gpu in 0, 1:
                x, d = array_on(gpu), array_on(gpu)
                assert gpus_used(gl.matmul, x, x) == {{gpu}}
                assert gpus_used(gl.matmul, np.ones((4, 32), "f4"), x, stage="tiled") == {{gpu}}
                assert gpus_used(kernel, x, x, d, 32, 32, 32, grid=1, block=(32, 32)) == {{gpu}}
                assert mock.gpu_at(gl.matmul(gl.matmul(x, x), x).ptr) == gpu
        assert {{at for at, _ in mock.freed}} == {{0, 1}}
        assert all(at == current for at, current in mock.freed)
        with gl.fails(ValueError, "on cuda:0 and cuda:1"):
            gl.matmul(array_on(0), array_on(1))
    """
    run_python(script, GEMMLAB_BACKEND="gpu", GEMMLAB_DEVICE="")
