"""`assert_same`: a user's own function, on a backend and on the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from vyre_conformance.compare import Mismatch, element_bits, element_shown
from vyre_conformance.values import Values
from vyre_core import Array, Backend, InvalidInput, open_backend

_DIFFERENCES_SHOWN = 5


def assert_same(fn: Callable[[Backend], object], backend: str | Backend) -> None:
    """Run `fn` on a backend and on the reference, and raise `Mismatch` if the results differ.

    `fn` returns `vy.Array`s, NumPy arrays, bytes or numbers, or lists, tuples and dicts of them.
    Types, shapes and bits must all be equal. A backend that is passed open is left open.

        assert_same(lambda backend: my_solver(backend, steps=100), "cuda")
    """
    __tracebackhide__ = True
    if not callable(fn) or not isinstance(backend, str | Backend):
        raise InvalidInput(
            f"assert_same got a {type(fn).__name__} and a {type(backend).__name__}.",
            'pass a function of a backend, and a backend or its name: assert_same(fn, "cuda").',
        )
    with open_backend(backend) if isinstance(backend, str) else nullcontext(backend) as tested:
        got = _result(fn, tested)
    with open_backend("reference", subgroup_size=tested.device.subgroup_size) as reference:
        expected = _result(fn, reference)
    differences = list(_differences("result", got, expected))
    if differences:
        lines = [f"{tested.name} differs from the reference.", *differences[:_DIFFERENCES_SHOWN]]
        if len(differences) > _DIFFERENCES_SHOWN:
            lines.append(f"... and {len(differences) - _DIFFERENCES_SHOWN} more parts differ")
        raise Mismatch("\n".join(lines))
    if not _has_values(expected):
        raise InvalidInput(
            "The function returned no values, so this check could not fail.",
            "return the arrays or numbers that it computes.",
        )


def _result(fn: Callable[[Backend], object], backend: Backend) -> Any:
    __tracebackhide__ = True
    try:
        result = fn(backend)
        backend.synchronize()
        return _on_host("result", result)
    except Exception as error:
        error.add_note(f"assert_same was running the function on {backend.name}.")
        raise


def _on_host(path: str, value: object) -> Any:
    """A copy that outlives the backend, and that the function's next run cannot change."""
    if isinstance(value, Array):
        return _on_host(path, value.numpy())
    if isinstance(value, np.ndarray | np.generic | complex) and np.iscomplexobj(value):
        return _on_host(path, {"real": value.real, "imag": value.imag})
    if isinstance(value, np.ndarray | np.generic) and _is_plain(value.dtype):
        return np.array(value, value.dtype.newbyteorder("="))
    if isinstance(value, bytes | bytearray | memoryview):
        return np.frombuffer(bytes(value), np.uint8)
    if isinstance(value, float):
        return np.array(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {key: _on_host(f"{path}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_on_host(f"{path}[{place}]", item) for place, item in enumerate(value)]
    kind = f"array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise InvalidInput(
        f"{path} cannot be compared: its type is {kind}.",
        "return vy.Arrays, NumPy arrays of numbers, bytes or numbers, "
        "or lists, tuples and dicts of them.",
    )


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return (dtype.kind in "buif" or dtype.name == "bfloat16") and dtype.itemsize <= 8


def _has_values(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_values, value.values() if isinstance(value, dict) else value))
    return value.size > 0 if isinstance(value, np.ndarray) else value is not None


def _differences(path: str, got: Any, expected: Any) -> Iterator[str]:
    if type(got) is not type(expected) or _form(got) != _form(expected):
        yield f"{path}: got {_form(got)}, expected {_form(expected)}"
    elif isinstance(got, dict):
        for key in got:
            yield from _differences(f"{path}[{key!r}]", got[key], expected[key])
    elif isinstance(got, list):
        for place, pair in enumerate(zip(got, expected, strict=True)):
            yield from _differences(f"{path}[{place}]", *pair)
    elif isinstance(got, np.ndarray):
        yield from _elements(path, got, expected)


def _form(value: Any) -> str:
    """All about a value but its parts."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    if isinstance(value, dict):
        return f"a dict with the keys {', '.join(sorted(map(repr, value)))}"
    return f"a sequence of {len(value)}" if isinstance(value, list) else repr(value)


def _elements(path: str, got: Values, expected: Values) -> Iterator[str]:
    ours, theirs = got.ravel(), expected.ravel()
    wrong = np.flatnonzero(element_bits(ours) != element_bits(theirs))
    if wrong.size:
        first = int(wrong[0])
        index = [int(place) for place in np.unravel_index(first, got.shape)]
        count = f" {wrong.size:,} of {got.size:,} elements differ, first {index}" if index else ""
        yield (
            f"{path}:{count}\n  got      {element_shown(ours, first)}"
            f"\n  expected {element_shown(theirs, first)}"
        )
