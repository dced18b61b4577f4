"""What each operator means for one lane, in `int` and `Fraction`.

A Python float only holds an operand or a rounded result. Its own arithmetic is used where an
operand is infinite, NaN or zero, or the result is zero, since nothing is rounded there.
"""

import math
import operator
import struct
from fractions import Fraction

import numpy as np

from vyre_conformance.exact import nearest
from vyre_core import DataType


def evaluate(item, operands):
    """The value of an `Application` on Python numbers."""
    source = item.operands[-1] if item.op == "select" else item.operands[0]
    if item.op in ANY_TYPE:
        return ANY_TYPE[item.op](*operands)
    if item.op in CONVERSIONS:
        return CONVERSIONS[item.op](*operands, source, item.result)
    if source.is_float:
        return FLOATS[item.op](*operands, source)
    return wrapped(INTEGERS[item.op](*operands, source), source)


def wrapped(value, dtype):
    least = dtype.bounds[0]
    return (value - least) % 2**dtype.bits + least


def digits(value, dtype):
    return format(value % 2**dtype.bits, f"0{dtype.bits}b")


def quotient(a, b, dtype):
    if b == 0:
        return 0 if dtype.is_signed else 2**dtype.bits - 1
    return math.trunc(Fraction(a, b))


def rotated(value, count, dtype):
    text, count = digits(value, dtype), count % dtype.bits
    return int(text[count:] + text[:count], 2)


def is_negative(x):
    return not math.isnan(x) and math.copysign(1, x) < 0


def rounded(exact, dtype):
    return nearest(exact, np.finfo(dtype.numpy))


def rounded_once(formula):
    def apply(*arguments):
        *operands, dtype = arguments
        if all(map(math.isfinite, operands)) and (exact := formula(*map(Fraction, operands))):
            return rounded(exact, dtype)
        return formula(*operands)

    return apply


def divided(a, b, dtype):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return rounded_once(operator.truediv)(a, b, dtype)


def fma(a, b, c, dtype):
    # A finite product cannot overflow before it meets an infinite addend.
    if math.isfinite(a) and math.isfinite(b) and not math.isfinite(c):
        return c
    return rounded_once(lambda x, y, z: x * y + z)(a, b, c, dtype)


def square_root(x, dtype):
    if not 0 < x < math.inf:
        return math.nan if x < 0 else x
    # The root is found to far below the last place, and half a unit more stands for any rest.
    scale = 2**700
    square = int(Fraction(x) * scale**2)
    root = math.isqrt(square)
    return rounded((root + Fraction(root * root != square, 2)) / scale, dtype)


def whole(rounding):
    return lambda x, _: math.copysign(rounding(Fraction(x)), x) if math.isfinite(x) else x


def extreme(choose):
    def apply(a, b, _):
        if math.isnan(a) or math.isnan(b):
            return math.nan
        return choose(a, b, key=lambda x: (x, not is_negative(x)))

    return apply


def cast(x, source, target):
    if target is DataType.BOOL:
        return x != 0
    if target.is_float:
        return rounded(Fraction(x), target) if x and math.isfinite(x) else float(x)
    if source.is_float:
        least, greatest = target.bounds
        return 0 if math.isnan(x) else math.trunc(min(max(x, least), greatest))
    return wrapped(x, target)


def bitcast(x, source, target):
    if source.is_float and math.isnan(x):
        x, source = {32: 0x7FC00000, 64: 0x7FF8000000000000}[source.bits], source.unsigned
    return struct.unpack(target.numpy.char, struct.pack(source.numpy.char, x))[0]


CONVERSIONS = {"cast": cast, "bitcast": bitcast}

ANY_TYPE = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "and_": lambda a, b: a and b,
    "or_": lambda a, b: a or b,
    "not_": lambda a: not a,
    "select": lambda condition, a, b: a if condition else b,
}

INTEGERS = {
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "mul": lambda a, b, _: a * b,
    "div": quotient,
    "rem": lambda a, b, dtype: a - b * quotient(a, b, dtype) if b else 0,
    "mulhi": lambda a, b, dtype: a * b // 2**dtype.bits,
    "neg": lambda a, _: -a,
    "abs": lambda a, _: abs(a),
    "min": lambda a, b, _: min(a, b),
    "max": lambda a, b, _: max(a, b),
    "shl": lambda a, count, dtype: a * 2 ** (count % dtype.bits),
    "shr": lambda a, count, dtype: a // 2 ** (count % dtype.bits),
    "rotl": rotated,
    "rotr": lambda a, count, dtype: rotated(a, -count, dtype),
    "bitand": lambda a, b, _: a & b,
    "bitor": lambda a, b, _: a | b,
    "bitxor": lambda a, b, _: a ^ b,
    "bitnot": lambda a, _: -1 - a,
    "reverse_bits": lambda a, dtype: int(digits(a, dtype)[::-1], 2),
    "popcount": lambda a, dtype: digits(a, dtype).count("1"),
    "clz": lambda a, dtype: dtype.bits - len(digits(a, dtype).lstrip("0")),
    "ctz": lambda a, dtype: dtype.bits - len(digits(a, dtype).rstrip("0")),
}

FLOATS = {
    "add": rounded_once(operator.add),
    "sub": rounded_once(operator.sub),
    "mul": rounded_once(operator.mul),
    "div": divided,
    "fma": fma,
    "sqrt": square_root,
    "neg": lambda a, _: -a,
    "abs": lambda a, _: abs(a),
    "copysign": lambda a, b, _: -abs(a) if is_negative(b) else abs(a),
    "min": extreme(min),
    "max": extreme(max),
    "floor": whole(math.floor),
    "ceil": whole(math.ceil),
    "trunc": whole(math.trunc),
    "round": whole(round),
    "is_nan": lambda a, _: math.isnan(a),
    "is_inf": lambda a, _: math.isinf(a),
    "is_finite": lambda a, _: math.isfinite(a),
}
