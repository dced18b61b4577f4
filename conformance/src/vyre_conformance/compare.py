"""Compares results bit for bit, and explains a difference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vyre_core import BackendError, Job

_MORE_LANES_SHOWN = 8


class Mismatch(AssertionError):
    """A backend did something other than what the specification says.

    `job`, if there is one, shows the fault again when it is saved and given to `vyre run`.
    """

    def __init__(self, message: str, job: Job | None = None) -> None:
        super().__init__(message)
        self.job = job


class _Tally:
    """Counts the lanes compared in this process. Cases may compare on several threads."""

    def __init__(self) -> None:
        self.lanes = 0
        self._lock = Lock()

    def __call__(self, lanes: int) -> None:
        with self._lock:
            self.lanes += lanes


tally = _Tally()


def expect_bits(
    what: str,
    got: NDArray[Any],
    expected: NDArray[Any] | list[Any],
    inputs: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Raise `Mismatch` unless the bits are equal. A list is read in the type of `got`."""
    if difference := describe_difference(what, got, expected, inputs):
        raise Mismatch(difference)


def describe_difference(
    what: str,
    got: NDArray[Any],
    expected: NDArray[Any] | list[Any],
    inputs: Mapping[str, ArrayLike] | None = None,
) -> str | None:
    """The first differing lane, its `inputs` and both values, or None if there is none."""
    wanted = np.array(expected, got.dtype) if isinstance(expected, list) else expected
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"{what}: got {got.dtype}{got.shape}, expected {wanted.dtype}{wanted.shape}"
    got, wanted = got.ravel(), wanted.ravel()
    tally(got.size)
    wrong = np.flatnonzero(element_bits(got) != element_bits(wanted))
    if not wrong.size:
        return None
    lane = int(wrong[0])
    lines = [f"{what}: {wrong.size} of {got.size} lanes differ, first lane {lane}"]
    for name, values in (inputs or {}).items():
        if lane < np.size(values):
            lines.append(f"  input {name} = {element_shown(np.ravel(values), lane)}")
    lines += [f"  got      {element_shown(got, lane)}", f"  expected {element_shown(wanted, lane)}"]
    if wrong.size > 1:
        lines.append(f"  next at {wrong[1 : 1 + _MORE_LANES_SHOWN].tolist()}, last at {wrong[-1]}")
    return "\n".join(lines)


def expect(holds: object, complaint: str) -> None:
    """Like `assert`, but `python -O` cannot turn it into a pass."""
    if not holds:
        raise Mismatch(complaint)


@contextmanager
def refused(error: type[BackendError], what: str) -> Iterator[None]:
    """The block must raise `error`."""
    try:
        yield
    except error:
        return
    raise Mismatch(f"{what} was accepted, but should raise {error.__name__}")


def element_bits(values: NDArray[Any]) -> NDArray[Any]:
    """The bit patterns, which tell -0 from +0 and one NaN from another."""
    return values.view(f"u{values.itemsize}")


def element_shown(values: NDArray[Any], lane: int) -> str:
    """One element, as bits and as a number."""
    return f"0x{int(element_bits(values)[lane]):0{2 * values.itemsize}x} ({values[lane]!s})"
