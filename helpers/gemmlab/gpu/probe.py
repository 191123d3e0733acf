"""Finding out whether there is a GPU that works, and what to do if not."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

INSTALL_PYCUDA = (
    "Create the conda environment of environment.yml, which has it ready built, or install "
    "a CUDA toolkit and a C++ compiler and run `pip install pycuda`."
)
_AFTER_FORK = "this process is a fork of one that had started CUDA, and CUDA does not survive that."
_USE_SPAWN = 'Start the process afresh, as multiprocessing.get_context("spawn") does.'
FORKED = f"the GPU cannot be used: {_AFTER_FORK} {_USE_SPAWN}"
_UPDATE_DRIVER = "Install a current NVIDIA driver (under WSL, in Windows) and restart the machine."
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_OLDEST_DRIVER = (12, 4)  # the first with cuFuncGetParamInfo


@dataclass(frozen=True)
class Status:
    present: bool
    driver: tuple[int, int] | None = None  # the newest CUDA version that it supports
    problem: str = ""
    remedy: str = ""

    @property
    def usable(self) -> bool:
        return not self.problem


def examine(compiler: tuple[int, int]) -> Status:
    """Check the driver, the GPU and PyCUDA against this version of NVRTC."""
    absent = Status(False, None, "no NVIDIA GPU was found.", "The simulator needs none.")
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        no_driver = Status(True, None, "the NVIDIA driver is not installed.", _UPDATE_DRIVER)
        return no_driver if _card_is_plugged_in() else absent
    if (code := cuda.cuInit(0)) in (_STUB_LIBRARY, _NO_DEVICE):
        return absent
    if code:
        return Status(True, None, f"its driver did not start (CUDA error {code}).", _UPDATE_DRIVER)

    number = ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(number))
    driver = (number.value // 1000, number.value % 1000 // 10)
    if driver < (needed := max(_OLDEST_DRIVER, (compiler[0], 0))):
        problem = "its driver supports CUDA {}.{}, and {}.{} is needed.".format(*driver, *needed)
        return Status(True, driver, problem, _UPDATE_DRIVER)
    try:
        import pycuda.driver
    except ImportError as error:
        return Status(True, driver, f"PyCUDA cannot be imported ({error}).", INSTALL_PYCUDA)

    from . import context

    try:
        capability = context.activate().device.compute_capability()
    except (pycuda.driver.Error, RuntimeError, MemoryError) as error:
        remedy = "See with `nvidia-smi` whether another program has taken it."
        return Status(True, driver, f"it gave no context ({error}).", remedy)
    if compiler[0] >= 13 and capability < (7, 5):
        return Status(True, driver, "NVRTC 13 no longer supports it.", "Install NVRTC 12.9.")
    return Status(True, driver)


def _card_is_plugged_in() -> bool:
    return any(
        (device / "vendor").read_text().strip() == "0x10de"  # NVIDIA
        and (device / "class").read_text().startswith("0x03")  # a display controller
        for device in Path("/sys/bus/pci/devices").glob("*")
    )
