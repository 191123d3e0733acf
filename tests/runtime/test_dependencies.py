"""However a kernel reaches a header, a change to it is noticed, and nothing else recompiles."""

import codecs

import pytest

import gemmlab as gl
from gemmlab import runtime
from gemmlab.runtime import compiler, edits, nvrtc

KERNEL = "\n__global__ void store(int* out) { *out = VALUE; }\n"
OLD, NEW = "#define VALUE 1111\n", "#define VALUE 2222\n"
MARK = codecs.BOM_UTF8.decode()
QUOTE = "#define QUOTE(x) #x\n#define HEADER(stem) QUOTE(stem.cuh)\n"


def optional(name):
    return f"#if __has_include({name})\n{NEW}#else\n{OLD}#endif"


# The top of the kernel's file, the headers at the start, and the header that then holds NEW.
CASES = {
    "continued line": ('#include \\\n  "v.cuh"', {"v.cuh": OLD}, "v.cuh"),
    "continued word": ('#inc\\\r\nlude "v.\\\r\ncuh"', {"v.cuh": OLD}, "v.cuh"),
    "digraph": ('%:include "v.cuh"', {"v.cuh": OLD}, "v.cuh"),
    "after a raw string": ('#define S R"(" /*)"\n#include "v.cuh"\n/**/', {"v.cuh": OLD}, "v.cuh"),
    "built by macros": (QUOTE + "#include HEADER(v)", {"v.cuh": OLD}, "v.cuh"),
    "conditional": ('#if __CUDA_ARCH__\n#include "v.cuh"\n#endif', {"v.cuh": OLD}, "v.cuh"),
    "in the folder above": ('#include "../v.cuh"', {"../v.cuh": OLD}, "../v.cuh"),
    "spaces and accents": ('#include "é s/v 1.cuh"', {"é s/v 1.cuh": OLD}, "é s/v 1.cuh"),
    "marked, in a folder": (
        QUOTE + "#include HEADER(sub/a)",
        {"sub/a.cuh": MARK + '#include "v.cuh"', "sub/v.cuh": MARK + OLD},
        "sub/v.cuh",
    ),
    "newly hidden": ('#include "sub/a.cuh"', {"sub/a.cuh": '#include "v.cuh"', "v.cuh": OLD},
                     "sub/v.cuh"),
    "hiding the course's": (f'#include "ptx.cuh"\n#ifndef VALUE\n{OLD}#endif', {}, "ptx.cuh"),
    "hiding CUDA's": (f"#include <mma.h>\n#ifndef VALUE\n{OLD}#endif", {}, "mma.h"),
    "asked about": (optional('"v.cuh"'), {}, "v.cuh"),
    "asked about in a new folder": (optional("<new/v.cuh>"), {}, "new/v.cuh"),
    "asked about through macros": (QUOTE + optional("HEADER(v)"), {}, "v.cuh"),
}  # fmt: skip


@pytest.fixture
def compiles(monkeypatch):
    calls, run = [], nvrtc.run
    monkeypatch.setattr(nvrtc, "run", lambda *args: calls.append(args) or run(*args))
    return calls


def ptx_of(path, as_a_new_process=False):
    if as_a_new_process:
        compiler._builds.clear()
    return runtime.build(path, "sm_80").ptx


@pytest.mark.parametrize("as_a_new_process", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_changed_header_is_noticed(case, as_a_new_process, cuda_file, compiles):
    top, headers, changed = CASES[case]
    path = cuda_file(top + KERNEL, "work/kernel.cu")
    for name, text in headers.items():
        cuda_file(text, f"work/{name}")
    assert "1111" in ptx_of(path)
    before, count = edits.generation(), len(compiles)
    assert "1111" in ptx_of(path, as_a_new_process)
    assert (edits.generation(), len(compiles)) == (before, count)

    cuda_file(NEW, f"work/{changed}")
    assert edits.generation() != before
    assert "2222" in ptx_of(path, as_a_new_process)


def test_a_header_is_noticed_in_a_folder_long_unchanged(cuda_file, monkeypatch):
    monkeypatch.setattr(edits, "_CLOCK_STEP", -1.0)  # trust every time at once
    path = cuda_file(optional('"v.cuh"') + KERNEL)
    ptx_of(path)
    before = edits.generation()
    cuda_file("", "v.cuh")
    assert edits.generation() != before


def test_a_removed_header_uncovers_the_next(cuda_file):
    path = cuda_file('#include "sub/a.cuh"' + KERNEL)
    cuda_file('#include "v.cuh"', "sub/a.cuh"), cuda_file(NEW, "v.cuh")
    nearer = cuda_file(OLD, "sub/v.cuh")
    assert "1111" in ptx_of(path)
    nearer.unlink()
    assert "2222" in ptx_of(path)


def test_a_link_that_leads_elsewhere_is_noticed(cuda_file):
    path = cuda_file('#include "v.cuh"' + KERNEL)
    link = path.with_name("v.cuh")
    for value, target in ("1111", cuda_file(OLD, "old.cuh")), ("2222", cuda_file(NEW, "new.cuh")):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        assert value in ptx_of(path)


def test_a_header_saved_during_the_compile_is_read_again(cuda_file, monkeypatch):
    path, run = cuda_file(QUOTE + "#include HEADER(v)" + KERNEL), nvrtc.run
    header = cuda_file(OLD, "v.cuh")
    monkeypatch.setattr(nvrtc, "run", lambda *args: (run(*args), header.write_text(NEW))[0])
    assert "2222" in ptx_of(path)


def test_plain_includes_compile_once_and_other_files_do_not_matter(cuda_file, compiles):
    cuda_file(OLD, "v.cuh")
    path = cuda_file('#include <mma.h>\n#include "ptx.cuh"\n#include "../v.cuh"' + KERNEL, "a/k.cu")
    ptx_of(path)
    before = edits.generation()
    cuda_file("notes", "a/notes.txt")
    ptx_of(path)
    assert (edits.generation(), len(compiles)) == (before, 1)


def test_a_marked_header_never_takes_the_place_of_its_namesake(cuda_file):
    path = cuda_file('#include "v.cuh"\n#include "sub/a.cuh"' + KERNEL)
    cuda_file('#include "v.cuh"', "sub/a.cuh"), cuda_file("#undef VALUE\n" + NEW, "sub/v.cuh")
    cuda_file(MARK + OLD, "v.cuh")
    assert "2222" in ptx_of(path)


@pytest.mark.parametrize("case", ["continued line", "built by macros"])
def test_the_source_hashes_follow_such_a_header(case, cuda_file):
    path, hashes = cuda_file(CASES[case][0] + KERNEL), set()
    for text in OLD, NEW:
        cuda_file(text, "v.cuh")
        assert gl.load(path).source_hash == runtime.source_hash(path)
        hashes.add(runtime.source_hash(path))
    assert len(hashes) == 2


def test_a_source_hash_is_the_one_that_stored_results_carry(cuda_file):
    top = '#if WIDE\n#include "a.cuh"\n#else\n#include "v.cuh"\n#endif\n#define TWO \\\n  2'
    path = cuda_file(top + KERNEL)
    cuda_file('#include "b.cuh"', "a.cuh"), cuda_file("int b;", "b.cuh"), cuda_file(OLD, "v.cuh")
    assert gl.load(path).source_hash == runtime.source_hash(path) == "abb5b46874d86917"
