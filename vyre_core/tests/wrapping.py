"""Runs a kernel's source in CPython, on integers and buffers that stand in for Vyre's."""

import operator
from functools import partial
from types import SimpleNamespace


class Integer:
    """Python's own arithmetic, wrapped after each operation."""

    bits: int
    signed: bool
    lowest: int

    def __init__(self, value):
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


def _integer_type(name):
    bits, signed = int(name[1:]), name[0] == "i"
    lowest = -(2 ** (bits - 1)) if signed else 0
    return type(name, (Integer,), {"bits": bits, "signed": signed, "lowest": lowest})


TYPES = {
    name: _integer_type(name) for name in ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"]
}


class Buffer:
    """Changes a NumPy array in place. Outside any axis a load gives 0 and a store does nothing."""

    def __init__(self, array):
        self.array = array
        self.type = TYPES[f"{array.dtype.kind}{8 * array.itemsize}"]

    def _place(self, index):
        place = tuple(map(int, index if isinstance(index, tuple) else [index]))
        inside = all(0 <= at < size for at, size in zip(place, self.array.shape, strict=True))
        return place if inside else None

    def __getitem__(self, index):
        place = self._place(index)
        return self.type(self.array[place] if place else 0)

    def __setitem__(self, index, value):
        if place := self._place(index):
            self.array[place] = int(value)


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


def run(source, arrays, lanes):
    """Calls the source's `main` once for each lane, with a stand-in for `vy`."""
    vy = SimpleNamespace(
        kernel=lambda function: function,
        func=lambda function: function,
        **TYPES,
        **{f"atomic_{name}": partial(_atomic, update) for name, update in ATOMICS.items()},
    )
    names = {"vy": vy}
    exec(source, names)
    for lane in range(lanes):
        vy.gid_x = partial(TYPES["i32"], lane)
        names["main"](*map(Buffer, arrays))
