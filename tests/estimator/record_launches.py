"""Record the times and Nsight Compute's counts for a set of launches.

    python tests/estimator/record_launches.py SET --compile CUBINS  # with CI's compiler; no GPU
    python tests/estimator/record_launches.py SET OUTPUT.json --cubins CUBINS

The output is saved after every case. Running the second command again adds only what is missing.
"""

import argparse
import ctypes
import functools
import hashlib
import json
import math
import multiprocessing
import pickle
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
from launches import load_cases

from gemmlab import runtime
from gemmlab.files import write_whole
from gemmlab.measuring import timing
from gemmlab.measuring.nsight import ncu
from gemmlab.measuring.nsight.metrics import COUNTERS, LAUNCH_FACTS
from gemmlab.measuring.nsight.replay import profiled
from gemmlab.runtime.arguments import pack_all

ARCH = "sm_90a"
PATTERN = 1_000_003  # random elements, which a larger array repeats
ELEMENTS = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "int32": "s32",
}
KEPT = [name for name in (*COUNTERS, *LAUNCH_FACTS) if "_stalled_" not in name]
cases_of = functools.cache(load_cases)


def sass_hash(cubin, symbol):
    """A hash of one kernel's instructions. The whole cubin would change with the file's path."""
    (table,) = struct.unpack_from("<Q", cubin, 40)
    size, count, names = struct.unpack_from("<3H", cubin, 58)
    sections = [struct.unpack_from("<I20xQQ", cubin, table + i * size) for i in range(count)]
    for name, start, length in sections:
        if cubin.startswith(f".text.{symbol}\0".encode(), sections[names][1] + name):
            return hashlib.sha256(cubin[start : start + length]).hexdigest()[:16]
    raise ValueError(f"the cubin has no kernel {symbol}")


def binary_path(folder, case):
    key = repr((Path(case.file).name, case.defines, case.function))
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.bin"


def compile_case(set_name, folder, index):
    case = cases_of(set_name)[index]
    build = runtime.build(case.file, ARCH, case.defines)
    (signature,) = (s for s in build.signatures.values() if case.function in (s.name, s.symbol))
    binary = build.cubin, signature, runtime.toolchain(ARCH).version
    binary_path(folder, case).write_bytes(zlib.compress(pickle.dumps(binary)))


def compile_set(set_name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    distinct = {binary_path(folder, case): i for i, case in enumerate(cases_of(set_name))}
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(functools.partial(compile_case, set_name, folder), distinct.values(), 1)


def read_binary(folder, case):
    return pickle.loads(zlib.decompress(binary_path(folder, case).read_bytes()))


@functools.cache
def pattern(dtype):
    values = np.random.default_rng(0).standard_normal(PATTERN + 4096)
    return (values * 30).astype(int).astype(dtype) if dtype.kind in "iu" else values.astype(dtype)


def random_array(shape, dtype, seed):
    from cuda.bindings import driver

    from gemmlab.gpu.context import check

    array = runtime.empty(shape, dtype)
    first = pattern(array.dtype)[seed * 37 % 4096 :][: min(PATTERN, array.size)]
    runtime.get_backend().write(array.ptr, first.view(np.uint8))
    filled = first.nbytes
    while filled < array.nbytes:
        nbytes = int(min(filled, array.nbytes - filled))
        check(driver.cuMemcpyDtoD(array.ptr + filled, array.ptr, nbytes))
        filled += nbytes
    return array


def tensor_map(array, box, swizzle):
    element = ELEMENTS.get(array.dtype.name, "u8")
    shape, strides = array.shape[::-1], tuple(map(int, array.strides[::-1][1:]))
    return runtime.get_backend().tensor_map(array.ptr, element, shape, strides, tuple(box), swizzle)


@functools.cache
def function_of(cubin, symbol, parameter_count):
    from gemmlab.gpu import context, launching

    # Through the driver, which places the parameters itself.
    module = launching.Module(context.default_gpu(), cubin, uses_variables=True)
    return launching.Function(module, symbol, [(1, 1)] * parameter_count, symbol)


def prepare(case, folder):
    """A function that launches the case on a stream, and that keeps its arrays alive."""
    cubin, signature, _ = read_binary(folder, case)
    arrays = []

    def array(shape, dtype):
        arrays.append(random_array(shape, dtype, len(arrays)))
        return arrays[-1]

    args = case.arguments(array, tensor_map)
    params = pack_all(signature, args)
    function = function_of(cubin, signature.symbol, len(params))
    launch = function.launcher(case.grid, case.block, case.shared)
    runtime.get_backend().synchronize()
    return lambda stream=None, arrays=arrays: launch(params, stream)


def time_case(case, folder):
    runner = timing.Runner(prepare(case, folder), timing.shared_stream())
    runner.run()
    runner.calibrate()
    if runner.estimate < timing.HOST_BELOW:
        runner.capture()
        runner.graph.replay()  # the first replay uploads it
    timing.race([runner])
    low, high = np.percentile(runner.times, [25, 75])
    cubin, signature, compiler = read_binary(folder, case)
    return {
        "family": case.family,
        "seconds": statistics.median(runner.times),
        "spread": float(high - low) / runner.seconds,  # between the quartiles
        "rounds": len(runner.times),
        "graph": runner.graph is not None,
        "sass": sass_hash(cubin, signature.symbol),
        "nvrtc": ".".join(map(str, compiler)),
    }


def launch_for_profiler(cases, folder, deadline):
    """Runs under ncu. It stops at the first failure, so that the report's order is the cases'."""
    with timing.tools().in_default_context():
        for case in cases:
            if time.time() > deadline:
                break
            launch = prepare(case, folder)
            launch()
            profiled(launch)
            del launch  # the profiler saves and restores all live memory


def save(results, output):
    write_whole(output, json.dumps(results).replace("}}, ", "}},\n") + "\n")  # a case a line


def time_set(cases, folder, results, output):
    backend, version = runtime.get_backend("gpu"), ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    results |= {"gpu": backend.device.name, "driver": version.value}
    with timing.tools().in_default_context():
        for case in cases:
            cubin, signature, _ = read_binary(folder, case)
            known = results["cases"].get(case.name, {})
            if known.get("sass") == sass_hash(cubin, signature.symbol):
                continue
            try:
                results["cases"][case.name] = time_case(case, folder)
            except Exception as error:
                print(f"{case.name}: {error!r}", flush=True)
                backend.synchronize()  # raises if the context is lost
            save(results, output)


def profile_set(options, results):
    cases, entries = cases_of(options.set), results["cases"]
    # Taking every seventh in turn leaves some of each family if time runs out.
    order = sorted(range(len(cases)), key=lambda i: i % 7)
    wanted = [i for i in order if "metrics" not in entries.get(cases[i].name, {"metrics": None})]
    if not wanted:
        return
    results["ncu"] = ncu.run("--version").strip().splitlines()[-1]
    report = options.output.resolve().with_suffix(".ncu-rep")
    report.unlink(missing_ok=True)
    command = [sys.executable, __file__, options.set, "--cubins", options.cubins]
    command += ["--deadline", options.deadline, "--launch", *wanted]
    try:
        seconds = max(options.deadline - time.time(), 0) + 20
        ncu.profile(command, report, ncu.available_metrics(), seconds=seconds)
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        print(error, flush=True)  # the report may still hold the earlier launches
    for index, metrics in zip(wanted, ncu.read_metrics(report), strict=False):
        case = cases[index]
        if metrics["launch__grid_size"] != math.prod(case.grid):
            raise RuntimeError(f"the launches in {report} are out of step at {case.name}")
        entries[case.name]["metrics"] = {x: metrics[x] for x in KEPT if x in metrics}
        save(results, options.output)
    report.unlink()


def record(options):
    cases, output, started = cases_of(options.set), options.output, time.time()
    results = json.loads(output.read_text()) if output.exists() else {"format": 1, "cases": {}}
    time_set(cases, options.cubins, results, output)
    entries = results["cases"].values()
    print(f"{len(entries)} of {len(cases)} timed at {time.time() - started:.0f} s", flush=True)
    options.deadline = started + options.seconds
    profile_set(options, results)
    print(f"{sum('metrics' in each for each in entries)} profiled at {time.time() - started:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("output", type=Path, nargs="?")
    parser.add_argument("--compile", type=Path, help="only compile, into this folder")
    parser.add_argument("--cubins", type=Path, help="the folder that --compile filled")
    parser.add_argument("--seconds", type=float, default=120, help="stop profiling after this long")
    parser.add_argument("--launch", type=int, nargs="+", help=argparse.SUPPRESS)
    parser.add_argument("--deadline", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.compile:
        compile_set(options.set, options.compile)
    elif options.launch:
        cases = [cases_of(options.set)[index] for index in options.launch]
        launch_for_profiler(cases, options.cubins, options.deadline)
    elif not options.output:
        parser.error("give an output file, or --compile")
    elif options.cubins:
        record(options)
    else:
        with tempfile.TemporaryDirectory() as folder:
            options.cubins = Path(folder)
            compile_set(options.set, options.cubins)
            record(options)


if __name__ == "__main__":
    main()
