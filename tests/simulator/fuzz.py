"""Feeds the simulator damaged PTX: python tests/simulator/fuzz.py [CPU SECONDS] [FIRST SEED]

Each case must end in a result or a clear error, in bounded time and memory.
"""

import contextlib
import io
import random
import re
import sys
import time
import tracemalloc
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import gemmlab as gl
from gemmlab import runtime, simulator
from gemmlab.simulator import budget
from gemmlab.simulator.ptx.module import Module

STYLES = Path(__file__).parent / "styles"
LESSONS = "tiled.cu", "wmma_plain.cu", "mma_ring.cu", "wgmma_plain.cu"
# The limits are cut, so that a case that only stops at one is over quickly.
LIMITS = {"LIMIT": 3e8, "MAX_ARRAY_BYTES": 1 << 24, "MAX_LOCAL_BYTES": 1 << 24}
MOST_SECONDS, MOST_BYTES = 10, 1 << 28
NUMBERS = "0", "-1", "1", "3", "255", "65536", "2147483647", "99999999999", "9" * 5000, "0x", "1.5"
DEBRIS = *'{}()[];,<>@!%":=|\0\n\\é', "/*", "//", ".entry", ".func", ".loc", ".shared", ".reg"
TOKEN = re.compile(r"[%$.]?[\w$]+|\s+|.", re.DOTALL)


@cache
def corpus():
    builds = (
        runtime.compiler.build(each, "sm_90a") for each in (*LESSONS, *sorted(STYLES.glob("*.cu")))
    )
    return [TOKEN.findall(build.ptx) for build in builds]


def damaged(seed):
    rng = random.Random(seed)
    tokens = list(rng.choice(corpus()))
    for _ in range(rng.choice((1, 1, 2, 3, 10))):
        # Declarations are few, and matter most.
        at = rng.randrange(min(len(tokens), rng.choice((300, 1500, len(tokens)))))
        span = slice(at, at + rng.choice((1, 1, 2, 8, 60)))
        edit = rng.randrange(8)
        if edit == 0:
            tokens[span] = [""]
        elif edit == 1:
            tokens[span] *= rng.choice((2, 3, 2000))
        elif edit == 2:
            tokens.insert(at, rng.choice(DEBRIS) * rng.choice((1, 1, 20000)))
        elif edit == 3:
            tokens[span] = rng.choice(corpus())[rng.randrange(1500) :][:40] or [""]
        else:  # a token of the same kind, which is likely to get past the reader
            kind = "\\d" if edit == 4 else rng.choice(("%", "\\.", "\\$", "[a-z]"))
            places = [i for i, token in enumerate(tokens) if re.match(kind, token)] or [at]
            near = rng.choice(places[: rng.choice((40, len(places)))])
            tokens[near] = rng.choice(NUMBERS) if edit == 4 else tokens[rng.choice(places)]
    text = "".join(tokens)
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.02 else text


def arguments(parameters, arrays):
    """An array for each pointer, a tensor map for each 128 bytes, and otherwise 64."""
    for parameter in parameters:
        arrays.append(array := simulator.allocate(1 << 16))
        array.bytes[:] = 0
        if parameter.size == 128:
            yield simulator.encode_tensor_map(
                array.address, "f16", (64, 128), [128], (64, 128), 128
            )
        else:
            word = np.uint64(array.address) if parameter.size % 8 == 0 else np.uint32(64)
            yield (word.tobytes() * 512)[: parameter.size]


def outcome(text, keeps_going=False):
    """What became of this text. Any error that is not a clear one is raised."""
    try:
        with mock.patch.multiple(budget, **LIMITS), contextlib.redirect_stdout(io.StringIO()):
            program, arrays = simulator.Program(text), []
            kernels = [each for each in Module(text).definitions.values() if each.is_kernel]
            for kernel in kernels[:2]:
                params = list(arguments(kernel.parameters[:64], arrays))
                grid = kernel.directive("reqnctapercluster") or (1, 1, 1)
                block = (256, 1, 1) if kernel.directive("maxntid") == (256, 1, 1) else (32, 1, 1)
                findings = [] if keeps_going else None
                program.launch(kernel.name, params, grid, block, 98304, findings=findings)
    except gl.KernelError as error:
        return str(error.finding.kind)
    except (gl.CompileError, simulator.TooLarge) as error:
        return type(error).__name__
    except (TypeError, ValueError) as error:
        if not re.search(
            r"takes arguments of|threads in a block|at least 1|a cluster has", str(error)
        ):
            raise
        return "refused launch"
    return "result"


def bounded(text, keeps_going=False, watch_memory=True):
    start = time.process_time()
    if watch_memory:
        tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            ending = outcome(text, keeps_going)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES + 8 * len(text)
    finally:
        tracemalloc.stop()
    assert time.process_time() - start < MOST_SECONDS
    return ending


def fuzz(seeds, seconds=float("inf")):
    endings, deadline = Counter(), time.process_time() + seconds
    for seed in seeds:
        try:  # watching memory is slow
            endings[bounded(damaged(seed), seed % 2 == 1, watch_memory=seed % 5 == 0)] += 1
        except Exception as error:
            error.add_note(f"The seed is {seed}")
            raise
        if time.process_time() > deadline:
            break
    return endings


if __name__ == "__main__":
    seconds, first = [*map(int, sys.argv[1:]), *[600, 0][len(sys.argv) - 1 :]]
    endings = fuzz(range(first, sys.maxsize), seconds)
    print(f"{endings.total():,} cases:", dict(endings.most_common()))
