"""Run every case on a GPU and save what it wrote and printed: python record.py OUT.npz"""

import argparse
import ctypes
import multiprocessing
import os
import sys
import tempfile

import numpy as np
from style_cases import CASES, run

import gemmlab as gl
from gemmlab import runtime

SECONDS_PER_CASE = 60


def record_case(name):
    """Runs in a worker, whose standard output it takes over to catch the kernel's printf."""
    backend = runtime.get_backend()
    with tempfile.TemporaryFile("w+") as printed:
        os.dup2(printed.fileno(), sys.stdout.fileno())
        outputs = run(name)
        backend.synchronize()
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)  # the driver prints through C's buffer
        printed.seek(0)
        text = printed.read()
    # An .npz file has no name for bfloat16, and float32 holds it exactly.
    record = {
        f"{name}.{key}": array.astype(np.float32) if array.dtype == gl.bfloat16 else array
        for key, array in outputs.items()
    }
    return record | {
        f"{name}.printed": text,
        "device": backend.device.name,
        "backend": backend.name,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    output = parser.parse_args().output

    record, failed, waiting = {}, [], list(CASES)
    while waiting:
        # A fault ruins the CUDA context, so the cases after a failure get a new worker.
        with multiprocessing.get_context("spawn").Pool(1) as worker:
            while waiting:
                name = waiting.pop(0)
                try:
                    record |= worker.apply_async(record_case, [name]).get(SECONDS_PER_CASE)
                except Exception as error:
                    print(f"{name} failed: {error!r}", file=sys.stderr)
                    failed.append(name)
                    break
                np.savez_compressed(output, **record)
    source = f"back end {record.get('backend')}, device {record.get('device')}"
    print(f"Recorded {len(CASES) - len(failed)} of {len(CASES)} cases ({source}).")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
