"""Runs a case on the oracle and on a backend."""

import itertools
import linecache
import math
import re
from functools import cache

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import gradient

from .oracle import evaluate
from .random_steps import random_case


@cache
def solved(seed):
    """The seed's first case that is well conditioned, its arrays as they end, and its gradients."""
    for attempt in itertools.count():
        case = random_case(seed, attempt)
        try:
            with np.errstate(all="raise", under="ignore"):
                ends, gradients = evaluate(case)
        except ArithmeticError:
            continue
        if max(np.abs(each).max() for each in gradients) < 1e5:
            return case, ends, gradients


def least_memory(backend, steps, **options):
    """What a gradient says that it needs."""
    with pytest.raises(vy.OutOfMemory) as caught:
        gradient(backend, steps, memory=0, **options)
    return int(re.search(r"needs ([\d,]+) bytes", str(caught.value))[1].replace(",", ""))


@cache
def _steps_of(source):
    path, names = f"<case {hash(source):x}>", {"vy": vy, "math": math, "__name__": "case"}
    linecache.cache[path] = len(source), None, source.splitlines(True), path
    exec(compile(source, path, "exec"), names)
    return names["steps"]


def differentiate(backend, case, spare=None):
    """Vyre's. With `spare`, it gets so many times the least memory, if enough."""
    arrays = {
        name: backend.array(host, vy.bool8 if name == "mask" else None)
        for name, host in case.arrays.items()
    }
    steps = _steps_of(case.source)(**arrays)
    wanted = {"of": arrays[case.of], "wrt": [arrays.get(n, vy.param(n)) for n in case.wrt]}
    memory = spare and int(spare * least_memory(backend, steps, **wanted))
    try:
        gradients = gradient(backend, steps, memory=memory, **wanted)(case.seed, **case.params)
    except vy.OutOfMemory as error:
        if spare is None or "loops backwards" not in error.message:
            raise
        return differentiate(backend, case, 4 * spare)
    return {name: array.numpy() for name, array in arrays.items()}, [g.numpy() for g in gradients]


def assert_agrees(backend, case, ends, gradients, spare=None):
    found_ends, found = differentiate(backend, case, spare)
    for name, expected in ends.items():
        message = f"{name} after{case.source}"
        np.testing.assert_allclose(found_ends[name], expected, 1e-9, 1e-9, err_msg=message)
    scale = max(1, *(np.abs(each).max() for each in gradients))
    for name, got, expected in zip(case.wrt, found, gradients, strict=True):
        message = f"d {case.of} / d {name} of{case.source}"
        np.testing.assert_allclose(got, expected, 0, 1e-9 * scale, False, message, strict=True)
