"""Packages that are built in a clone in which somebody has taken the course."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.release


def test_packages_hold_none_of_the_owners_work(tmp_path):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[2], clone], check=True)
    kernel = (clone / "kernels/lessons/naive.cu").read_bytes()
    (clone / "notebooks/attempts").mkdir()
    work = ["kernels/lessons/naive.cu", "kernels/mine.cu", "notebooks/01_naive.ipynb"]
    work += ["notebooks/scratch.ipynb", "notebooks/attempts/01_transposed_b.cu"]
    for name in work:
        (clone / name).write_text(f"private to {tmp_path}")
    private = (clone / work[0]).read_bytes()

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--quiet", "hatchling"], check=True)
    subprocess.run([tmp_path / "env/bin/hatchling", "build"], cwd=clone, check=True)
    with zipfile.ZipFile(next(clone.glob("dist/*.whl"))) as wheel:
        assert wheel.read("gemmlab/kernels/lessons/naive.cu") == kernel
        assert {"gemmlab/docs/glossary.md", "gemmlab/upgrading.json"} <= set(wheel.namelist())
        assert private not in map(wheel.read, wheel.namelist())
    with tarfile.open(next(clone.glob("dist/*.tar.gz"))) as source:
        packed = [source.extractfile(member).read() for member in source]
        assert kernel in packed and private not in packed
