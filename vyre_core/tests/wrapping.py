"""Runs a kernel's source in CPython, on numbers and buffers that stand in for Vyre's."""

import ast
import math
import operator
from functools import partial
from types import SimpleNamespace

import numpy as np


class Integer:
    """Python's own arithmetic, wrapped after each operation."""

    bits: int
    signed: bool
    lowest: int

    def __init__(self, value):
        if isinstance(value, Real):
            highest, number = self.lowest + 2**self.bits - 1, float(value.value)
            value = 0 if math.isnan(number) else max(self.lowest, min(number, highest))
        self.value = (int(value) - self.lowest) % 2**self.bits + self.lowest

    def __index__(self):
        return self.value

    def __bool__(self):
        return self.value != 0

    def __neg__(self):
        return type(self)(-self.value)

    def __invert__(self):
        return type(self)(~self.value)

    def __abs__(self):
        return type(self)(abs(self.value))

    def __floordiv__(self, divisor):
        by_zero = 0 if self.signed else -1
        return type(self)(self.value // int(divisor) if divisor else by_zero)

    def __mod__(self, divisor):
        return type(self)(self.value % int(divisor) if divisor else 0)

    def __lshift__(self, count):
        return type(self)(self.value << int(count) % self.bits)

    def __rshift__(self, count):
        return type(self)(self.value >> int(count) % self.bits)


def _wrapped(function):
    return lambda left, right: type(left)(function(int(left), int(right)))


def _compared(function):
    return lambda left, right: function(int(left), int(right))


def _reflected(function):
    return lambda right, left: function(type(right)(left), right)


for _name in ["add", "sub", "mul", "pow", "and", "or", "xor"]:
    setattr(Integer, f"__{_name}__", _wrapped(getattr(operator, f"__{_name}__")))
for _name in ["add", "sub", "mul", "floordiv", "mod", "and", "or", "xor"]:
    setattr(Integer, f"__r{_name}__", _reflected(getattr(Integer, f"__{_name}__")))
for _name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    setattr(Integer, f"__{_name}__", _compared(getattr(operator, _name)))


class Real:
    """IEEE arithmetic at one width. A plain number is converted where it meets one."""

    numpy: type

    def __init__(self, value):
        if isinstance(value, Undecided):
            value = value.single if self.numpy is np.float32 else value.double
        if isinstance(value, Real):
            value = value.value
        elif isinstance(value, Integer | int):
            value = np.array(int(value))  # From 64 bits, NumPy rounds only once.
        self.value = np.asarray(value).astype(self.numpy)[()]

    def __int__(self):
        return int(self.value)

    def __neg__(self):
        return type(self)(-self.value)

    def __abs__(self):
        return type(self)(abs(self.value))


class F32(Real):
    numpy = np.float32


class F64(Real):
    numpy = np.float64


class Undecided:
    """A plain float that lanes compute. It is worked out at both widths, until it meets one."""

    def __init__(self, value, double=None):
        self.single, self.double = F32(value), F64(value if double is None else double)


def _on_floats(function, left, right):
    for real in (F32, F64):
        if isinstance(left, real) or isinstance(right, real):
            result = function(real(left).value, real(right).value)
            return bool(result) if isinstance(result, np.bool_) else real(result)
    return Undecided(*(_on_floats(function, real(left), right) for real in (F32, F64)))


def _float_method(function, is_reflected, on_integers=None):
    def method(self, other):
        if on_integers and isinstance(other, Integer | int):
            return on_integers(self, other)
        return _on_floats(function, *((other, self) if is_reflected else (self, other)))

    return method


for _name in ["add", "sub", "mul", "truediv"]:
    for _prefix in ["", "r"]:
        _method, _function = f"__{_prefix}{_name}__", getattr(operator, _name)
        for _class in (Integer, Real, Undecided):
            _own = vars(_class).get(_method)
            setattr(_class, _method, _float_method(_function, bool(_prefix), _own))
for _name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    setattr(Real, f"__{_name}__", _float_method(getattr(operator, _name), False))


def _extreme(choose, left, right):
    """`min` or `max`, in which a NaN wins and -0.0 is less than 0.0."""

    def of_floats(*pair):
        nans = [value for value in pair if np.isnan(value)]
        return nans[0] if nans else choose(pair, key=lambda value: (value, not np.signbit(value)))

    has_float = isinstance(left, Real) or isinstance(right, Real)
    return _on_floats(of_floats, left, right) if has_float else choose(left, right)


def _bitcast(real, integer):
    value = real.numpy(math.nan) if np.isnan(real.value) else real.value
    return integer(value.view(f"i{value.itemsize}"))


def _integer_type(name):
    bits, signed = int(name[1:]), name[0] == "i"
    lowest = -(2 ** (bits - 1)) if signed else 0
    return type(name, (Integer,), {"bits": bits, "signed": signed, "lowest": lowest})


TYPES = {
    name: _integer_type(name) for name in ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"]
}


class Buffer:
    """Changes a NumPy array in place. A negative index is outside it."""

    def __init__(self, array):
        self.array = array
        self.type = {**TYPES, "f32": F32, "f64": F64}[f"{array.dtype.kind}{8 * array.itemsize}"]

    def _place(self, index):
        place = tuple(map(int, index if isinstance(index, tuple) else [index]))
        if min(place) < 0:
            raise IndexError(place)
        return place

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return self.type(self.array[self._place(index)])

    def __setitem__(self, index, value):
        self.array[self._place(index)] = self.type(value).value


ATOMICS = {
    "add": operator.add,
    "sub": operator.sub,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "exchange": lambda old, new: new,
    "compare_exchange": lambda old, expected, new: new if old == expected else old,
}


def _atomic(update, buffer, index, *operands):
    old = buffer[index]
    buffer[index] = update(old, *operands)
    return old


class Widths(ast.NodeTransformer):
    """Holds each float local at the width that the manual gives it, which its letter says."""

    def _conversions(self, *names):
        casts = {"x": "vy.f32({})", "y": "vy.f64({})", "s": "vy.f32({})", "t": "double({})"}
        floats = [name for name in names if name[0] in casts and name[1:].isdigit()]
        return ast.parse("\n".join(f"{n} = {casts[n[0]].format(n)}" for n in floats)).body

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.body[:0] = self._conversions(*(parameter.arg for parameter in node.args.args))
        return node

    def visit_Assign(self, node):
        stored = [n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store)]
        return [node, *self._conversions(*(n.id for n in stored if isinstance(n, ast.Name)))]

    def visit_AugAssign(self, node):
        return self.visit_Assign(node)


def run(source, arrays, scalars, lanes):
    """Calls the source's `main` once for each lane, with a stand-in for `vy`.

    Gives the lanes that raised `IndexError`.
    """
    vy = SimpleNamespace(
        kernel=lambda function: function,
        func=lambda function: function,
        f32=F32,
        f64=F64,
        bitcast=_bitcast,
        sqrt=lambda real: type(real)(np.sqrt(real.value)),
        floor=lambda real: type(real)(np.floor(real.value)),
        **TYPES,
        **{f"atomic_{name}": partial(_atomic, update) for name, update in ATOMICS.items()},
    )
    names = {
        "vy": vy,
        "float": Undecided,
        "double": lambda value: float(F64(value).value),
        **{choose.__name__: partial(_extreme, choose) for choose in (min, max)},
    }
    exec(ast.unparse(Widths().visit(ast.parse(source))), names)
    outside = []
    with np.errstate(all="ignore"):
        for lane in range(lanes):
            vy.gid_x = partial(TYPES["i32"], lane)
            try:
                names["main"](*map(Buffer, arrays), *scalars)
            except IndexError:
                outside.append(lane)
    return outside
