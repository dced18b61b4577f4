"""Compares a trial's results with an oracle's, and explains the smallest failure that it finds."""

from __future__ import annotations

from typing import NamedTuple

from vyre_conformance.compare import Mismatch, describe_difference
from vyre_conformance.failures import Failure
from vyre_conformance.fuzz.listing import listing
from vyre_conformance.fuzz.shrink import shrink
from vyre_conformance.fuzz.trial import Placed, Trial
from vyre_conformance.fuzz.witness import checking_only
from vyre_conformance.oracle import reference_for
from vyre_conformance.values import Values
from vyre_core import Backend, BackendError, CheckFailed, DeviceLost, Job, open_backend


class _Difference(NamedTuple):
    call: int
    text: str


def check(
    trial: Trial,
    backend: Backend,
    oracle: Backend | None = None,
    attempts: int = 600,
    seconds: float = 20,
) -> None:
    """Raise `Mismatch` unless the backend gives the same bits as the oracle, or the reference.

    Where a check fails, the two must name the same step and round, and the backend a lane that
    truly fails there.

    A failing trial is first shrunk, within `attempts` runs and about `seconds`.
    """
    oracle = oracle or reference_for(backend)
    try:
        first = _difference(trial, backend, oracle)
    except BackendError as error:
        error.add_note(f"The trial was {trial.name}.")
        raise
    if first is None:
        return
    # Each difference is kept, since a fault need not show twice.
    differences = {trial: first}
    size = backend.device.subgroup_size
    with open_backend("reference", check=True, subgroup_size=size) as checker:

        def fails(candidate: Trial) -> bool:
            try:
                # The checker goes first: a missed barrier could hang the backend.
                checking_only(candidate, None).run(checker)
                if difference := _difference(candidate, backend, oracle):
                    differences[candidate] = difference
            except DeviceLost:
                raise
            except BackendError:
                return False
            return difference is not None

        smallest = shrink(trial, fails, attempts, seconds)
    raise _mismatch(smallest, differences[smallest], oracle)


def _difference(trial: Trial, backend: Backend, oracle: Backend) -> _Difference | None:
    tested, trusted = Placed(trial, backend), Placed(trial, oracle)
    ranges = [f"bytes {r.first} to {r.first + r.length} of {r.array}" for r in trial.ranges]
    before = list(trial.arrays.values())
    for call in range(trial.calls):
        got, expected = _outcome(tested, call), _outcome(trusted, call)
        if isinstance(got, Failure) or isinstance(expected, Failure):
            # The arrays are now unspecified, so the trial ends here.
            text = _wrong_failure(trial, got, expected, oracle)
            return _Difference(call, f"In call {call + 1}, {text}") if text else None
        inputs = dict(zip(trial.arrays, before, strict=False))
        for name, ours, theirs in zip([*trial.arrays, *ranges], got, expected, strict=True):
            what = f"{name} after call {call + 1}"
            if text := describe_difference(what, ours, theirs, inputs if name in inputs else {}):
                return _Difference(call, text)
        before = expected
    return None


def _outcome(placed: Placed, call: int) -> list[Values] | Failure:
    try:
        return placed.call(call)
    except CheckFailed as error:
        if failure := Failure.of(error):
            return failure
        raise


def _wrong_failure(
    trial: Trial, got: list[Values] | Failure, expected: list[Values] | Failure, oracle: Backend
) -> str | None:
    if isinstance(got, Failure) and isinstance(expected, Failure) and got.time == expected.time:
        # Any lane may be named, so the oracle is asked about that one.
        placed = Placed(checking_only(trial, got.lane), oracle)
        outcomes = (_outcome(placed, call) for call in range(trial.calls))
        expected = next((each for each in outcomes if isinstance(each, Failure)), [])
        if _said(got) == _said(expected):
            return None
        return f"the error was {_said(got)}\nThat lane's own is {_said(expected)}"
    return f"the error was {_said(got)}\nIt should be {_said(expected)}"


def _said(outcome: list[Values] | Failure) -> str:
    if not isinstance(outcome, Failure):
        return "none."
    return f"{type(outcome.error).__name__}: {outcome.error.message}"


def _mismatch(trial: Trial, difference: _Difference, oracle: Backend) -> Mismatch:
    lines = [f"{trial.name} differs from {oracle.name}.", difference.text, "Shrunk to:"]
    lines.append(listing(trial))
    if difference.call:
        lines.append("The job holds the failing call alone. The fault may need the call before it.")
    placed = Placed(trial, oracle)
    for call in range(difference.call):
        placed.call(call)
    job = Job.capture(oracle, placed.steps(difference.call), placed.read)
    expected = _outcome(placed, difference.call)
    # A job cannot expect an error.
    return Mismatch(
        "\n".join(lines), job if isinstance(expected, Failure) else job.expecting(expected)
    )
