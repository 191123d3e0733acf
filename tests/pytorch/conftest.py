"""These tests need PyTorch, which is too large for `make test` to install."""

import importlib.util

import pytest

import gemmlab as gl

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture
def device():
    return "cuda" if gl.backend_name() == "gpu" else "cpu"


@pytest.fixture
def tensors(device):
    """Makes seeded, normal tensors of the given shapes, which require grad."""
    import torch

    def make(*shapes, dtype=torch.float32):
        torch.manual_seed(0)
        return [torch.randn(x, dtype=dtype, device=device, requires_grad=True) for x in shapes]

    return make
