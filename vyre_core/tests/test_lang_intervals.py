"""The interval that the compiler gives an operation holds all that Python's gives."""

import itertools
import math
import operator

import pytest

from vyre_core.lang.intervals import OPERATORS, Interval

ENDS = [-math.inf, -9, -1, 0, 1, 5, 8, math.inf]
VALUES = [-70, -9, -4, -1, 0, 1, 2, 5, 7, 8, 70]
INTERVALS = [Interval(*pair) for pair in itertools.combinations(ENDS, 2)]
INTERVALS += [Interval(end, end) for end in ENDS[1:-1]]


def toward_zero(a, b):
    return int(a / b) if b else 0


PYTHON = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "neg", "abs"]},
    "min": min,
    "max": max,
    "floor_div": lambda a, b: a // b if b else 0,
    "floor_mod": lambda a, b: a % b if b else 0,
    "div": toward_zero,
    "rem": lambda a, b: a - b * toward_zero(a, b) if b else 0,
    "shl": lambda a, count: a << max(count, 0),
    "shr": lambda a, count: a >> max(count, 0),
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "bitnot": operator.invert,
    "select": lambda a, b: a if (a + b) % 2 else b,
    "pick": lambda a, b: (a, b, 0)[(a + b) % 3],
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_interval_holds_every_result(name):
    for given in itertools.product(INTERVALS, repeat=1 if name in ("neg", "abs", "bitnot") else 2):
        low, high = OPERATORS[name](*given)
        inside = [[value for value in VALUES if low <= value <= high] for low, high in given]
        results = [PYTHON[name](*values) for values in itertools.product(*inside)]
        assert low <= min(results), given
        assert max(results) <= high, given
