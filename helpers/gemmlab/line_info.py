"""The source files that `-lineinfo` names in compiled code."""

import codecs
import os
import re

FILE_DIRECTIVE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*)".*$', re.MULTILINE)


def source_files(ptx: str) -> dict[str, str]:
    """Each file's path, by the number that `.loc` knows it by."""
    # NVRTC writes the bytes of a path outside ASCII as octal escapes.
    return {
        number: os.fsdecode(codecs.escape_decode(path)[0])
        for number, path in FILE_DIRECTIVE.findall(ptx)
    }
