from importlib.util import find_spec
from pathlib import Path

import pytest
from installing import make_importable

import gemmlab as gl


@pytest.fixture(scope="session")
def load_cute(tmp_path_factory):
    """Loads a file of the folder `cute`, with CUTLASS's packaged headers."""
    folder = tmp_path_factory.mktemp("cutlass")
    make_importable("cutlass_library", "--no-deps", "nvidia-cutlass", folder=folder)
    (package,) = find_spec("cutlass_library").submodule_search_locations
    options = ["--expt-relaxed-constexpr", "-O3", "-I", f"{package}/source/include"]
    return lambda name, *defines: gl.load(
        Path(__file__).with_name("cute") / name, *defines, options=options
    )
