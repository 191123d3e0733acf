"""Leaving out host code never hides a mistake in device code, nor changes what that means."""

import codecs

import numpy as np
import pytest

import gemmlab as gl
from gemmlab.runtime import compiler, nvrtc

MAIN = "\nint main() { cudaDeviceSynchronize(); }\n"
STORE = "\n__global__ void store(int* out) { *out = VALUE; }\n"


def stored(module, name="store"):
    out = np.zeros(1, "i4")
    module.get_function(name)(gl.Out(out), block=1)
    return out[0]


@pytest.fixture
def compiles(monkeypatch):
    calls, run = [], nvrtc.run
    monkeypatch.setattr(nvrtc, "run", lambda *args: calls.append(args) or run(*args))
    return calls


# Each has its mistake on line 2.
MISTAKES = {
    "in a kernel": "__global__ void f(int* x) {\n  *x = oops;\n}",
    "in a device function": "#define DEVICE __device__\nDEVICE int f() { return oops; }",
    "behind an attribute": "__device__\nint f() { return oops; }",
    "in a device variable": "\n__constant__ int table[2] = {1, oops};",
    "in a device member": "struct S {\n  __device__ int f() { return oops; }\n};",
    "in a shared struct's data": "struct S {\n  oops x;\n  __device__ int f() { return 1; }\n};",
    "a broken rule": "constexpr int TILE = 3;\nstatic_assert(TILE % 2 == 0);",
    "a broken rule in a struct": "struct S {\n  static_assert(sizeof(int) == 1);\n};",
    "a broken rule in a template": "template <int N> struct S {\n static_assert(N); };\n"
    "__global__ void f() { S<0> s; }",
    "#error": "\n#error no",
    "one brace too many": "__global__ void f(int* x) { *x = 1; }\n int y = *x; x[1] = y; }",
    "a special value": "template <int N> constexpr int V = 1;\n"
    "template <> constexpr int V<2> = oops;\n__global__ void f(int* x) { *x = V<2>; }",
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_reported_at_its_line(case, cuda_file):
    with pytest.raises(gl.CompileError, match=r"kernel\.cu\(2\)") as caught:
        gl.load(cuda_file(MISTAKES[case] + MAIN))
    assert "cudaDeviceSynchronize" not in str(caught.value)


# Without the broken declaration, each kernel would still compile, and store another value.
FALLBACKS = {
    "a specialisation": "template <int N> struct S { int value = 1; };\n"
    "template <> struct S<2> { int value = oops; };\n#define VALUE S<2>().value",
    "a static member": "struct Base { static const int value = 1; };\n"
    "struct S : Base { static const int value = oops; };\n#define VALUE S::value",
    "a constructor": "struct S { int value = 1; S() { value = oops; } };\n#define VALUE S().value",
    "a constructor and braces": "struct S {\n int value;\n S(int x) : value(x * oops) {}\n};\n"
    "#define VALUE S{1}.value",
    "a constexpr overload": "constexpr int f(long) { return 1; }\n"
    "constexpr int f(int) { return oops; }\n#define VALUE f(0)",
    "an inner name": "const int N = 1;\nnamespace a { const int N = oops;\n"
    "__device__ int f() { return N; } }\n#define VALUE a::f()",
    "a second name": "const int N = 1;\nnamespace a { const int M = oops, N = 2;\n"
    "__device__ int f() { return N; } }\n#define VALUE a::f()",
    "an enumerator": "const int N = 1;\nnamespace a { enum { M = oops, N };\n"
    "__device__ int f() { return N; } }\n#define VALUE a::f()",
    "a variable template": "template <int> const int N = 1;\n"
    "namespace a { template <int> const int N = oops;\n"
    "__device__ int f() { return N<0>; } }\n#define VALUE a::f()",
    "a member's special value": "template <int> struct S { static const int v; };\n"
    "template <int I> const int S<I>::v = 1;\ntemplate <> const int S<2>::v = oops;\n"
    "#define VALUE S<2>::v",
    "a host helper": "int f() { return oops; }\nint g() { return f(); }\n#define VALUE g()",
    "an alias": "struct S { oops x; };\nusing T = S;\n#define VALUE sizeof(T)",
}


@pytest.mark.parametrize("case", FALLBACKS)
def test_what_a_kernel_needs_is_not_left_out_in_silence(case, cuda_file):
    with pytest.raises(gl.CompileError, match='"oops" is undefined'):
        gl.load(cuda_file(FALLBACKS[case] + STORE + MAIN))


def test_a_file_without_host_code_fails_after_one_compile(cuda_file, compiles):
    with pytest.raises(gl.CompileError, match=r"kernel\.cu:1"):
        gl.load(cuda_file("int unused() { return oops; }\n__global__ void f() {}"))
    assert len(compiles) == 1


def test_lines_keep_their_numbers_and_their_neighbours(cuda_file):
    source = """\
        #define TWO(a, \\
                    b) a + b
        void a() { cudaFree(0); } /* a comment
           of two lines */ __device__ int one() { return 1; }
        void b() {
        #define INSIDE 20  /* this one too
           goes on */
          cudaFree(TWO(0,
                       0)); } constexpr int SHARED_LINE = 300; void c() { cudaFree(0); } // 1'000
        const char* text = "/* void";
        __global__ void store(int* out) { out[threadIdx.x] = one() + INSIDE + SHARED_LINE; }
    """
    module = gl.load(cuda_file(source), backend="sim")
    assert stored(module) == 321
    with pytest.raises(gl.KernelError, match=r"kernel\.cu:11"):
        module.get_function("store")(gl.Out(np.zeros(1, "i4")), block=2)


def test_files_from_windows_in_a_folder_with_accents(tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    texts = {"k.cu": '#include "v.h"' + STORE + MAIN, "v.h": 'void é() { cudaFree("é"); }\n'}
    texts["v.h"] += "#define VALUE \\\n 7\n"
    for name, text in texts.items():
        (folder / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert stored(gl.load(folder / "k.cu")) == 7


def test_an_edit_beside_host_code_is_seen_and_a_cached_load_compiles_nothing(cuda_file, compiles):
    path = cuda_file("#include <v.h>" + STORE + MAIN)
    for value in 1111, 2222:
        folder = cuda_file(f"void f() {{ cudaFree(0); }}\n#define VALUE {value}", "inc/v.h").parent
        assert str(value) in gl.load(path, include=folder).ptx
        compiler._builds.clear(), compiles.clear()
        assert str(value) in gl.load(path, include=folder).ptx
        assert not compiles


DEFAULT_VALUE = "\n#ifndef VALUE\n#define VALUE 1\n#endif"


@pytest.mark.parametrize("place", ["v.h", "inc/v.h"])
def test_a_header_that_was_missing_is_used_once_it_is_there(cuda_file, place):
    template = "template <int N> __global__ void times(int* out) { *out = N * VALUE; }"
    path = cuda_file('#include "v.h"' + DEFAULT_VALUE + STORE + template)
    folder = cuda_file("", "inc/other.h").parent
    before = gl.load(path, include=folder)
    assert stored(before) == 1
    cuda_file("#define VALUE 5", place)
    with pytest.raises(ValueError, match="load it again"):
        before.get_function("times<2>")
    after = gl.load(path, include=folder)
    assert (stored(after), stored(after, "times<2>")) == (5, 10)


@pytest.mark.parametrize("name", ["cublas_utils.h", "math.h"])
def test_a_header_that_is_only_named_after_a_library_is_kept(cuda_file, name):
    cuda_file("#pragma once\n#include <math.h>\n#define VALUE int(M_PI + 2)", name)
    cuda_file(f'#include "{name}"', "all.h")
    path = cuda_file('#include "all.h"' + DEFAULT_VALUE + STORE + MAIN)
    assert stored(gl.load(path)) == 5


@pytest.mark.release
def test_pytorchs_headers_give_cudas_version(cuda_file):
    path = cuda_file("#include <torch/extension.h>\n#if CUDA_VERSION >= 12000" + STORE + "#endif")
    assert stored(gl.load(path, {"VALUE": 3})) == 3


def test_headers_of_one_name_in_two_folders_keep_their_own_text(cuda_file):
    for folder, value in ("a", 1), ("b", 20):
        cuda_file('#include "util.h"', f"{folder}/all.h")
        text = f"#pragma once\nconst int {folder} = {value};\nvoid {folder}_() {{ cudaFree(0); }}"
        cuda_file(text, f"{folder}/util.h")
    path = cuda_file('#include "a/all.h"\n#include "b/all.h"\n#include "a/util.h"' + STORE)
    assert stored(gl.load(path, {"VALUE": "a + b"})) == 21


def test_a_missing_header_comes_first_and_the_hosts_libraries_need_nvcc(cuda_file):
    with pytest.raises(
        gl.CompileError, match=r'(?s)open source file "value.h".*include='
    ) as caught:
        gl.load(cuda_file('\n#include "value.h"' + STORE))
    assert caught.value.line == 2
    source = "#include <vector>\n#define VALUE std::vector<int>(3).size()" + STORE
    with pytest.raises(gl.CompileError, match=r"(?s)kernel\.cu:3.*nvcc and a host compiler"):
        gl.load(cuda_file(source))


TEMPLATES = """
namespace mine {
template <int N, class T = int> __global__ void store(T* out) { static_assert(N > 0); *out = N; }
template <int N> __device__ int helper() { return N; }
}
"""


def test_a_template_is_compiled_once_for_each_instance(cuda_file, compiles):
    module = gl.load(cuda_file(TEMPLATES + MAIN))
    compiles.clear()
    kernel = module.get_function("mine::store<2 + 3>")
    assert module.get_function("mine::store<2+3>") is kernel
    assert (kernel.signature.full_name, len(compiles)) == ("mine::store<5, int>", 1)
    assert (stored(module, "mine::store<5>"), stored(module, "::mine::store<6, int>")) == (5, 6)


@pytest.mark.parametrize(
    "name, error, message",
    [
        ("mine::store", ValueError, "give its arguments: mine::store<int N, class T = int>"),
        ("load", ValueError, "no kernel 'load'; it has store<int N, class T = int>"),
        ("mine::load<1>", ValueError, "no kernel 'mine::load<1>'; it has store<"),
        ("mine::store<0>", gl.CompileError, r"kernel\.cu:3 does not compile"),
        ("store<1>", ValueError, 'namespaces.*identifier "store" is undefined'),
        (
            "mine::store<float>",
            ValueError,
            "it has store<int N, .* cannot determine which instance",
        ),
        ("mine::store<1", ValueError, 'expected a ">"'),
    ],
)
def test_a_wrong_name_is_refused_with_the_right_ones(cuda_file, name, error, message):
    with pytest.raises(error, match=message):
        gl.load(cuda_file(TEMPLATES)).get_function(name)


def test_a_template_of_an_edited_file_asks_for_a_new_load(cuda_file):
    module = gl.load(cuda_file(TEMPLATES))
    cuda_file(TEMPLATES.replace("*out = N", "*out = -N"))
    with pytest.raises(ValueError, match="load it again"):
        module.get_function("mine::store<1>")


def test_options_reach_the_compiler_and_wrong_ones_are_named(cuda_file):
    path = cuda_file("__global__ void f(float* x) { *x /= x[1]; }")
    assert (
        "div.rn" in gl.load(path, options=["-O3", "-arch", "sm_70", "-lcublas", "-res-usage"]).ptx
    )
    assert "div.approx" in gl.load(path, options="--use_fast_math -Xptxas -v").ptx
    with pytest.raises(gl.CompileError, match="unrecognized option --fast"):
        gl.load(path, options=["--fast"])
    with pytest.raises(ValueError, match="-I needs a value"):
        gl.load(path, options=["-I"])
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        gl.load(path, include=["absent"])


def test_a_projects_own_list_of_options_will_do(cuda_file):
    options = (
        "-x cu -std=c++11 -O 3 -t0 --default-stream per-thread -Werror all-warnings -cudart static "
        "-Xfatbin -compress-all -Xptxas -dlcm=ca,-v -MD -MF k.d -pthread -dlto -DVALUE=2 -UVALUE"
    )
    path = cuda_file("static_assert(__cplusplus >= 201703);" + DEFAULT_VALUE + STORE)
    assert stored(gl.load(path, options=options)) == 1


PTX = """\
.version 99.9
.target sm_80
.address_size 64
.visible .entry store(.param .u64 .ptr .global .align 1 out) .reqntid 1
{
  .reg .u64 address;
  ld.param.u64 address, [out];
  st.global.u32 [address], 7;
  ret;
}
"""


def test_ptx_from_a_newer_compiler_loads_and_keeps_its_block(cuda_file):
    module = gl.load(cuda_file(PTX, "k.ptx"), options="-Xptxas -O1")
    assert stored(module) == 7
    with pytest.raises(ValueError, match=r"compiled for a block of \(1, 1, 1\), not \(32, 1, 1\)"):
        module.get_function("store")(None, block=32)


@pytest.mark.parametrize(
    "text, message",
    [
        (PTX.replace("st.global", "store.global"), r"k\.ptx:8 does not compile"),
        (PTX[:-3], r"k\.ptx:\d+ does not compile"),
        ("", r"k\.ptx"),
        ("\0\1ELF", "not UTF-8 text"),
    ],
)
def test_broken_ptx_is_refused(cuda_file, text, message):
    with pytest.raises(gl.CompileError, match=message):
        gl.load(cuda_file(text, "k.ptx"))


def test_the_hosts_arrays_take_no_device_memory(cuda_file):
    source = "float host[1 << 29];\n__device__ int kept[2];\n#define VALUE kept[1] + 3"
    module = gl.load(cuda_file(source + STORE + MAIN))
    assert (list(module.build.variables), stored(module)) == (["kept"], 3)


@pytest.mark.release
def test_maths_takes_integers_and_survives_using_namespace_std(cuda_file):
    source = """
        #include <complex>
        using namespace std;
        __global__ void store(int* out) {
          float x = -1.5f, y = threadIdx.x + 9;
          swap(x, y);
          *out = abs(y) * 2 + 10 * sqrt(int(x)) + pow(10, 2) * std::abs(std::complex(3.f, 4.f));
        }"""
    assert stored(gl.load(cuda_file(source))) == 533


def test_a_host_library_is_left_out_even_where_it_is_installed(cuda_file):
    folder = cuda_file('#error "needs a host compiler"', "installed/cublas_v2.h").parent
    assert (
        stored(gl.load(cuda_file("#include <cublas_v2.h>" + STORE), {"VALUE": 4}, include=folder))
        == 4
    )
