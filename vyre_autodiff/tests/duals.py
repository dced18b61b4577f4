"""Forward-mode differentiation: real and complex numbers that carry their derivatives."""

import cmath
import math
import operator

import numpy as np


class Unfit(ArithmeticError):
    """The inputs lie so near a jump, or a value is so large, that rounding decides the result."""


def value_of(x):
    return x.value if isinstance(x, Dual) else x


def slopes_of(x):
    return x.slopes if isinstance(x, Dual) else 0.0


def gap(a, b):
    """Their difference, which must be plain or else exactly 0."""
    difference = value_of(a) - value_of(b)
    if 0 < abs(difference) < 1e-9:
        raise Unfit
    return difference


def _binary(rule):
    def forward(a, b):
        if isinstance(b, np.ndarray):
            return NotImplemented
        return Dual(*rule(value_of(a), slopes_of(a), value_of(b), slopes_of(b)))

    return forward, lambda a, b: forward(b, a)


def _comparison(holds):
    return lambda a, b: holds(gap(a, b), 0)


def _whole(x, rounding=math.floor):
    gap(2 * value_of(x), round(2 * value_of(x)))
    return float(rounding(value_of(x)))


def _power(a, da, b, db):
    log = cmath.log if isinstance(a, complex) else math.log
    return a**b, (b * a ** (b - 1) * da if b else 0.0) + (a**b * log(a) * db if np.any(db) else 0.0)


class Dual:
    """A `value`, and its `slopes` by each of the inputs."""

    def __init__(self, value, slopes):
        if not abs(value) < 1e6:
            raise Unfit
        self.value, self.slopes = value, slopes

    __add__, __radd__ = _binary(lambda a, da, b, db: (a + b, da + db))
    __sub__, __rsub__ = _binary(lambda a, da, b, db: (a - b, da - db))
    __mul__, __rmul__ = _binary(lambda a, da, b, db: (a * b, da * b + a * db))
    __truediv__, __rtruediv__ = _binary(lambda a, da, b, db: (a / b, (da * b - a * db) / b**2))
    __mod__, __rmod__ = _binary(lambda a, da, b, db: (a % b, da - _whole(a / b) * db))
    __floordiv__, __rfloordiv__ = _binary(lambda a, da, b, db: (_whole(a / b), 0.0))
    __pow__, __rpow__ = _binary(_power)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self):
        return Dual(-self.value, -self.slopes)

    def __abs__(self):
        if isinstance(self.value, complex):
            return hypot(self.real, self.imag)
        return copysign(self, 1.0)

    def __int__(self):
        return int(_whole(self, math.trunc))

    real = property(lambda self: Dual(self.value.real, np.real(self.slopes)))
    imag = property(lambda self: Dual(self.value.imag, np.imag(self.slopes)))

    def conjugate(self):
        return Dual(self.value.conjugate(), np.conjugate(self.slopes))


def _smooth(name, slope):
    """`slope` takes the argument, the result, and `math` or `cmath`."""

    def function(x):
        at = value_of(x)
        module = cmath if isinstance(at, complex) else math
        result = getattr(module, name)(at)
        return Dual(result, slope(at, result, module) * slopes_of(x))

    return function


def _sign_bit(x):
    gap(x, 0)
    return math.copysign(1, value_of(x))


def copysign(a, b):
    return a * (_sign_bit(a) * _sign_bit(b))


def hypot(a, b):
    size = math.hypot(value_of(a), value_of(b))
    return Dual(size, (value_of(a) * slopes_of(a) + value_of(b) * slopes_of(b)) / size)


def atan2(a, b):
    y, x = value_of(a), value_of(b)
    return Dual(math.atan2(y, x), (x * slopes_of(a) - y * slopes_of(b)) / (x * x + y * y))


def _extreme(is_first):
    def function(a, b):
        if not (isinstance(a, Dual) or isinstance(b, Dual)):
            return a if is_first(a, b) else b
        return (a + b) / 2 if gap(a, b) == 0 else a if is_first(gap(a, b), 0) else b

    return function


minimum, maximum = _extreme(operator.lt), _extreme(operator.gt)

_SLOPES = {
    "exp": lambda x, y, m: y,
    "exp2": lambda x, y, m: y * math.log(2),
    "expm1": lambda x, y, m: y + 1,
    "log": lambda x, y, m: 1 / x,
    "log2": lambda x, y, m: math.log2(math.e) / x,
    "log10": lambda x, y, m: math.log10(math.e) / x,
    "log1p": lambda x, y, m: math.exp(-y),
    "sqrt": lambda x, y, m: y / (2 * x),
    "cbrt": lambda x, y, m: y / (3 * x),
    "sin": lambda x, y, m: m.cos(x),
    "cos": lambda x, y, m: -m.sin(x),
    "tan": lambda x, y, m: m.cos(x) ** -2,
    "asin": lambda x, y, m: 1 / m.cos(y),
    "acos": lambda x, y, m: -1 / m.sin(y),
    "atan": lambda x, y, m: m.cos(y) ** 2,
    "sinh": lambda x, y, m: m.cosh(x),
    "cosh": lambda x, y, m: m.sinh(x),
    "tanh": lambda x, y, m: 1 - y * y,
    "erf": lambda x, y, m: math.exp(-x * x) / math.gamma(1.5),
    "erfc": lambda x, y, m: -math.exp(-x * x) / math.gamma(1.5),
}

FUNCTIONS = {name: _smooth(name, slope) for name, slope in _SLOPES.items()} | {
    "rsqrt": lambda x: x**-0.5,
    "pow": operator.pow,
    "hypot": hypot,
    "atan2": atan2,
    "copysign": copysign,
    "fma": lambda a, b, c: a * b + c,
    "fmod": lambda a, b: a - _whole(a / b, math.trunc) * b,
    "lerp": lambda a, b, t: a + t * (b - a),
    "clamp": lambda x, low, high: minimum(maximum(x, low), high),
    "select": lambda condition, a, b: a if condition else b,
    "sign": lambda x: float(np.sign(gap(x, 0))),
    "floor": _whole,
    "ceil": lambda x: _whole(x, math.ceil),
    "trunc": lambda x: _whole(x, math.trunc),
    "round": lambda x: _whole(x, round),
}
