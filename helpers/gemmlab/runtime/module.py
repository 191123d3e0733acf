"""Loading a .cu file onto the back end that can run it."""

import os
from collections.abc import Mapping
from functools import cache

from gemmlab.errors import CompileError

from .backend import Backend
from .backend_selection import announce_backend, fallback_backend, get_backend
from .compiler import Build, Defines, build
from .kernel import Kernel
from .notices import announce


class Module:
    """A compiled file, bound to a back end."""

    def __init__(self, compiled: Build, backend: Backend) -> None:
        self.build, self.backend = compiled, backend
        self.path, self.defines, self.arch = compiled.path, compiled.defines, compiled.arch
        self.ptx, self.cubin, self.log = compiled.ptx, compiled.cubin, compiled.log
        self.kernels = [Kernel(self, each) for each in compiled.signatures.values()]

    def __repr__(self) -> str:
        return f"<module {self.path.name}>"

    @property
    def source_hash(self) -> str:
        return self.build.source_hash

    def get_function(self, name: str) -> Kernel:
        """The kernel called `name`, whether or not it is `extern "C"`."""
        found = [kernel for kernel in self.kernels if kernel.signature.symbol == name]
        found = found or [kernel for kernel in self.kernels if kernel.name == name]
        if len(found) > 1:
            symbols = ", ".join(kernel.signature.symbol for kernel in found)
            raise ValueError(f"{self.path.name} has several {name!r}; ask for one of {symbols}")
        if not found:
            names = ", ".join(kernel.name for kernel in self.kernels)
            names = names or "none (a template needs an explicit instantiation)"
            raise ValueError(f"{self.path.name} has no kernel {name!r}; it has {names}")
        return found[0]


_module = cache(Module)


def load(
    file: str | os.PathLike[str],
    defines: Defines | None = None,
    backend: str | Backend | None = None,
    *,
    headers: Mapping[str, str] | None = None,
) -> Module:
    """Compile `file`, a path or the name of a file in kernels/, with `defines` as macros.

    A file that needs a newer GPU goes to the simulator, unless `backend` insists on "gpu" or is
    a Backend object. `headers` maps further `#include` names to their text.
    """
    chosen = get_backend(backend) if isinstance(backend, str | None) else backend
    try:
        compiled = build(file, chosen.arch, defines, headers)
    except CompileError:
        if backend not in (None, "sim") or chosen.arch == fallback_backend().arch:
            raise
    else:
        announce_backend(chosen)
        return _module(compiled, chosen)

    compiled = build(file, fallback_backend().arch, defines, headers)
    announce(
        f"{compiled.path.name} needs features that the {chosen.device.name} lacks, "
        "so it runs on the simulator."
    )
    return _module(compiled, fallback_backend())
