import codecs
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import gemmlab as gl
from gemmlab import runtime
from gemmlab.runtime import compiler, nvrtc

STORE = """\
#include "value.cuh"
__global__ void store(int* out) { *out = VALUE; }
"""


@pytest.fixture
def store(cuda_file):
    cuda_file("#define VALUE 1111", "value.cuh")
    return cuda_file(STORE)


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Starts with an empty disk cache, and lists the calls to NVRTC."""
    calls, run = [], nvrtc.run
    monkeypatch.setenv("GEMMLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(nvrtc, "run", lambda *args: calls.append(args) or run(*args))
    return calls


def build_as_a_new_process(path):
    compiler._builds.clear()
    return runtime.build(path, "sm_80")


def test_an_edited_header_is_seen_at_once(store):
    assert "1111" in gl.load(store).ptx
    assert gl.load(store) is gl.load(store)
    backend = runtime.get_backend("sim")
    before = backend.generation()
    assert backend.generation() == before
    header = store.with_name("value.cuh")
    times = header.stat()
    header.write_text("#define VALUE 2222")
    os.utime(header, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert backend.generation() != before
    assert "2222" in gl.load(store).ptx


def test_a_header_named_by_a_macro_is_watched(cuda_file):
    path = cuda_file(STORE.replace('"value.cuh"', "HEADER"))
    for value in ("1111", "2222"):
        cuda_file(f"#define VALUE {value}", "value.cuh")
        assert value in gl.load(path, {"HEADER": '"value.cuh"'}).ptx


def test_unoptimised_ptx_is_of_the_same_source_and_is_kept(cuda_file, compiles):
    header = cuda_file("#define VALUE 1111", "value.cuh")
    path = cuda_file(STORE.replace("*out = VALUE;", "int unused = *out * 7777; *out = VALUE;"))
    first, second, third = (build_as_a_new_process(path) for _ in range(3))
    assert ("7777" in first.ptx, len(compiles)) == (False, 1)
    assert "7777" in first.unoptimised_ptx
    compiler._builds.clear()
    assert (second.unoptimised_ptx, len(compiles)) == (first.unoptimised_ptx, 2)
    header.write_text("#define VALUE 2222")
    assert third.unoptimised_ptx == ""


def test_headers_in_memory_keep_their_own_line_numbers(cuda_file):
    path = cuda_file(STORE)
    assert "3333" in gl.load(path, headers={"value.cuh": "#define VALUE 3333"}).ptx
    with pytest.raises(gl.CompileError) as caught:
        gl.load(path, headers={"value.cuh": '#line 7 "multiply"\nint x = oops;'})
    assert (caught.value.file, caught.value.line) == ("multiply", 7)


@pytest.mark.parametrize("fault", ["undeclared = 1;", 'asm volatile("no.such.thing;");'])
def test_a_compile_error_names_file_and_line(cuda_file, fault):
    path = cuda_file(f"__global__ void f(int* x) {{\nint unused; *x = 1;\n{fault}\n}}", "café.cu")
    with pytest.raises(gl.CompileError, match=r"café\.cu:3") as caught:
        gl.load(path)
    assert (caught.value.file, caught.value.line) == (str(path), 3)
    assert "warning" not in str(caught.value)
    assert str(path.parent) not in str(caught.value)


def test_too_much_static_shared_memory_is_explained(cuda_file):
    body = "__shared__ int s[70000]; s[*x] = 1; __syncthreads(); *x = s[threadIdx.x];"
    with pytest.raises(gl.CompileError, match=r"take 280,000 bytes.*extern __shared__") as caught:
        gl.load(cuda_file(f"__global__ void f(int* x) {{ {body} }}"))
    assert "\0" not in str(caught.value) and "stack frame" not in str(caught.value)


@pytest.mark.parametrize("file", ["kernel.cu", "value.cuh"])
def test_a_define_that_the_file_would_override_is_refused(store, file):
    path = store.with_name(file)
    text = path.read_text()
    path.write_text("\n#define TILE 32\n" + text)
    with pytest.raises(gl.CompileError, match=f"{file}:2 defines TILE itself.* 16") as caught:
        gl.load(store, {"TILE": 16})
    assert (caught.value.file, caught.value.line) == (str(path), 2)
    gl.load(store, {"TILE": 32})
    path.write_text("#ifndef TILE\n#define TILE 32\n#endif\n" + text)
    gl.load(store, {"TILE": 16})


def test_files_from_windows_load_like_clean_ones(store, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    for name in ("kernel.cu", "value.cuh"):
        text = "// déjà vu\n" + store.with_name(name).read_text()
        (folder / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    module = gl.load(folder / "kernel.cu")
    assert "1111" in module.ptx
    assert module.source_hash == runtime.source_hash(store)


def test_utf16_is_refused_with_a_remedy(store):
    store.write_text(STORE, encoding="utf-16")
    with pytest.raises(gl.CompileError, match="save it as UTF-8"):
        gl.load(store)


def test_the_source_hash_sees_code_only(store, cuda_file):
    original = runtime.source_hash(store)
    store.write_text("/* a\ncomment */" + STORE.replace(" = ", "=\n  ") + "// another")
    assert runtime.source_hash(store) == original
    cuda_file("#define VALUE 2222", "value.cuh")
    assert runtime.source_hash(store) != original


def test_the_disk_cache_serves_other_processes_and_survives_damage(store, compiles, tmp_path):
    first = build_as_a_new_process(store)
    again = build_as_a_new_process(store)
    assert (again.ptx, again.cubin, again.log) == (first.ptx, first.cubin, first.log)
    assert len(compiles) == 1

    (entry,) = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:99] + bytes(64) + whole[163:]):
        entry.write_bytes(damaged)
        assert build_as_a_new_process(store).cubin == first.cubin
    build_as_a_new_process(store)
    assert len(compiles) == 4


def test_an_unwritable_cache_is_done_without(store, monkeypatch):
    monkeypatch.setenv("GEMMLAB_CACHE", str(store / "under a file"))
    assert "1111" in gl.load(store).ptx


def test_a_full_disk_leaves_nothing_behind(store, tmp_path, run_python):
    script = f"""
        import resource
        from gemmlab import runtime
        from gemmlab.runtime import disk_cache

        def store_on_a_full_disk(*entry, store=disk_cache.store):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            store(*entry)

        disk_cache.store = store_on_a_full_disk
        assert "1111" in runtime.build({str(store)!r}, "sm_80").ptx
    """
    run_python(script, GEMMLAB_CACHE=tmp_path / "cache", PYTHONDONTWRITEBYTECODE=1)
    assert not list((tmp_path / "cache").iterdir())


def test_processes_compile_the_same_file_at_once(store, tmp_path, run_python):
    script = f"from gemmlab import runtime; print(runtime.build({str(store)!r}, 'sm_80').ptx)"
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run_python, script, GEMMLAB_CACHE=tmp_path / "c") for _ in range(2)]
    assert all("1111" in run.result().stdout for run in runs)
    assert len(list((tmp_path / "c").iterdir())) == 1


def test_threads_compile_at_once(cuda_file):
    path, values = cuda_file("__global__ void f(int* x) { *x = VALUE; }"), [4441, 4442, 4443] * 2
    with ThreadPoolExecutor(6) as pool:
        modules = pool.map(lambda value: gl.load(path, {"VALUE": value}), values)
    assert all(str(value) in module.ptx for value, module in zip(values, modules, strict=True))


def test_the_readers_copy_comes_before_the_packaged_kernels(cuda_file, tmp_path, monkeypatch):
    mine = cuda_file("__global__ void mine() {}", "course/kernels/lessons/naive.cu")
    (tmp_path / "course/notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "course/notebooks")
    assert runtime.find_kernel("naive.cu") == runtime.course_folder("kernels") / "lessons/naive.cu"
    cuda_file("", "course/kernels/include/types.cuh")
    assert gl.load("naive.cu").path == mine
    assert runtime.find_kernel("tiled.cu").is_relative_to(runtime.course_folder("kernels"))
    with pytest.raises(FileNotFoundError, match=r"'absent\.cu'.*course/kernels"):
        gl.load("absent.cu")


def test_kernels_are_found_by_their_plain_names(cuda_file):
    source = """
        extern "C" __global__ void plain() {}
        namespace mine { __global__ void nested(float* x) {} }
        template <int N> __global__ void sized(int n) {}
        template __global__ void sized<4>(int);
        __global__ void twice(int x) {}
        __global__ void twice(float x) {}
    """
    module = gl.load(cuda_file(source))
    for name in ("plain", "nested", "sized"):
        assert module.get_function(name).name == name
    assert module.get_function("_Z5twicef").signature.parameters[0].form == "float"
    assert module.get_function("twice(int)").signature.symbol == "_Z5twicei"
    with pytest.raises(ValueError, match=r"several 'twice'.* twice\(int\); twice\(float\)"):
        module.get_function("twice")
    with pytest.raises(ValueError, match=r"no kernel 'gemm'.*nested"):
        module.get_function("gemm")


def test_registers_spills_and_shared_memory_are_reported_for_each_kernel(cuda_file):
    source = """
        __global__ void light(float* x) {
          __shared__ float s[64];
          s[threadIdx.x] = *x; __syncthreads(); *x = s[1];
        }
        __global__ void __launch_bounds__(1024) heavy(volatile float* x) {
          float kept[100];
          _Pragma("unroll") for (int i = 0; i < 100; ++i) kept[i] = x[i + threadIdx.x];
          _Pragma("unroll") for (int i = 0; i < 100; ++i) x[i + threadIdx.x] = kept[99 - i];
        }
    """
    light, heavy = map(gl.load(cuda_file(source)).get_function, ("light", "heavy"))
    assert (light.spill_bytes, light.static_shared, heavy.static_shared) == (0, 256, 0)
    assert 0 < light.registers < heavy.registers <= 64
    assert heavy.spill_bytes > 0


def test_the_usual_headers_are_there(cuda_file):
    names = "cstdint stdint.h cstdio math.h cfloat climits cuda_runtime.h cuda_bf16.h mma.h"
    source = "".join(f"#include <{name}>\n" for name in names.split())
    source += "__global__ void f(float* x, std::uint32_t n) { *x = n ? FLT_MAX : INFINITY; }"
    assert "0f7F7FFFFF" in gl.load(cuda_file(source)).ptx


def test_an_rtx_5090_has_the_instructions_of_its_own_architecture(cuda_file):
    source = """
        __global__ void __launch_bounds__(128) arch(int* x) {
          asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
          *x = __CUDA_ARCH__;
        }
    """
    with runtime.simulating(runtime.DEVICES["rtx5090"]):
        module, x = gl.load(cuda_file(source)), gl.empty(1, "i4")
        module.get_function("arch")(x, block=128)
    assert (module.arch, x.get()[0]) == ("sm_120a", 1200)
