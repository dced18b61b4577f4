"""The integer operators, against Python's unbounded integers."""

import itertools
import operator

import numpy as np
import pytest

from vyre_core import DataType, Expr

INTEGERS = [dtype for dtype in DataType if dtype.is_integer]


def wrapped(value, dtype):
    least = dtype.bounds[0]
    return (value - least) % (1 << dtype.bits) + least


def samples(dtype, rng):
    least, greatest = dtype.bounds
    edges = [0, 1, 2, 7, -1, -2, -7, least, least + 1, greatest, greatest // 2 + 1, dtype.bits]
    drawn = rng.integers(least, greatest, 16, dtype.numpy, endpoint=True).tolist()
    return [wrapped(value, dtype) for value in edges] + drawn


def digits(value, dtype):
    return format(value % (1 << dtype.bits), f"0{dtype.bits}b")


def quotient(a, b, dtype):
    if b == 0:
        return 0 if dtype.is_signed else -1
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def rotated_left(value, count, dtype):
    text, count = digits(value, dtype), count % dtype.bits
    return int(text[count:] + text[:count], 2)


UNARY = {
    "neg": lambda a, t: -a,
    "abs": lambda a, t: abs(a),
    "bitnot": lambda a, t: ~a,
    "reverse_bits": lambda a, t: int(digits(a, t)[::-1], 2),
    "popcount": lambda a, t: digits(a, t).count("1"),
    "clz": lambda a, t: t.bits - len(digits(a, t).lstrip("0")),
    "ctz": lambda a, t: t.bits - len(digits(a, t).rstrip("0")),
}
BINARY = {
    "add": lambda a, b, t: a + b,
    "sub": lambda a, b, t: a - b,
    "mul": lambda a, b, t: a * b,
    "div": quotient,
    "rem": lambda a, b, t: a - b * quotient(a, b, t) if b else 0,
    "mulhi": lambda a, b, t: (a * b) >> t.bits,
    "min": lambda a, b, t: min(a, b),
    "max": lambda a, b, t: max(a, b),
    "bitand": lambda a, b, t: a & b,
    "bitor": lambda a, b, t: a | b,
    "bitxor": lambda a, b, t: a ^ b,
}
SHIFTS = {
    "shl": lambda a, n, t: a << (n % t.bits),
    "shr": lambda a, n, t: a >> (n % t.bits),
    "rotl": rotated_left,
    "rotr": lambda a, n, t: rotated_left(a, -n, t),
}


def pairs(left, right, rng):
    a, b = zip(*itertools.product(samples(left, rng), samples(right, rng)), strict=True)
    return np.array(a, left.numpy), np.array(b, right.numpy)


def modelled(model, dtype, *operands):
    rows = zip(*[operand.tolist() for operand in operands], strict=True)
    return [wrapped(model(*row, dtype), dtype) for row in rows]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_unary_operators_match_python(evaluate, rng, dtype):
    a = np.array(samples(dtype, rng) + [1 << k for k in range(dtype.bits - 1)], dtype.numpy)
    for op, model in UNARY.items():
        assert evaluate(getattr(Expr, op), a.dtype, a).tolist() == modelled(model, dtype, a), op


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_binary_operators_match_python(evaluate, rng, dtype):
    a, b = pairs(dtype, dtype, rng)
    for op, model in BINARY.items():
        found = evaluate(getattr(Expr, op), a.dtype, a, b)
        assert found.tolist() == modelled(model, dtype, a, b), op
    for op in ("eq", "ne", "lt", "le", "gt", "ge"):
        expected = list(map(getattr(operator, op), a.tolist(), b.tolist()))
        assert evaluate(getattr(Expr, op), bool, a, b).tolist() == expected, op


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("op", ["div", "rem", "mulhi"])
def test_a_literal_operand_means_the_same_as_a_loaded_one(evaluate, rng, dtype, op):
    a = np.array(samples(dtype, rng), dtype.numpy)
    for b in (0, 7, wrapped(-1, dtype)):
        literal = Expr.literal(b, dtype)
        found = evaluate(lambda x, y=literal: getattr(Expr, op)(x, y), a.dtype, a)
        assert found.tolist() == modelled(BINARY[op], dtype, a, np.full_like(a, b))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_shift_count_of_any_type_is_taken_modulo_the_width(evaluate, rng, dtype):
    for count_type, (op, model) in itertools.product(INTEGERS, SHIFTS.items()):
        a, count = pairs(dtype, count_type, rng)
        found = evaluate(getattr(Expr, op), a.dtype, a, count)
        assert found.tolist() == modelled(model, dtype, a, count), (op, count_type)


@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_a_cast_keeps_the_low_bits_and_extends_by_the_sources_sign(evaluate, rng, source):
    a = np.array(samples(source, rng), source.numpy)
    for target in INTEGERS:
        found = evaluate(lambda x, t=target: Expr.cast(x, t), target.numpy, a)
        assert found.tolist() == [wrapped(value, target) for value in a.tolist()]
    found = evaluate(lambda x: Expr.cast(x, DataType.BOOL), bool, a)
    assert found.tolist() == [value != 0 for value in a.tolist()]
