import os

import pytest

import gemmlab as gl
from gemmlab import runtime
from gemmlab.cli import lab, main


def copy_to(folder):
    return main(["lab", str(folder), "--copy-only"])


def test_the_copy_is_what_runs_and_edits_survive(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "mon cours été"
    assert copy_to(folder) == 0
    lessons = {path.name for path in runtime.course_folder("notebooks").glob("*.ipynb")}
    assert {path.name for path in folder.glob("notebooks/*.ipynb")} == lessons

    (folder / "kernels/naive.cu").write_text("__global__ void mine() {}")
    (folder / "kernels/tiled.cu").unlink()
    monkeypatch.chdir(folder / "notebooks")
    capsys.readouterr()
    assert main(["lab", "--copy-only"]) == 0
    said = capsys.readouterr().out
    assert f"Copied 1 files to {folder}." in said
    assert "Kept your versions of kernels/naive.cu\n" in said
    assert [kernel.name for kernel in gl.load("naive.cu").kernels] == ["mine"]


def test_a_new_release_renews_only_unedited_files(tmp_path, cuda_file, monkeypatch):
    monkeypatch.setattr(runtime, "course_folder", lambda name: tmp_path / "release" / name)
    cuda_file("not for others", "release/notebooks/attempts/mine.cu")
    for version in ("old", "new"):
        for name in ("edited.cu", "untouched.cu"):
            cuda_file(version, f"release/kernels/{name}")
        copy_to(tmp_path / "copy")
        if version == "old":
            cuda_file("my work", "copy/kernels/edited.cu")
    contents = {path.name: path.read_text() for path in (tmp_path / "copy").rglob("*.cu")}
    assert contents == {"edited.cu": "my work", "untouched.cu": "new"}


def test_a_folder_that_cannot_be_made_is_one_line(cuda_file, capsys):
    assert copy_to(cuda_file("a file")) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "kernel.cu" in line


def test_jupyterlab_starts_in_the_copy_on_this_machine_only(tmp_path, monkeypatch):
    started = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "find_spec", lambda name: True)
    monkeypatch.setattr(os, "execv", lambda program, command: started.extend(command))
    main(["lab"])
    assert os.path.samefile(".", tmp_path / lab.DEFAULT_FOLDER)  # noqa: PTH121
    assert started[1:4] == ["-m", "jupyterlab", "--ip=127.0.0.1"]
    assert not any("token" in option for option in started)


@pytest.mark.parametrize("command", ["lab", "doctor", "bench", "soak", "slides"])
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: gemmlab {command}" in capsys.readouterr().out
