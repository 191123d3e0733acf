"""A problem's matrices, made and checked on the device."""

import functools
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from gemmlab import runtime
from gemmlab.measuring.checking import CheckError, check, check_sums
from gemmlab.measuring.problems import Problem, operands
from gemmlab.measuring.reference import Epilogue, is_exact
from gemmlab.operations.product import accumulator

THREADS, BLOCKS_PER_SM = 256, 16
TABLE_BITS = 16
SAMPLED_LINES = (8, 64)  # the least and the most rows, and columns, that are verified
SAMPLED_ELEMENTS = 1 << 18  # of each operand, where those limits allow
PEER_TOLERANCE = 0.05


@functools.cache
def _module(backend: runtime.Backend) -> runtime.Module:
    return runtime.load(Path(__file__).with_suffix(".cu"), backend=backend)


def kernel(name: str) -> runtime.Kernel:
    """One of the kernels in workload.cu."""
    return _module(runtime.get_backend()).get_function(name)


def _for_each(name: str, x: Any, *arguments: Any) -> None:
    blocks = min(-(-x.size // THREADS), BLOCKS_PER_SM * runtime.get_backend().device.sm_count)
    kernel(name)(x.ptr, int(x.size), x.dtype.itemsize, *arguments, grid=int(blocks), block=THREADS)


@functools.cache
def _random_table(type: str, backend: runtime.Backend) -> Any:
    return runtime.to_backend(operands(1, 0, 1 << TABLE_BITS, type)[0], backend)


def _sampled(side: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Both edges, and one index from each of `count` equal bands, so that no tile is missed."""
    bands = (np.arange(count) + rng.random(count)) * side / count
    return np.unique([0, *bands.astype(np.int64), side - 1])


def _gather(x: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    row_step, column_step = (stride // x.dtype.itemsize for stride in x.strides)
    offsets = runtime.to_gpu(np.concatenate([rows * row_step, columns * column_step]))
    out = runtime.empty((len(rows), len(columns)), x.dtype)
    _for_each("gather", out, x.ptr, offsets.ptr, offsets.ptr + rows.nbytes, len(columns))
    return runtime.to_host(out)


def _poison_bits(dtype: np.dtype) -> int:
    """NaN for floats. For integers not the usual 0xFF bytes, since −1 is a likely result."""
    return int.from_bytes((b"\x80" if is_exact(dtype) else b"\xff") * dtype.itemsize)


class Arrays:
    """The device arrays of one problem: the given operands, and all that goes with them."""

    def __init__(self, problem: Problem, a: Any, b: Any) -> None:
        self.problem, self.a, self.b = problem, a, b
        self.d = runtime.empty((problem.m, problem.n), problem.out_dtype)
        self.bias: Any = None
        self.sums: Any = None
        if problem.bias:  # of the size of the product's elements, so that leaving it out shows
            values = np.random.default_rng(0).standard_normal(problem.n) * np.sqrt(problem.k)
            self.bias = runtime.to_gpu(values.astype(problem.out_dtype))
        if problem.sums:
            count = problem.m if problem.sums == "a" else problem.n
            self.sums = runtime.empty(count, accumulator(problem.type))

    def check(self, sums: Any, epilogue: Epilogue | None = None) -> float:
        """Verify the outputs with `gl.check`, and return the relative error."""
        return self._check(self.d, self.a, self.b, self.bias, sums, epilogue)

    def _check(self, d: Any, a: Any, b: Any, c: Any, sums: Any, epilogue: Epilogue | None) -> float:
        p = self.problem
        error = check(
            d, a, b, c, precision=p.precision, semiring=p.semiring, epilogue=epilogue
        ).error
        if p.sums:
            check_sums(sums, a, b, operand=p.sums, precision=p.precision)
        return error


class Workload(Arrays):
    """Random operands of any size. Results are scanned whole, and verified on a sample."""

    def __init__(self, problem: Problem) -> None:
        m, n, k = problem.shape
        if 0 in problem.shape:
            raise ValueError(f"there is nothing to time in {problem}")
        a = runtime.empty((m, k), problem.dtype, problem.orders[0])
        super().__init__(problem, a, runtime.empty((k, n), problem.dtype, problem.orders[1]))
        table = _random_table(problem.type, runtime.get_backend())
        for seed, operand in enumerate((self.a, self.b)):
            _for_each("draw", operand, table.ptr, TABLE_BITS, seed)

        rng = np.random.default_rng(0)
        count = int(np.clip(SAMPLED_ELEMENTS // k, *SAMPLED_LINES))
        self.rows, self.columns = _sampled(m, count, rng), _sampled(n, count, rng)
        self.a_rows = _gather(self.a, self.rows, np.arange(k))
        self.b_columns = _gather(self.b, np.arange(k), self.columns)

    def poison(self, last_sums: Any) -> None:
        """Spoil the outputs, so that an earlier call's right answer cannot pass for the next's."""
        for output in (self.d, last_sums) if self.problem.sums else (self.d,):
            _for_each("fill", output, _poison_bits(output.dtype))

    def check(self, sums: Any, epilogue: Epilogue | None = None) -> float:
        d = self._scanned_sample()
        bias = runtime.to_host(self.bias)[self.columns] if self.problem.bias else None
        sums = self._sample_of_sums(sums) if self.problem.sums else None
        try:
            return self._check(d, self.a_rows, self.b_columns, bias, sums, epilogue)
        except CheckError as failure:
            raise AssertionError(f"in a sample of rows and columns, {failure}") from None

    def check_peer(self, sums: Any) -> float:
        """A looser check, since cuBLAS may round its partial sums to the result's type."""
        a, b = self.a_rows.astype(np.float64), self.b_columns.astype(np.float64)
        pairs = [(self._scanned_sample(), a @ b)]
        if self.problem.sums:
            exact = a.sum(axis=1) if self.problem.sums == "a" else b.sum(axis=0)
            pairs.append((self._sample_of_sums(sums), exact))
        errors = []
        for got, exact in pairs:
            miss, size = np.linalg.norm(got.astype(np.float64) - exact), np.linalg.norm(exact)
            if not miss <= PEER_TOLERANCE * max(size, np.sqrt(self.problem.k)):
                raise CheckError(f"its result is off by {miss:.3g} in {size:.3g}")
            errors.append(float(miss / size) if size else 0.0)
        return errors[0]

    def _sample_of_sums(self, sums: Any) -> np.ndarray:
        return runtime.to_host(sums)[self.rows if self.problem.sums == "a" else self.columns]

    def _scanned_sample(self) -> np.ndarray:
        dtype = self.d.dtype
        mask, pattern = (1 << 8 * dtype.itemsize) - 1, _poison_bits(dtype)
        if not is_exact(dtype) and not self.problem.semiring:  # a semiring may give infinities
            format = ml_dtypes.finfo(dtype)
            mask = pattern = ((1 << format.nexp) - 1) << format.nmant
        found = runtime.to_gpu(np.zeros(1, np.uint64))
        _for_each("scan", self.d, mask, pattern, found.ptr)
        if count := int(runtime.to_host(found)[0]):
            raise AssertionError(f"{count} of {self.d.size} elements are unwritten or not finite")
        return _gather(self.d, self.rows, self.columns)
