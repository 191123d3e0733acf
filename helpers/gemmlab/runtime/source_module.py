"""CUDA in a Python string or a notebook's cell. It goes to a file, which every other tool reads."""

import hashlib
import inspect
import linecache
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import FrameType

from gemmlab.files import write_whole

from .disk_cache import cache_folder
from .module import Module, compile_for
from .notices import notebook_shell
from .request import Defines, File, request_for


class SourceModule(Module):
    """PyCUDA's SourceModule, for either back end. It needs no nvcc, and no `extern "C"`.

    If the text stands in the caller's file or cell as it is, errors give the line numbers there.
    With a `name`, they speak of that file and count the text's own lines.
    """

    def __init__(
        self,
        source: str,
        *,
        options: str | Iterable[str] | None = None,
        include_dirs: Iterable[File] = (),
        no_extern_c: bool = True,  # for PyCUDA's sake: a kernel is found by its name either way
        defines: Defines | None = None,
        backend: str | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(source, str):
            raise TypeError(f"SourceModule takes CUDA as text, not {source!r}. For a file: gl.load")
        if name is None:
            name, source = _as_the_caller_sees_it(source, inspect.stack(0)[1].frame)
        request = request_for(
            _saved(name, source), defines, None, [Path.cwd(), *include_dirs], options
        )
        compiled, able, may_fall_back = compile_for(request, backend)
        # Each module starts with new variables, and a back end keeps them for each Build object.
        super().__init__(replace(compiled) if compiled.variables else compiled, able)
        self.may_fall_back = may_fall_back


def _as_the_caller_sees_it(source: str, caller: FrameType) -> tuple[str, str]:
    """A name for the text, and the text moved down to the line where the caller has it."""
    file = caller.f_code.co_filename
    text = "".join(linecache.getlines(file))
    spelt = source if source in text else source.replace("\\", "\\\\")  # as for printf's \n
    before, found, after = text.partition(spelt) if source else ("",) * 3
    if not found or spelt in after:
        return "source.cu", source
    is_cell = notebook_shell() and not Path(file).is_file()
    return "cell" if is_cell else Path(file).name, "\n" * before.count("\n") + source


def _saved(name: str, source: str) -> Path:
    """The same text gets the same path in every process, so that its build is found again."""
    if name != Path(name).name or not name:
        raise ValueError(f"a module's name is that of a file, such as 'gemm.cu', not {name!r}")
    contents = source.encode()
    place = Path("sources", hashlib.sha256(contents).hexdigest()[:32], name)
    try:
        return _written(cache_folder() / place, contents)
    except OSError:
        return _written(Path(_temporary_folder().name, place), contents)


def _written(path: Path, contents: bytes) -> Path:
    if not path.is_file() or path.read_bytes() != contents:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, contents)
    return path


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gemmlab-")
