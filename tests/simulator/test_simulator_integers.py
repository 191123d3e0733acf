"""CUDA's integer operations and intrinsics, against Python's own integers."""

import itertools

import numpy as np
import pytest
from harness import evaluate

EDGES = [0, 1, 2, 7, 31, 32, 33, 0x7FFF, 0x8000, 0x80FF7F01, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]
RANDOM = np.random.default_rng(0).integers(0, 2**32, (200, 3)).tolist()
OPERANDS = [(a, b, a ^ 0x9E3779B9) for a, b in itertools.product(EDGES, EDGES)] + RANDOM


def signed(x, bits=32):
    x %= 2**bits
    return x - 2**bits * (x >> bits - 1)


def parts(x, bits, as_signed=False):
    fields = [x >> shift & 2**bits - 1 for shift in range(0, 32, bits)]
    return [signed(field, bits) for field in fields] if as_signed else fields


def each(function, bits, as_signed, *words):
    """Apply a function to the bytes or halves of words."""
    results = map(function, *(parts(word, bits, as_signed) for word in words))
    return sum(result % 2**bits << bits * i for i, result in enumerate(results))


def dot(left, right):
    return sum(x * y for x, y in zip(left, right, strict=True))


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def wide(a, b):
    return a << 32 | b


def asm(text):
    operands = '"=r"(r) : "r"(a), "r"(b), "r"(c)'
    return f'[=] {{ unsigned r; asm("{text}" : {operands}); return r; }}()'


s = signed
CASES = {
    "a * b + c": lambda a, b, c: a * b + c,
    "a / (b | 2)": lambda a, b, c: a // (b | 2),
    "(int)a / (int)(b & ~1 | 2)": lambda a, b, c: truncated(s(a), s(b & ~1 | 2)),
    "(int)a % 7": lambda a, b, c: s(a) - 7 * truncated(s(a), 7),
    "(int)a % (int)(b & ~1 | 2)": lambda a, b, c: int(np.fmod(s(a), s(b & ~1 | 2))),
    "__mulhi(a, b)": lambda a, b, c: s(a) * s(b) >> 32,
    "__umulhi(a, b)": lambda a, b, c: a * b >> 32,
    "__mul24(a, b)": lambda a, b, c: s(a, 24) * s(b, 24),
    "__umul64hi(WIDE(a, b), WIDE(b, c))": lambda a, b, c: wide(a, b) * wide(b, c) >> 64,
    "__mul64hi(WIDE(a, b), WIDE(b, c)) >> 20": lambda a, b, c: (
        s(wide(a, b), 64) * s(wide(b, c), 64) >> 84
    ),
    "WIDE(a, b) / (c | 1)": lambda a, b, c: wide(a, b) // (c | 1),
    "__sad(a, b, c)": lambda a, b, c: abs(s(a) - s(b)) + c,
    "__hadd((int)a, (int)b)": lambda a, b, c: s(a) + s(b) >> 1,
    "min((int)a, (int)b) + max(b, c)": lambda a, b, c: min(s(a), s(b)) + max(b, c),
    "(short)a >> (b & 15)": lambda a, b, c: s(a, 16) >> (b & 15),
    "__popc(a) + 100 * __clz(b)": lambda a, b, c: a.bit_count() + 100 * (32 - b.bit_length()),
    "__clzll(WIDE(a, b))": lambda a, b, c: 64 - wide(a, b).bit_length(),
    "__ffs(a)": lambda a, b, c: (a & -a).bit_length(),
    "__brev(a)": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "__fns(a, 0, 2)": lambda a, b, c: ([i for i in range(32) if a >> i & 1] + [-1, -1])[1],
    "__funnelshift_l(a, b, c)": lambda a, b, c: wide(b, a) << (c & 31) >> 32,
    "__funnelshift_rc(a, c, b)": lambda a, b, c: wide(c, a) >> min(b, 32),
    "__byte_perm(a, b, c)": lambda a, b, c: sum(
        (wide(b, a) >> 8 * (c >> 4 * i & 7) & 255) << 8 * i for i in range(4)
    ),
    "__dp4a((int)a, (int)b, (int)c)": lambda a, b, c: dot(parts(a, 8, True), parts(b, 8, True)) + c,
    "__dp4a(a, b, c)": lambda a, b, c: dot(parts(a, 8), parts(b, 8)) + c,
    "__dp2a_hi((int)a, (int)b, 0)": lambda a, b, c: dot(parts(a, 16, True), parts(b, 8, True)[2:]),
    "__viaddmin_s32(a, b, c)": lambda a, b, c: min(s(a + b), s(c)),
    "__vimax3_s32_relu(a, b, c)": lambda a, b, c: max(s(a), s(b), s(c), 0),
    "__vimin3_u32(a, b, c)": lambda a, b, c: min(a, b, c),
    "__viaddmax_s16x2(a, b, c)": lambda *v: each(lambda x, y, z: max(s(x + y, 16), z), 16, 1, *v),
    "__vadd4(a, b)": lambda a, b, c: each(lambda x, y: x + y, 8, False, a, b),
    "__vaddss4(a, b)": lambda a, b, c: each(lambda x, y: max(min(x + y, 127), -128), 8, 1, a, b),
    "__vsubus2(a, b)": lambda a, b, c: each(lambda x, y: max(x - y, 0), 16, False, a, b),
    "__vmaxs4(a, b)": lambda a, b, c: each(max, 8, True, a, b),
    "__vavgu4(a, b)": lambda a, b, c: each(lambda x, y: x + y + 1 >> 1, 8, False, a, b),
    "__vcmpgts4(a, b)": lambda a, b, c: each(lambda x, y: -(x > y), 8, True, a, b),
    "__vabsdiffu4(a, b)": lambda a, b, c: each(lambda x, y: abs(x - y), 8, False, a, b),
    "__vsadu4(a, b)": lambda a, b, c: sum(parts(each(lambda x, y: abs(x - y), 8, 0, a, b), 8)),
    asm("shl.b32 %0, %1, %2;"): lambda a, b, c: a << min(b, 32),
    asm("shr.s32 %0, %1, %2;"): lambda a, b, c: s(a) >> b,
    asm("add.sat.s32 %0, %1, %2;"): lambda a, b, c: max(min(s(a) + s(b), 2**31 - 1), -(2**31)),
    asm("lop3.b32 %0, %1, %2, %3, 0xCA;"): lambda a, b, c: a & b | ~a & c,
    asm("prmt.b32 %0, %1, %2, 0x9180;"): lambda a, b, c: (
        s(a, 8) % 2**16 + (s(a >> 8, 8) % 2**16 << 16)
    ),
    asm("bfe.s32 %0, %1, 5, 9;"): lambda a, b, c: s(a >> 5, 9),
    asm("bfe.u32 %0, %1, %2, %3;"): lambda a, b, c: (a >> (b & 255)) % 2 ** (c & 255),
    asm("bfi.b32 %0, %1, %2, 4, 8;"): lambda a, b, c: b & ~0xFF0 | a << 4 & 0xFF0,
    asm("bfind.s32 %0, %1;"): lambda a, b, c: max(s(a), ~s(a)).bit_length() - 1,
    asm("cvt.sat.u8.s32 %0, %1;"): lambda a, b, c: max(min(s(a), 255), 0),
    asm("{.reg .b32 x; mad.lo.cc.u32 x, %1, %2, %3; madc.hi.u32 %0, %1, %2, 0;}"): (
        lambda a, b, c: a * b + c >> 32
    ),
    asm("bmsk.wrap.b32 %0, %1, %2;"): lambda a, b, c: 2 ** (b & 31) - 1 << (a & 31),
    asm("szext.clamp.s32 %0, %1, 11;"): lambda a, b, c: s(a, 11),
    asm("slct.b32.s32 %0, %1, %2, %3;"): lambda a, b, c: a if s(c) >= 0 else b,
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;"): lambda a, b, c: (
        c << 16 | max(min(s(a), 255), 0) << 8 | max(min(s(b), 255), 0)
    ),
    asm("vmin2.s32.s32.s32 %0, %1, %2, %3;"): lambda a, b, c: each(min, 16, True, a, b),
    asm("{.reg .pred p; setp.lo.u32 p, %1, %2; mov.b32 %0, %3; @p add.u32 %0, %0, 5;}"): (
        lambda a, b, c: c + 5 * (a < b)
    ),
    asm(
        "{.reg .pred p<3>; setp.eq.u32 p0, %1, 1; setp.lt.or.s32 p1|p2, %1, %2, !p0;"
        "selp.b32 %0, 1, 0, p2; set.ne.and.u32.u32 %0, %0, 0, p0;}"
    ): lambda a, b, c: -(a == 1 and s(b) <= 1),
    asm("{.reg .b32 x; sub.cc.u32 x, %1, %2; subc.u32 %0, %3, 0;}"): lambda a, b, c: c - (a < b),
}


@pytest.fixture(scope="module")
def results():
    prelude = "#define WIDE(a, b) ((unsigned long long)a << 32 | b)\n"
    return evaluate(CASES, "unsigned", np.uint32(OPERANDS), prelude)


@pytest.mark.parametrize("expression", CASES)
def test_integer_operation(results, expression):
    assert results[expression].tolist() == [CASES[expression](*row) % 2**32 for row in OPERANDS]
