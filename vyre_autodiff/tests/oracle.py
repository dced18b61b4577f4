"""Runs the source of kernels and steps as plain Python, a lane at a time, on dual numbers.

It uses nothing of Vyre's: `Interpreter` stands in for the module.
"""

import itertools
from functools import partial
from types import SimpleNamespace

import numpy as np

from . import duals
from .duals import Dual


class Shaped(np.ndarray):
    """A vector or a matrix."""

    x, y, z = (property(lambda self, k=k: self[k]) for k in range(3))


def _shaped(shape, *items):
    return np.array(items or [0.0] * np.prod(shape), object).reshape(shape).view(Shaped)


def _det(m):
    def sign(order):
        return (-1) ** sum(a > b for a, b in itertools.combinations(order, 2))

    orders = itertools.permutations(range(len(m)))
    return sum(sign(p) * np.prod([m[r, c] for r, c in enumerate(p)]) for p in orders)


def _inverse(m):
    values = np.linalg.inv(np.vectorize(duals.value_of, otypes=[float])(m)).astype(object)
    # One step of Newton's method is exact to first order.
    return (2 * values - values @ m @ values).view(Shaped)


def _cross(u, v):
    return _shaped(3, *(u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)))


def _dot(u, v):
    return sum(u * v)


def _length(v):
    return duals.FUNCTIONS["sqrt"](_dot(v, v))


class Buffer:
    """An array as a kernel sees it. `edge` maps an index outside it to a value."""

    def __init__(self, array, edge=None):
        self.array, self.shape, self._edge = array, array.shape, edge

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        index = np.atleast_1d(index)
        shape = np.array(self.shape[: len(index)])
        if np.any((index < 0) | (index >= shape)):
            return self._edge(index, shape)
        item = self.array[tuple(index)]
        return item.copy().view(Shaped) if isinstance(item, np.ndarray) else item

    def __setitem__(self, index, value):
        assert np.min(index) >= 0
        self.array[index] = value


def _padded(a, value=0.0):
    return Buffer(a.array, lambda at, shape: 0 * a[0 * at] + value)


class Interpreter:
    """A step is a function without arguments."""

    f64 = staticmethod(lambda x: x if isinstance(x, Dual) else float(x))
    u32 = staticmethod(int)
    func = staticmethod(lambda function: function)
    vec = staticmethod(lambda n, dtype: partial(_shaped, n))
    mat = staticmethod(lambda rows, columns, dtype: partial(_shaped, (rows, columns)))
    local = staticmethod(lambda dtype, shape: Buffer(np.full(shape, 0.0, object)))
    padded = staticmethod(_padded)
    clamped = staticmethod(lambda a: Buffer(a.array, lambda at, n: a[np.clip(at, 0, n - 1)]))
    wrapped = staticmethod(lambda a: Buffer(a.array, lambda at, shape: a[at % shape]))
    dot, cross, length = map(staticmethod, (_dot, _cross, _length))
    det, inverse, transpose = map(staticmethod, (_det, _inverse, np.transpose))
    normalize = staticmethod(lambda v: v / _length(v))
    outer = staticmethod(lambda u, v: np.outer(u, v).view(Shaped))

    def __init__(self, params):
        vars(self).update(duals.FUNCTIONS)
        self.param, self._rounds, self._place = params.__getitem__, [], ()

    def index(self):
        return self._place if len(self._place) > 1 else self._place[0]

    def round_index(self, level=0):
        return self._rounds[-1 - level] if level < len(self._rounds) else 0

    def atomic_add(self, array, index, value):
        array[index] += value

    def kernel(self, function):
        def launch(*args, shape, limit=None):
            given = [
                Buffer(arg) if "Read" in kind or "Write" in kind else _scalar(arg)
                for arg, kind in zip(args, function.__annotations__.values(), strict=True)
            ]
            lanes = shape[-1] if limit is None else min(shape[-1], limit[0])
            for self._place in np.ndindex(*shape[:-1], lanes):
                function(*given)

        return SimpleNamespace(step=lambda *args, **options: partial(launch, *args, **options))

    def run(self, steps):
        for step in steps:
            step()

    def fill(self, array, value):
        return lambda: array.fill(_scalar(value))

    def copy(self, src, dst):
        return lambda: np.copyto(dst, src.copy())

    def swap(self, a, b):
        def step():
            a[...], b[...] = b.copy(), a.copy()

        return step

    def when(self, flag, steps):
        return lambda: self.run(steps if flag[0] else [])

    def repeat(self, steps, times, while_set=None, rounds=None, may_run_out=True):
        def step():
            done = 0
            for _ in range(_scalar(times)):
                if while_set is not None:
                    while_set[0] = 0
                self._rounds.append(done)
                self.run(steps)
                done = self._rounds.pop() + 1
                if while_set is not None and not while_set[0]:
                    break
            if rounds is not None:
                rounds[0] = done

        return step


def _scalar(given):
    return given.item() if isinstance(given, np.ndarray) else given


def evaluate(case):
    """The arrays after a case's steps, and the gradient for each of its `wrt`."""
    inputs = {name: np.array(x) for name, x in (case.arrays | case.params).items()}
    sizes = [inputs[name].size * (1 + np.iscomplexobj(inputs[name])) for name in case.wrt]
    units, made = iter(np.eye(sum(sizes))), {}
    for name in dict.fromkeys([*case.wrt, *inputs]):
        made[name] = inputs[name].astype(object)
        for at in np.ndindex(made[name].shape) if inputs[name].dtype.kind in "fc" else ():
            value, slopes = made[name][at], next(units) if name in case.wrt else 0.0
            if name in case.wrt and isinstance(value, complex):
                slopes = slopes + 1j * next(units)
            made[name][at] = Dual(value, slopes)

    vy = Interpreter({name: made[name].item() for name in case.params})
    names = {"vy": vy, "math": vy, "min": duals.minimum, "max": duals.maximum}
    names["complex"] = lambda real, imag: real + 1j * imag
    exec(f"from __future__ import annotations\n{case.source}", names)
    vy.run(names["steps"](**{name: made[name] for name in case.arrays}))

    total = np.zeros(sum(sizes))
    for weight, item in zip(case.seed.flat, made[case.of].flat, strict=True):
        total += np.real(np.conjugate(weight) * duals.slopes_of(item))
    parts = np.split(total, np.cumsum(sizes)[:-1])
    gradients = [
        part.view(inputs[name].dtype).reshape(inputs[name].shape or 1)
        for part, name in zip(parts, case.wrt, strict=True)
    ]
    ends = {n: np.vectorize(duals.value_of, [x.dtype])(made[n]) for n, x in case.arrays.items()}
    return ends, gradients
