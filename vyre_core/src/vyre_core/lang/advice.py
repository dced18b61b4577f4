"""What to write in place of a function or an attribute that kernels do not have."""

from __future__ import annotations

import difflib
import random
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from vyre_core.lang import records
from vyre_core.lang.values import Buffer, Complex, Row, Vector, is_record

_RANDOM = "use vy.rand(seed, i), vy.randn(seed, i) or vy.randint(low, high, seed, i)."
_LOCAL = "use vy.vec3() and its kin for a vector, or vy.local(type, n) for an array."
_FOR_CALLS = {
    id(np.linalg.solve): "write vy.inverse(m) @ v, if m is far from singular.",
    **{id(getattr(np, name)): _LOCAL for name in ("empty", "empty_like", "zeros", "ones", "full")},
}
# The names that Warp, Taichi and Numba have for things that Vyre spells in another way.
_FOR_NAMES = {
    **dict.fromkeys(("tid", "grid"), "write `i = vy.index()`, or `i, j = vy.index()`."),
    **dict.fromkeys(("randf", "randi", "rand_init", "random"), _RANDOM),
    **dict.fromkeys(("length_sq", "norm_sqr"), "write vy.dot(v, v)."),
    **{f"mat{n}{n}": f"write vy.mat{n}." for n in (2, 3, 4)},
    **{name: f"write np.{name}." for name in ("pi", "inf", "trace", "diag", "where")},
    "norm": "write vy.length(v).",
    "normalized": "write vy.normalize(v).",
    "determinant": "write vy.det(m).",
    "identity": "write vy.mat3.identity().",
    "syncthreads": "write vy.barrier().",
    "quat": "use a vy.vec4, or a NamedTuple with operators of its own.",
}


def for_call(callee: object) -> str:
    """The fix for a call that a kernel cannot make."""
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, random.Random | np.random.RandomState | np.random.Generator):
        return _RANDOM
    if id(callee) in _FOR_CALLS:
        return _FOR_CALLS[id(callee)]
    is_numpys = (getattr(callee, "__module__", None) or "").startswith("numpy")
    if isinstance(callee, FunctionType | MethodType) and not is_numpys:
        return "if the function is your own, mark it @vy.func."
    return "write it with operators, loops and the functions that docs/language.md lists."


def for_attribute(owner: Any, name: str) -> str:
    """The fix for an attribute that a value does not have in a kernel."""
    if is_record(owner):
        member = getattr(records.class_of(owner), name, None)
        if isinstance(member, property):
            return "put @vy.func between @property and its def."
        if isinstance(member, FunctionType):
            return "mark the method @vy.func."
        return f"use one of its fields: {', '.join(owner._fields)}."
    if isinstance(owner, ModuleType):
        near = difflib.get_close_matches(name, dir(owner), 1, 0.75)
        guess = f"did you mean {near[0]}?" if near else "docs/language.md lists the functions."
        return _FOR_NAMES.get(name, guess) if owner.__name__ == "vyre_core" else guess
    if isinstance(owner, Vector | Row):
        usual = "take v.x, v[k] or v[:2], or call a function that docs/values.md lists."
        return _FOR_NAMES.get(name, usual)
    if isinstance(owner, Complex):
        return "use z.real, z.imag, z.conjugate() or abs(z)."
    if isinstance(owner, Buffer):
        return "use len(a), a.shape or a.dtype, or a loop over its elements."
    return "call a function, such as vy.popcount(x), or a type, such as vy.f64(x)."
