"""Wherever an interrupt lands, in planning, compiling or running, the next call works."""

import sys
from contextlib import suppress

import pytest

import gemmlab as gl
from gemmlab.runtime import find_kernel


def interrupt_after(calls, action):
    """Interrupts `action` after that many calls inside gemmlab. False if it finishes first."""
    left = calls

    def count(frame, event, argument):
        nonlocal left
        if event == "call" and "gemmlab" in frame.f_globals.get("__name__", ""):
            left -= 1
            if left == 0:
                raise KeyboardInterrupt

    sys.setprofile(count)
    try:
        with suppress(KeyboardInterrupt):
            action()
    finally:
        sys.setprofile(None)
    return left <= 0


# An interrupt that lands in a finalizer is dropped by Python, with a warning.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("stage", ["tiled", "hopper"])
def test_the_call_after_an_interrupted_one_is_right(stage, tmp_path):
    mine = tmp_path / "mine.cu"
    mine.write_text(find_kernel(f"{stage}.cu").read_text())
    variant, type = gl.STAGES[stage].variant(file=mine), gl.STAGES[stage].types[0]
    gl.matmul(*gl.operands(1, 1, 1, type), stage=stage)  # imports are Python's own business
    a, b = gl.operands(33, 35, 150, type)

    def multiply():
        return gl.matmul(a, b, stage=variant, split_k=2)

    # Each try gets further than the last, on whatever that one left half done.
    calls = 1
    while interrupt_after(calls, multiply):
        calls = calls * 3 // 2 + 1
    assert calls > 30
    gl.check(multiply(), a, b)
