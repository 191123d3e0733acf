"""Floating point: exact operations against rational arithmetic, maths functions against numpy."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from harness import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rounded(exact, dtype, mode="rn"):
    """A fraction as the nearest value of a type, or the next one down, up or towards zero."""
    info = ml_dtypes.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    whole = {"rn": round, "rd": math.floor, "ru": math.ceil, "rz": math.trunc}[mode](exact / unit)
    if abs(whole * unit) <= float(info.max):
        return float(whole * unit)
    overflows = mode in ("rn", "ru" if exact > 0 else "rd")
    return (math.inf if overflows else float(info.max)) * (1 if exact > 0 else -1)


def operands(dtype):
    """Ordinary numbers, sums that cancel, sums just off a tie, and both ends of the range."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(1)
    eps, tiny, most = float(info.eps), float(info.smallest_normal), float(info.max)
    rows = (rng.standard_normal((60, 3)) * 2.0 ** rng.integers(-4, 5, (60, 3))).astype(dtype)
    rows[:20, 2] = -rows[:20, 0] * rows[:20, 1]
    ties = [(x * (1 + eps), (1 - eps) * eps / 2, 1 + n * eps) for x in (1, -1) for n in (1, 2, 3)]
    ends = [(tiny, 0.3, tiny), (most, 2, -most), (most, 1.5, most), (tiny, tiny, 1), (3, 5, -7)]
    ends += [((1 + eps) * eps / 2, (1 - eps) * tiny, tiny * (0.5 + eps))]
    return np.concatenate([rows, np.array(ties + ends, dtype)])


ARITHMETIC = {
    "add": ("a, b", lambda a, b, c: a + b),
    "mul": ("a, b", lambda a, b, c: a * b),
    "div": ("a, b", lambda a, b, c: a / b),
    "fma": ("a, b, c", lambda a, b, c: a * b + c),
}
MODES = ("rn", "rz", "rd", "ru")


def assert_exact(c_type, dtype, cases):
    rows = operands(dtype)
    results = evaluate(cases, c_type, rows)
    exact = [[Fraction(float(x)) for x in row] for row in rows]
    for expression, expected in cases.items():
        got = results[expression].astype(np.float64)
        np.testing.assert_array_equal(got, [expected(*row) for row in exact], expression)


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_arithmetic_is_correctly_rounded_in_every_mode(c_type, dtype):
    cases = {}
    for (name, (arguments, exact)), mode in itertools.product(ARITHMETIC.items(), MODES):
        fused = "fmaf" if c_type == "float" else "fma"
        function = f"__{fused if name == 'fma' else c_type[0] + name}_{mode}({arguments})"
        cases[function] = lambda *row, f=exact, mode=mode: rounded(f(*row), dtype, mode)
    assert_exact(c_type, dtype, cases)


def test_a_subnormal_fma_just_off_a_tie_rounds_once():
    rows = operands(np.float32)[-1:]
    a, b, c = (Fraction(float(x)) for x in rows[0])
    (result,) = evaluate(["fmaf(a, b, c)"], "float", rows).values()
    assert result[0] == rounded(a * b + c, np.float32) != np.float32(float(a * b + c))


@pytest.mark.parametrize(
    ("c_type", "dtype"), [("__half", np.float16), ("__nv_bfloat16", ml_dtypes.bfloat16)]
)
def test_sixteen_bit_arithmetic_rounds_once(c_type, dtype):
    pairs = f"{c_type}2(b, a), {c_type}2(c, b)"
    cases = {
        "a + b": lambda a, b, c: rounded(a + b, dtype),
        "a * b": lambda a, b, c: rounded(a * b, dtype),
        "__hfma(a, b, c)": lambda a, b, c: rounded(a * b + c, dtype),
        "__hfma_relu(a, b, c)": lambda a, b, c: max(rounded(a * b + c, dtype), 0),
        "__hadd_sat(a, b)": lambda a, b, c: min(max(rounded(a + b, dtype), 0), 1),
        "__hmax(__habs(a), -b)": lambda a, b, c: float(max(abs(a), -b)),
        "a < b ? a : c": lambda a, b, c: float(a if a < b else c),
        f"__hfma2({pairs}, {c_type}2(a, c)).y": lambda a, b, c: rounded(a * b + c, dtype),
        f"__hsub2({pairs}).x": lambda a, b, c: rounded(b - c, dtype),
        f"__hgt2({pairs}).y": lambda a, b, c: float(a > b),
    }
    assert_exact(c_type, dtype, cases)


def test_conversions_round_as_asked():
    cases = {
        "__bfloat162float(__double2bfloat16(a))": lambda a, b, c: rounded(a, ml_dtypes.bfloat16)
    }
    for mode, integral in zip(MODES, (round, math.trunc, math.floor, math.ceil), strict=True):

        def narrow(dtype, mode=mode):
            return lambda a, b, c: rounded(Fraction(rounded(a % 999, np.float32)), dtype, mode)

        def to_int(a, b, c, integral=integral):
            return max(min(integral(a), 2**31 - 1), -(2**31))

        single = "(float)(a < 0 ? fmod(a, 999.) + 999 : fmod(a, 999.))"
        cases |= {
            f"__double2float_{mode}(a)": lambda a, b, c, mode=mode: rounded(a, np.float32, mode),
            f"__double2int_{mode}(a)": to_int,
            f"__ll2float_{mode}(__double2int_{mode}(a) * 0x1234567LL)": (
                lambda *row, mode=mode, to_int=to_int: rounded(
                    Fraction(to_int(*row) * 0x1234567), np.float32, mode
                )
            ),
            f"__half2float(__float2half_{mode}({single}))": narrow(np.float16),
            f"__bfloat162float(__float2bfloat16_{mode}({single}))": narrow(ml_dtypes.bfloat16),
        }
    assert_exact("double", np.float64, cases)


def asm(text):
    return f'[=] {{ float r; asm("{text}" : "=f"(r) : "f"(a), "f"(b)); return r; }}()'


def test_nan_infinity_and_signed_zero():
    values = [0.0, -0.0, 1.0, -2.5, np.inf, -np.inf, np.nan]
    rows = np.float32([(a, b, 0) for a, b in itertools.product(values, values)])
    a, b, _ = rows.T
    cases = {
        "fminf(a, b)": np.fmin(a, b),
        asm("max.NaN.f32 %0, %1, %2;"): np.maximum(a, b),
        "a != b": a != b,
        "!(a >= b)": ~(a >= b),
        "fmaf(a, b, a)": a * b + a,
        "fma((double)a, (double)b, (double)a)": a * b + a,
        "__saturatef(a)": np.nan_to_num(a).clip(0, 1),
        "(float)(int)a": np.nan_to_num(np.trunc(a)).clip(-(2**31), 2**31),
        "copysignf(2, a)": np.copysign(2, a),
    }
    zeros = ["signbit(fminf(a, b))", "signbit(fmaxf(a, b))"]
    results = evaluate([*cases, *zeros], "float", rows)
    for expression, expected in cases.items():
        np.testing.assert_array_equal(results[expression], expected, expression)
    both_orders = [1, len(values)]
    assert [results[each][both_orders].tolist() for each in zeros] == [[1, 1], [0, 0]]


def test_tf32_ties_go_away_from_zero_or_to_even():
    rows = np.float32([[x, 0, 0] for x in (1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf, np.nan)])
    away, even = (
        asm(f"{{.reg .b32 t; cvt.{m}.tf32.f32 t, %1; mov.b32 %0, t;}}") for m in ("rna", "rn")
    )
    results = evaluate([away, even], "float", rows)
    np.testing.assert_array_equal(results[away], [1 + 2**-10, -1 - 2**-10, 1, np.inf, np.nan])
    np.testing.assert_array_equal(results[even], [1, -1, 1, np.inf, np.nan])


def test_fp8_saturates_and_ftz_flushes():
    rows = np.float32([[1e6, 0, 0], [-1.07, 0, 0], [0.3, 0, 0], [1e-40, 1e-40, 0]])
    fp8 = asm(
        "{.reg .b16 p, h, l; .reg .b32 w; cvt.rn.satfinite.e4m3x2.f32 p, %1, %2;"
        "cvt.rn.f16x2.e4m3x2 w, p; mov.b32 {l, h}, w; cvt.f32.f16 %0, h;}"
    )
    flushed = asm("add.ftz.f32 %0, %1, %2;")
    results = evaluate([fp8, flushed, "a + b"], "float", rows)
    assert results[fp8].tolist() == [448, -1.125, 0.3125, 0]
    assert results[flushed][-1] == 0 < results["a + b"][-1]


FUNCTIONS = {
    "exp(a)": lambda a, b: np.exp(a),
    "expm1(a)": lambda a, b: np.expm1(a),
    "log(b)": lambda a, b: np.log(b),
    "log1p(b)": lambda a, b: np.log1p(b),
    "pow(b, a)": lambda a, b: b**a,
    "sqrt(b)": lambda a, b: np.sqrt(b),
    "rsqrt(b)": lambda a, b: b**-0.5,
    "cbrt(a)": lambda a, b: np.cbrt(a),
    "hypot(a, b)": np.hypot,
    "sin(a)": lambda a, b: np.sin(a),
    "cos(a * 1099511627776)": lambda a, b: np.cos(a * 2**40),
    "tan(a)": lambda a, b: np.tan(a),
    "atan2(a, b)": np.arctan2,
    "tanh(a)": lambda a, b: np.tanh(a),
    "asinh(a)": lambda a, b: np.arcsinh(a),
    "erf(a)": np.vectorize(lambda a, b: math.erf(a)),
    "tgamma(b)": np.vectorize(lambda a, b: math.gamma(b)),
    "fmod(a, b)": np.fmod,
    "round(a) + floor(b)": lambda a, b: np.round(a) + np.floor(b),
    "ldexp(a, (int)b)": lambda a, b: a * 2 ** np.floor(b),
}


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_maths_functions(c_type, dtype):
    rows = np.random.default_rng(2).uniform([-6, 0.01, 0], [6, 9, 1], (64, 3)).astype(dtype)
    results = evaluate(FUNCTIONS, c_type, rows)
    for expression, function in FUNCTIONS.items():
        expected = function(*rows.T[:2].astype(np.float64))
        tolerance = 10 * np.finfo(dtype).eps
        np.testing.assert_allclose(results[expression], expected, tolerance, err_msg=expression)
