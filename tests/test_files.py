import os
import resource
from contextlib import contextmanager

import pytest

from gemmlab.files import write_whole


@contextmanager
def room_for(size):
    """The system really refuses to let any file of this process grow past `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("before", [{}, {"notes.txt": b"old"}])
def test_a_write_that_fails_changes_nothing_and_can_be_tried_again(tmp_path, before):
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(OSError, match=r"File too large: .*notes\.txt"), room_for(10):
        write_whole(tmp_path / "notes.txt", "é" * 10)
    assert contents(tmp_path) == before
    write_whole(tmp_path / "notes.txt", "é" * 10)
    assert contents(tmp_path) == {"notes.txt": "é".encode() * 10}


def test_links_and_permissions_are_as_after_a_plain_write(tmp_path):
    plain, real, link = (tmp_path / name for name in ("plain", "real", "link"))
    plain.write_text("plain")
    link.symlink_to(real)
    write_whole(link, "first")
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    write_whole(link, "second")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("second", 0o640)


def test_a_read_only_file_is_refused(cuda_file, monkeypatch):
    path = cuda_file("handed in")
    path.chmod(0o444)
    if os.geteuid() == 0:  # root may write anything
        monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(PermissionError, match=r"kernel\.cu"):
        write_whole(path, "later")
    assert path.read_text() == "handed in"


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_whole(pipe, "through")
    assert os.read(reader, 100) == b"through" and pipe.is_fifo()
    os.close(reader)
