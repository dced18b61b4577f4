"""Reads the error of a lane that has failed, and compares it with what is expected."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from vyre_conformance.compare import Mismatch, expect
from vyre_core import Backend, CheckFailed, OutOfBounds, Step

Gids = tuple[int, ...]

_WORDING = re.compile(
    r"(?P<what>.*)\nIn step (?P<step>[\d.]+) \((?P<kernel>.*)\), lane (?P<lane>\d+|\([^)]*\))"
    r"(?:, round (?P<round>\d+))?(?:, at (?P<file>.*):(?P<line>\d+)(?:\n    (?P<text>.*))?)?"
)


class Failure(NamedTuple):
    """The parts of an error. `lane` is in the array's order, and `round` None outside a repeat."""

    error: CheckFailed
    what: str
    step: str
    kernel: str
    lane: Gids
    round: int | None

    @staticmethod
    def of(error: CheckFailed) -> Failure | None:
        """The parts, if the error is worded as a lane's failure."""
        if not (found := _WORDING.fullmatch(error.message)):
            return None
        lane = tuple(map(int, re.findall(r"\d+", found["lane"])))
        round_index = int(found["round"]) if found["round"] else None
        return Failure(error, found["what"], found["step"], found["kernel"], lane, round_index)

    @property
    def time(self) -> tuple[str, str, int | None]:
        """What every backend agrees on, whichever lane it names."""
        return self.step, self.kernel, self.round


def outside(array: str, index: Gids, shape: Gids) -> str:
    """The first line of the error for an access."""
    return f"{array}[{', '.join(map(str, index))}] is outside '{array}', whose shape is {shape}."


def asserted(text: str) -> str:
    """The first line of the error for an `assert`."""
    return f"An assertion failed: {text}"


def waiting(backend: Backend, *steps: Step) -> Callable[[], None]:
    """A call that runs the steps, and then waits for them."""

    def call() -> None:
        backend.run(steps)
        backend.synchronize()

    return call


def expect_failure(
    call: Callable[[], object],
    kernel: str,
    lanes: Mapping[Any, str],
    step: str = "0",
    round_index: int | None = None,
    line: str | None = None,
) -> None:
    """The call must raise the failure of one of the `lanes`, each given with its first line.

    `line` is the source text that the error must quote and point to.
    """
    sample = next(iter(lanes.values()))
    try:
        call()
    except CheckFailed as error:
        failure = Failure.of(error)
        if failure is None:
            raise Mismatch(f"The error names no step and lane:\n{error}") from None
    else:
        raise Mismatch(f"Nothing was raised, but step {step} ({kernel}) should fail: {sample}")
    said = f"\nThe error was: {failure.error.message}"
    when = f"step {step} ({kernel})" + f", round {round_index}" * (round_index is not None)
    expect(failure.time == (step, kernel, round_index), f"The earliest failure is in {when}.{said}")
    expect(failure.lane in lanes, f"That lane does not fail. {next(iter(lanes))} does.{said}")
    expect(failure.what == lanes[failure.lane], f"Expected: {lanes[failure.lane]}{said}")
    kind = CheckFailed if sample.startswith(asserted("")) else OutOfBounds
    expect(type(failure.error) is kind, f"The error's class should be {kind.__name__}.{said}")
    if line is not None:
        expect(_source(failure.error) == (line, line), f"The failing line is: {line}{said}")


def _source(error: CheckFailed) -> tuple[str, str] | None:
    """The text that the error quotes, and that of the line that it points to."""
    found = _WORDING.fullmatch(error.message)
    if not (found and found["text"]):
        return None
    return found["text"], linecache.getline(found["file"], int(found["line"])).strip()


@contextmanager
def no_failure(what: str) -> Iterator[None]:
    """The block must not raise `CheckFailed`."""
    try:
        yield
    except CheckFailed as error:
        raise Mismatch(f"{what} should not fail, but raised:\n{error.message}") from None
