"""What a GPU offers a kernel, and the GPUs that GEMMLAB_DEVICE can impose."""

from dataclasses import dataclass

KB = 1024
REGISTERS_PER_SM = 65536  # on every GPU of the course


@dataclass(frozen=True)
class Device:
    name: str
    capability: int  # 90 means 9.0
    sm_count: int
    shared_per_block: int
    shared_per_sm: int
    has_fast_f64: bool = True  # at half the speed of f32, and not at a small fraction

    @property
    def arch(self) -> str:
        return arch_of(self.capability)


def arch_of(capability: int) -> str:
    # From Hopper on, an "a" adds the instructions that this architecture alone has, such as wgmma.
    return f"sm_{capability}a" if capability >= 90 else f"sm_{capability}"


DEVICES = {
    "t4": Device("T4", 75, 40, 64 * KB, 64 * KB, has_fast_f64=False),
    "a100": Device("A100", 80, 108, 163 * KB, 164 * KB),
    "rtx4090": Device("RTX 4090", 89, 128, 99 * KB, 100 * KB, has_fast_f64=False),
    "h100": Device("H100", 90, 132, 227 * KB, 228 * KB),
    "h200": Device("H200", 90, 132, 227 * KB, 228 * KB),
    "b200": Device("B200", 100, 148, 227 * KB, 228 * KB),
    "rtx5090": Device("RTX 5090", 120, 170, 99 * KB, 100 * KB, has_fast_f64=False),
}
