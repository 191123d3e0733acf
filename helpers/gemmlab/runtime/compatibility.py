"""Whether a GPU, its driver and the compiler can work together, and the remedy if not."""

from dataclasses import replace

from gemmlab.gpu.probe import UPDATE_DRIVER, Status

from .devices import DEVICES, Device, arch_of
from .toolchains import toolchain

_OLDEST = DEVICES["t4"]
_CUDA_12 = "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12"
_CUDA_13 = "nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl"


def with_compiler(status: Status, imposed: Device | None = None) -> Status:
    """`status`, with a problem if kernels cannot be built for this GPU or loaded on it."""
    if not (status.capability and status.driver):
        return status
    problem, remedy = _obstacle(status.capability, status.driver)
    if imposed and status.usable and not problem:
        problem, remedy = _obstacle_to_imposing(imposed, status.capability, status.driver)
    return replace(status, problem=problem, remedy=remedy) if problem else status


def _obstacle(capability: int, driver: tuple[int, int]) -> tuple[str, str]:
    its = f"its compute capability is {capability / 10}"
    if capability < _OLDEST.capability:
        return (
            f"{its}, and the course needs {_OLDEST.capability / 10}.",
            f"Use a {_OLDEST.name} or newer, or set GEMMLAB_BACKEND=sim.",
        )
    tools = toolchain(arch_of(capability))
    if capability not in tools.capabilities:
        return (
            f"{its}, which NVRTC {_dotted(tools.version)} does not know.",
            f"Add a newer one: pip install --upgrade {_CUDA_13}",
        )
    if driver[0] < tools.version[0]:
        return (
            f"its driver supports CUDA {_dotted(driver)}, and NVRTC is {_dotted(tools.version)}.",
            f"Update the driver, or add an older NVRTC: pip install {_CUDA_12}",
        )
    return "", ""


def _obstacle_to_imposing(
    imposed: Device, capability: int, driver: tuple[int, int]
) -> tuple[str, str]:
    """Another GPU's cubin does not load, so the driver has to translate its PTX."""
    if imposed.capability == capability:
        return "", ""
    if imposed.capability > capability or imposed.arch.endswith("a"):
        return f"it lacks features of the {imposed.name}.", "To use it, unset GEMMLAB_DEVICE."
    if driver < (compiler := toolchain(imposed.arch).version):
        return (
            f"to act as the {imposed.name} it needs a driver for CUDA {_dotted(compiler)}, "
            f"and has one for {_dotted(driver)}.",
            f"{UPDATE_DRIVER} Or unset GEMMLAB_DEVICE.",
        )
    return "", ""


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
