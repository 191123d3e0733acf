"""Loading a file of CUDA or PTX onto the back end that can run it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from gemmlab.errors import CompileError

from .backend import Backend
from .backend_selection import announce_backend, fallback_backend, get_backend
from .compiler import Build, compile_request
from .diagnostics import name_error
from .kernel import Kernel
from .notices import announce, show_warnings
from .request import Defines, File, Request, request_for
from .signature import Signature
from .variables import DevicePointer, Variables

_NEEDS_B200 = re.compile(r"'tcgen05\.[^']*' not supported|\.target sm_100a")


class Module:
    """A compiled file, bound to a back end."""

    def __init__(self, compiled: Build, backend: Backend, parent: "Module | None" = None) -> None:
        self.build, self.backend = compiled, backend
        self.path, self.defines, self.arch = compiled.path, compiled.defines, compiled.arch
        self.ptx, self.cubin, self.log = compiled.ptx, compiled.cubin, compiled.log
        self.variables: Variables = parent.variables if parent else Variables(compiled, backend)
        self.kernels = [Kernel(self, each) for each in compiled.signatures.values()]
        self.may_fall_back = False  # to the simulator, for a template that needs a newer GPU
        self._instances: dict[str, Kernel] = {}

    def __repr__(self) -> str:
        return f"<module {self.path.name}>"

    @property
    def source_hash(self) -> str:
        return self.build.source_hash

    def get_function(self, name: str) -> Kernel:
        """The kernel called `name`, whether or not it is `extern "C"`.

        A template is instantiated for a name such as "mine::gemm<128, 64, float>".
        """
        found = [kernel for kernel in self.kernels if kernel.signature.symbol == name]
        wanted = _squeezed(name)
        found = found or [each for each in self.kernels if wanted in _spellings(each.signature)]
        if len(found) > 1:
            names = "; ".join(kernel.signature.prototype for kernel in found)
            raise ValueError(f"{self.path.name} has several {name!r}; ask for one of {names}")
        if found:
            return found[0]
        if "<" not in name or self.path.suffix == ".ptx":
            raise ValueError(self._lacks(name))
        if wanted not in self._instances:
            self._instances[wanted] = self._instantiate(name)
        return self._instances[wanted]

    def get_global(self, name: str) -> tuple[DevicePointer, int]:
        """The address and the size in bytes of a `__device__` or `__constant__` variable."""
        pointer = self.variables.pointer(name)
        return pointer, pointer.nbytes

    def _instantiate(self, name: str) -> Kernel:
        request = replace(self.build.request, instances=(name,))
        try:
            compiled, backend = _compile(request, self.backend, self.may_fall_back, self.build)
        except CompileError as error:
            if not (reason := name_error(str(error))):
                raise
            raise ValueError(
                f"{self._lacks(name)}. Give a template's namespaces and all its arguments. "
                f"The compiler says: {reason}"
            ) from None
        if compiled.sources != self.build.sources:
            raise ValueError(f"{self.path.name} has changed since it was loaded, so load it again")
        if compiled.warnings != self.build.warnings:
            show_warnings(compiled.warnings)
        self.variables.adopt(compiled, backend)
        kernels = Module(compiled, backend, self).kernels
        for kernel in kernels:
            if kernel.signature.symbol == compiled.instances[0]:
                return kernel
        raise ValueError(f"{name} in {self.path.name} is no kernel: it lacks __global__")

    def _lacks(self, name: str) -> str:
        kernels = dict.fromkeys(kernel.signature.full_name for kernel in self.kernels)
        templates = self.build.declarations.templates()
        if (bare := name.rpartition("::")[2]) in templates:
            return f"{name} is a template, so give its arguments: {name}<{templates[bare]}>"
        names = [*kernels, *(f"{each}<{parameters}>" for each, parameters in templates.items())]
        return f"{self.path.name} has no kernel {name!r}; it has {', '.join(names) or 'none'}"


def _spellings(signature: Signature) -> list[str]:
    """The names that a kernel answers to: with or without its namespaces and its arguments."""
    full = _squeezed(signature.full_name)
    stem, bracket, arguments = full.partition("<")
    parameters = _squeezed(signature.prototype).removeprefix(full)
    return [
        name + more
        for name in (signature.name, stem, signature.name + bracket + arguments, full)
        for more in ("", parameters)
    ]


def _squeezed(name: str) -> str:
    return re.sub(r"\s+", "", name).removeprefix("::")


@cache
def _module(compiled: Build, backend: Backend, may_fall_back: bool) -> Module:
    module = Module(compiled, backend)
    module.may_fall_back = may_fall_back
    return module


def load(
    file: File,
    defines: Defines | None = None,
    backend: str | Backend | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    include: File | Iterable[File] | None = None,
    options: str | Iterable[str] | None = None,
) -> Module:
    """Compile a .cu, .cuh or .ptx `file`, a path or a name in kernels/, with `defines` as macros.

    Its host code is left out. `include` lists folders of headers, `headers` maps further
    `#include` names to their text, and `options` are the compiler's, spelt as for nvcc.

    A file that needs a newer GPU goes to the simulator, unless `backend` insists on "gpu" or is
    a Backend object.
    """
    return _module(*compile_for(request_for(file, defines, headers, include, options), backend))


def compile_for(request: Request, backend: str | Backend | None) -> tuple[Build, Backend, bool]:
    """The build, the back end that can run it, and whether the caller lets us choose that."""
    chosen = get_backend(backend) if isinstance(backend, str | None) else backend
    may_fall_back = backend in (None, "sim")
    compiled, able = _compile(request, chosen, may_fall_back)
    if able is chosen:
        announce_backend(chosen)
    if chosen is not backend:  # the library's own variants are loaded with a Backend
        show_warnings(compiled.warnings)
    return compiled, able, may_fall_back


def _compile(
    request: Request, backend: Backend, may_fall_back: bool, like: Build | None = None
) -> tuple[Build, Backend]:
    try:
        return compile_request(request, backend.arch, like), backend
    except CompileError as error:
        if not may_fall_back:
            raise
        errors = {backend.arch: error}
    for fallback in fallback_backend(), fallback_backend("b200"):
        if fallback.arch not in errors:
            try:
                compiled = compile_request(request, fallback.arch)
            except CompileError as error:
                errors[fallback.arch] = error
            else:
                announce(
                    f"{request.path.name} needs features that the {backend.device.name} lacks, "
                    "so it runs on the simulator."
                )
                return compiled, fallback
        if not _NEEDS_B200.search(str(errors[fallback.arch])):
            break
    raise errors[fallback.arch]
