"""gl.sanitize lists every distinct bug, and a finding shows what its thread was doing."""

import numpy as np
import pytest
from harness import line_of

import gemmlab as gl
from gemmlab.simulator.instructions import integer

I = np.arange(64, dtype=np.int32)  # noqa: E741
ONE_BLOCK = {"grid": 1, "block": 64}

SEVERAL = """__global__ void k(const int* in, int* out, int n) {
  __shared__ int s[64], u[64];
  const int t = threadIdx.x;
  int sum = 0;
  for (int i = 0; i < n; ++i) {
    s[t] = in[t] + i;  // fill
    __syncthreads();
    sum += s[63 - t];  // use
  }
  out[t] = sum;
  out[64 + t] = in[t + 1];  // past
  out[128 + t] = u[t];  // blank
}"""


def places(findings):
    return [(each.kind, each.label, each.other and each.other.label) for each in findings]


@pytest.fixture
def several(kernel_of):
    out = gl.empty(192, np.int32)

    def launch():
        for _ in range(2):
            kernel_of(SEVERAL)(gl.to_gpu(I), out, 3, grid=1, block=64)
        return out.get()

    return launch


def test_every_distinct_finding_comes_once_with_the_result(several):
    report = gl.sanitize(several)
    fill, use, past, blank = (line_of(SEVERAL, x) for x in ("fill", "use", "past", "blank"))
    assert set(places(report.findings)) == {
        ("race", fill, use),
        ("out of bounds", past, None),
        ("uninitialised memory", blank, None),
    }
    assert len(report.findings) == 3 and report.finished and not report
    assert np.array_equal(report.result[:64], 3 * (63 - I) + 3)
    assert np.array_equal(report.result[64:127], I[1:])
    assert str(report).startswith("3 findings.\n\n1. [")
    assert "out[64 + t] = in[t + 1];" in str(report)
    with pytest.raises(gl.KernelError, match="3 findings"):
        report.check()


def test_a_plain_launch_still_raises_the_first(several):
    gl.sanitize(several)
    with pytest.raises(gl.KernelError) as caught:
        several()
    assert caught.value.finding.kind == "race"


@pytest.mark.parametrize("side", ["fill", "use"])
def test_a_waiver_covers_its_kind_at_its_line_and_nothing_else(several, side):
    wrong_kind = "race", line_of(SEVERAL, "past")
    report = gl.sanitize(several, waive=[("race", f"src/{line_of(SEVERAL, side)}"), wrong_kind])
    assert [each.kind for each in report.waived] == ["race"]
    assert len(report.findings) == 2 and report.unused == [wrong_kind]
    waivers = [(each.kind, each.label) for each in report.findings + report.waived]
    assert gl.sanitize(several, waive=waivers).check()[0] == 192


@pytest.mark.parametrize("waive", [("race", "k.cu:3"), [("rase", "k.cu:3")], [("race", "k.cu")]])
def test_a_malformed_waiver_is_refused(several, waive):
    with pytest.raises(ValueError, match=r"pairs such as|there are: out of bounds"):
        gl.sanitize(several, waive=waive)


def test_a_function_that_launches_nothing_is_not_called_clean():
    with pytest.raises(ValueError, match="nothing was checked"):
        gl.sanitize(lambda: None)


def test_one_load_that_races_with_two_stores_is_two_findings(kernel_of):
    source = """__global__ void k(int* out) {
      __shared__ int s[128];
      const int t = threadIdx.x;
      s[t] = t;  // low
      s[64 + t] = -t;  // high
      out[t] = s[127 - 2 * t];
    }"""
    report = gl.sanitize(kernel_of(source), gl.to_gpu(I), **ONE_BLOCK)
    others = {each.other.label for each in report.findings}
    assert others == {line_of(source, "low"), line_of(source, "high")}


def test_a_finding_that_stops_the_kernel_comes_last_and_cannot_be_waived(kernel_of):
    source = """#include <assert.h>
    __global__ void k(int* out) {
      out[threadIdx.x + 1] = 1;
      assert(threadIdx.x < 9);  // stop
    }"""
    waive = [("assertion failed", line_of(source, "stop"))]
    report = gl.sanitize(kernel_of(source), gl.to_gpu(I), **ONE_BLOCK, waive=waive)
    assert [each.kind for each in report.findings] == ["out of bounds", "assertion failed"]
    assert not report.finished and "may be more" in str(report)


def test_what_the_optimiser_hides_is_listed_too(kernel_of):
    source = """__global__ void k(const int* in, int* out) {
      int sum;
      for (int i = 0; i < 4; ++i) sum += in[i];  // unset
      out[threadIdx.x + 1] = sum;
    }"""
    for _ in range(2):
        report = gl.sanitize(kernel_of(source), gl.to_gpu(I), gl.to_gpu(I), **ONE_BLOCK)
        assert [each.kind for each in report.findings] == ["unset value", "out of bounds"]


def test_another_error_brings_the_findings_along(several):
    def launch_and_compare():
        assert not several().any()

    with pytest.raises(AssertionError, match=r"had found \[race\]"):
        gl.sanitize(launch_and_compare)


BAD_ADDRESSES = {
    "atomic": "atomicAdd(out + t + 1, 1);",
    "null": "if (t) *(int*)(size_t)in[0] = 1;",
    "misaligned": "out[t] = ((const int2*)(in + t % 2))->y + ((const int2*)(in + t % 2))->x;",
    "shared": "s[t + 1] = t; __syncthreads(); out[t] = s[1];",
    "local": "int a[8]; for (int i = 0; i < 8; ++i) a[i] = in[i]; out[t] = a[t];",
    "cp.async to": "COPY(s + t + 1, in + t); out[t] = s[t % 63 + 1 - 0 * t] * 0;",
    "cp.async from": "COPY(s + t, in + t + 1); out[t] = s[t];",
}


@pytest.mark.parametrize("name", BAD_ADDRESSES)
def test_the_other_threads_go_on_past_a_bad_address(kernel_of, name):
    source = f"""#define COPY(to, from) asm volatile( \\
      "cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" \\
      ::"r"((int)__cvta_generic_to_shared(to)), "l"(from) : "memory")
    __global__ void k(const int* in, int* out, int* done) {{
      __shared__ int s[64];
      const int t = threadIdx.x;
      {BAD_ADDRESSES[name]}  // here
      done[t] = t;
    }}"""
    done = gl.empty(64, np.int32)
    report = gl.sanitize(kernel_of(source), gl.to_gpu(I), gl.to_gpu(I), done, **ONE_BLOCK)
    assert [each.label for each in report.findings] == [line_of(source, "here")]
    assert report.finished and np.array_equal(done.get(), I)


def first_finding(kernel, *args, **launch):
    with pytest.raises(gl.KernelError) as caught:
        kernel(*args, **launch)
    return caught.value.finding


def test_a_finding_has_the_trips_as_written_and_the_warps_addresses(kernel_of):
    source = """__global__ void k(const int* in, int* out, int n) {
      int sum = 0;
      for (int row = 0; row < 3; ++row)  // outer
        for (int i = 0; i < n; ++i)  // inner
          sum += in[row * n + i + 2 * threadIdx.x];
      out[threadIdx.x] = sum;
    }"""
    data = gl.to_gpu(np.zeros(80, np.int32))
    finding = first_finding(kernel_of(source), data, gl.to_gpu(I), 11, grid=1, block=32)
    assert finding.trips == ((line_of(source, "outer"), 1), (line_of(source, "inner"), 7))
    assert finding.trips_as_written and finding.thread == (31, 0, 0)
    assert finding.access.offset == 320 and finding.access.lanes == tuple(range(72, 321, 8))
    assert "lanes 0 to 31 are 8 bytes apart, from byte 72" in finding.details()


def test_each_thread_has_its_own_count_of_trips(kernel_of):
    source = """__global__ void k(int* out) {
      #pragma unroll 1
      for (int i = 0; i < threadIdx.x; ++i) {  // loop
        if (blockIdx.x == 1 && threadIdx.x == 40 && i == 17) out[64] = 0;
        if (threadIdx.x < 32) __nanosleep(1);
      }
    }"""
    finding = first_finding(kernel_of(source), gl.to_gpu(I), grid=3, block=64)
    assert finding.trips == ((line_of(source, "loop"), 17),) and finding.block == (1, 0, 0)


def test_a_finding_has_its_blocks_shared_memory(kernel_of):
    source = """__global__ void k(float* out) {
      __shared__ float tile[64];
      tile[threadIdx.x] = 100 * blockIdx.x + threadIdx.x + 0.5f;
      __syncthreads();
      out[threadIdx.x] = tile[threadIdx.x + blockIdx.x];
    }"""
    finding = first_finding(kernel_of(source), gl.empty(64, np.float32), grid=2, block=64)
    assert np.array_equal(finding.shared["tile"].view(np.float32), I + 100.5)
    assert "163.5" in finding.details()


@pytest.mark.parametrize("inlining", ["__forceinline__", "__noinline__"])
def test_both_sides_of_a_race_through_wrappers_start_at_their_callers(kernel_of, inlining):
    source = f"""__device__ {inlining} void put(int* p, int v) {{ *p = v; }}  // put
    __device__ {inlining} int get(int* p) {{
      int v, at = __cvta_generic_to_shared(p);
      asm volatile("ld.shared.b32 %0, [%1];" : "=r"(v) : "r"(at) : "memory");  // get
      return v;
    }}
    __global__ void k(int* out) {{
      __shared__ int s[64];
      put(s + threadIdx.x, 1);  // writer
      out[threadIdx.x] = get(s + 63 - threadIdx.x);  // reader
    }}"""
    finding = first_finding(kernel_of(source), gl.to_gpu(I), **ONE_BLOCK)
    first, *chains = finding.message.split("\n")
    assert first.startswith(line_of(source, "reader") + ":")
    assert f"writes at {line_of(source, 'writer')}." in first
    assert line_of(source, "get") in chains[0] and line_of(source, "put") in chains[1]


def test_a_python_error_in_an_instruction_becomes_a_finding_at_its_line(kernel_of, monkeypatch):
    monkeypatch.setitem(integer._FUNCTIONS, "rem", lambda a, b: a.reshape(5))
    source = "__global__ void k(int* out) {\n out[0] %= out[1];\n}"
    finding = first_finding(kernel_of(source), gl.to_gpu(I), grid=1, block=1)
    assert (finding.kind, finding.line) == ("cannot run", 2) and "`rem.s32" in finding.message


def test_a_notebook_shows_the_message_and_the_line_and_no_frame_of_gemmlabs(tmp_path):
    from IPython.core.interactiveshell import InteractiveShell

    (tmp_path / "k.cu").write_text("__global__ void k(int* out) {\n  out[9] = 1;\n}")
    (tmp_path / "asm.cu").write_text('__global__ void k() {\n  asm volatile("nonsense;");\n}')
    shell, shown = InteractiveShell(), []
    shell._showtraceback = lambda kind, error, lines: shown.append("\n".join(lines))
    shell.user_ns |= {"gl": gl, "np": np, "folder": tmp_path}
    shell.run_cell(
        "k = gl.load(folder / 'k.cu', backend='sim').get_function('k')\n"
        "k(gl.Out(np.zeros(2, np.int32)), grid=1, block=1)"
    )
    shell.run_cell("gl.load(folder / 'asm.cu')")
    shell.run_cell("gl.check(np.zeros((2, 2), 'f4'), *gl.operands(2, 2, 2))")
    fault, assembler, check = shown
    assert "k.cu:2 | out[9] = 1;" in fault and "from line 2 of this cell" in fault
    assert 'asm.cu:2 | asm volatile("nonsense;");' in assembler and "are wrong" in check
    assert all(".py" not in text and text.count("\n") < 10 for text in shown)
