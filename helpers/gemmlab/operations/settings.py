"""Which macros a kernel file lets its caller set."""

import re

from gemmlab.runtime import find_kernel
from gemmlab.runtime.sources import code_of, read_sources

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_TESTS = re.compile(r"^[ \t]*#[ \t]*(?:el)?if.*", re.MULTILINE)
_DEFAULTS = re.compile(r"#\s*(?:ifndef\b|if\s*!\s*defined).*?#\s*endif", re.DOTALL)
_GIVEN_A_VALUE = re.compile(r"#\s*define\s+(\w+)|(\w+)\s*=(?!=)")


def settings_in(file: str) -> set[str]:
    """Names that the preprocessor tests or that have a default under `#ifndef`, and names in
    capitals that the code uses but leaves to its caller.
    """
    code = "\n".join(map(code_of, read_sources(find_kernel(file)).values()))
    tested = set(_WORD.findall(" ".join(_TESTS.findall(code))))
    with_defaults = _given_values(" ".join(_DEFAULTS.findall(code)))
    in_capitals = {word for word in _WORD.findall(code) if word.isupper()}
    return with_defaults | ((tested | in_capitals) - _given_values(code))


def defines_epilogue(file: str) -> bool:
    """Whether a kernel or its headers name an epilogue, beyond the default in epilogue.cuh."""
    code = "\n".join(map(code_of, read_sources(find_kernel(file)).values()))
    return bool(set(re.findall(r"#\s*define\s+EPILOGUE\s+(\S+)", code)) - {"LinearCombination"})


def _given_values(code: str) -> set[str]:
    return {macro or variable for macro, variable in _GIVEN_A_VALUE.findall(code)}
