"""A random call with a batch or with groups, for the soak."""

from contextlib import suppress
from typing import Any

import numpy as np

from gemmlab import operations, runtime
from gemmlab.measuring.checking import check
from gemmlab.measuring.framing import Framed, poison, random_sides
from gemmlab.measuring.inputs import require_unchanged
from gemmlab.measuring.problems import SCALINGS, Problem, operands
from gemmlab.operations import STAGES
from gemmlab.operations.product import FP8
from gemmlab.operations.stages.tiny import TINY

TYPES = ("f32", "f64", "f16", "bf16", "int8", "tf32", "tf32x3", *FP8)
SCALES = "a_scale", "b_scale"
MOST_PRODUCTS = 300


class RandomBatch:
    """One call, decided by a seed and its number."""

    def __init__(self, seed: int, number: int, largest: int) -> None:
        self.rng, self.number = np.random.default_rng([seed, number]), number
        type, is_grouped = self.pick(*TYPES), self.pick(False, False, True)
        device = runtime.get_backend().device
        able: list[Any] = [
            name
            for name, stage in STAGES.items()
            if stage.runs_on(device, type)
            and ("m" in stage.takes_groups if is_grouped else stage.takes_batches)
        ]
        longest = largest if is_grouped else self.pick(8, TINY.longest_side, largest // 2 + 1)
        m, n, k = random_sides(self.rng, min(longest, largest))
        has_room = device.capability >= 80  # Turing's shared memory holds only some such shapes
        if not is_grouped and k <= TINY.longest_side and type in TINY.types and has_room:
            able += [TINY] * len(able)  # by itself, matmul takes it only for larger batches
        scaling = self.pick(None, *SCALINGS) if type in FP8 else None
        self.problem = p = Problem(m, n, k, type, scales=scaling)
        self.options: dict[str, Any] = {"stage": self.pick(None, self.pick(*able or [None]))}
        self.checked: dict[str, Any] = {"precision": p.precision}
        batches: tuple[tuple[int, ...], ...]
        result: tuple[int, ...]
        if is_grouped:
            batches, result = ((), (self.pick(1, 3, 8, 40),)), (m, n)
            self.checked["ends"] = np.sort(self.rng.integers(0, m + 1, batches[1]))
        else:
            most = int(np.clip(largest**3 // (m * n * k), 4, MOST_PRODUCTS))
            batch = self.pick((int(self.rng.integers(2, most)),), (2, 3), (2, 1, 2))
            batches = batch, self.pick(batch, batch, batch[1:], (*batch[:-1], 1))
            batches, result = batches[:: self.pick(1, -1)], (*batch, m, n)
            self.options["split_k"] = self.pick(None, None, None, 2)

        shapes = (*batches[0], m, k), (*batches[1], k, n)
        self.a, self.b = (
            operands(int(np.prod(shape[:-1])), 0, shape[-1], type, seed=i)[0].reshape(shape)
            for i, shape in enumerate(shapes, 2 * number)
        )
        start = np.full(result, poison(p.out_dtype), p.out_dtype)
        if not is_grouped and self.pick(False, True):
            start = (10 * self.rng.standard_normal(result)).astype(p.out_dtype)
            self.checked |= {"c": start, "alpha": -3, "beta": 2}
        margins = self.pick((0,), (0, 16, 1, 3))  # half the calls have no gaps in any matrix
        self.frames = [
            Framed(values, self.pick("C", "C", "F"), self.pick(*margins))
            for values in (self.a, self.b, start)
        ]
        a, b, out = (frame.view for frame in self.frames)
        self.arguments = {"a": a, "b": b, "out": out} | self.options | self.checked
        if "c" in self.checked:
            self.arguments["c"] = out
        for name, batch, shape in zip(SCALES, batches, p.scale_shapes, strict=False):
            scale = 2 ** self.rng.uniform(-2, 2, (*self.pick(batch, batch, ()), *shape))
            self.checked[name] = scale = scale.astype(np.float32)
            self.arguments[name] = Framed(scale, self.pick("C", "F"), self.pick(*margins)).view
        if is_grouped:
            ends = self.checked["ends"].astype(self.pick(np.int32, np.int64))
            self.arguments["ends"] = self.pick(np.copy, runtime.to_gpu)(ends)
        with suppress(Exception):  # `run` will meet the same error, and report it
            operations.plan(**self.arguments)

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options.items() if value)
        what = f"{self.problem.type} {self.a.shape} by {self.b.shape}"
        return f"problem {self.number}: {what}{' in groups' * ('ends' in self.checked)} ({options})"

    def run(self) -> None:
        multiply = operations.grouped_matmul if "ends" in self.checked else operations.matmul
        multiply(**self.arguments)
        for name, frame in zip("ab", self.frames, strict=False):
            require_unchanged(f"{name} and its frame", frame.whole, frame.before)
        check(self.frames[2].read(), self.a, self.b, **self.checked)
