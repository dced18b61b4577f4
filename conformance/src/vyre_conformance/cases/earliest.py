"""The error is that of the earliest step and round, however the steps are fused or queued."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.failures import Gids, expect_failure, no_failure, outside
from vyre_conformance.values import Values, generator
from vyre_core import Array, Backend, Step

AREA = Area("earliest")

_NEVER = 1 << 20


@vy.kernel
def _count_down(left: vy.ReadWrite[vy.i32], x: vy.ReadWrite[vy.u32], one: vy.Read[vy.u32]) -> None:
    """A lane runs `left` times, and then fails. Its index tells each later failure apart."""
    i = vy.index()
    left[i] -= 1
    x[i] += one[min(left[i], 0) * (i + 1)]


class _Loop(NamedTuple):
    times: int
    body: Sequence[_Part]
    has_flag: bool = False


# A number is a step, with a `left` of its own.
_Part: TypeAlias = int | _Loop

_SEQUENCES: dict[str, list[_Part]] = {
    "chain": [0, 1, 2],
    "repeat": [_Loop(300, [0])],
    "repeated_chain": [0, _Loop(33, [1, 2])],
    "nested": [_Loop(3, [0, _Loop(7, [1]), 2]), 3],
    "while_set": [_Loop(70, [0, 1], has_flag=True), 2],
    "nested_while_set": [_Loop(3, [_Loop(5, [0], has_flag=True), 1], has_flag=True)],
}


def _in_order(
    parts: Sequence[_Part], prefix: str = "", round_index: int | None = None
) -> Iterator[tuple[int, str, int | None]]:
    """Each launch that the parts make: its step's number, its path and its round."""
    for place, part in enumerate(parts):
        if isinstance(part, int):
            yield part, f"{prefix}{place}", round_index
        else:
            for inner in range(part.times):
                yield from _in_order(part.body, f"{prefix}{place}.", inner)


class _Sequence:
    """Parts as steps on a backend, and what Python makes of them."""

    def __init__(self, backend: Backend, parts: Sequence[_Part], lanes: int) -> None:
        self._backend = backend
        self._launches = list(_in_order(parts))
        self.runs = Counter(number for number, _, _ in self._launches)
        self._lefts = [backend.zeros(lanes, vy.i32) for _ in self.runs]
        self.x, self._one = backend.zeros(lanes, vy.u32), backend.array([1], vy.u32)
        self.steps = [self._step(part) for part in parts]

    def _step(self, part: _Part) -> Step:
        if isinstance(part, int):
            return _count_down.step(self._lefts[part], self.x, self._one, over=self.x)
        body: list[Step] = [self._step(inner) for inner in part.body]
        flag: Array | None = self._backend.zeros(1, vy.u32) if part.has_flag else None
        body += [] if flag is None else [vy.fill(flag, 1)]
        return vy.repeat(body, part.times, flag, may_run_out=True)

    def start(self, lefts: Values) -> None:
        """Give each step's lanes the number of runs that they survive."""
        for array, left in zip(self._lefts, lefts, strict=True):
            self._backend.upload_resident(array, left.astype(np.int32))
        self._backend.upload_resident(self.x, bytes(self.x.nbytes))

    def first_failure(self, lefts: Values) -> tuple[dict[Gids, str], str, int | None]:
        """The lanes that fail first, their step and their round."""
        done = Counter[int]()
        for number, path, round_index in self._launches:
            if lanes := np.flatnonzero(lefts[number] == done[number]).tolist():
                return {(i,): outside("one", (-1 - i,), (1,)) for i in lanes}, path, round_index
            done[number] += 1
        raise AssertionError("No lane is due to fail.")


def _schedules(runs: Counter[int], lanes: int) -> Iterator[Values]:
    """For each step and lane, the runs that it survives."""
    counts = np.array([runs[number] for number in range(len(runs))])[:, None]
    # The later a lane, the earlier it fails. Then the same, with the first step spared.
    falling = counts * (3 * lanes - 2 * np.arange(lanes) - 1) // (3 * lanes)
    yield falling
    if len(runs) > 1:
        yield np.vstack([np.full(lanes, _NEVER), falling[1:]])
    # Only the last run of the last step, in the last lane.
    last = np.full((len(runs), lanes), _NEVER)
    last[-1, -1] = counts[-1, 0] - 1
    yield last
    random = generator("earliest", lanes)
    for _ in range(4):
        lefts = np.full((len(runs), lanes), _NEVER)
        for number in random.integers(len(runs), size=3):
            lefts[number, random.integers(lanes)] = random.integers(counts[number, 0])
        yield lefts


@AREA.case(
    sequence=_SEQUENCES,
    how=("run", "prepared"),
    lanes=(133, 70_001),
    full=lambda sequence, how, lanes: lanes > 1000 and (sequence, how) != ("chain", "prepared"),
)
def the_error_is_that_of_the_first_launch_to_fail(
    backend: Backend, sequence: str, how: str, lanes: int
) -> None:
    """Later lanes fail in earlier rounds, and later steps too. With no lane due, none fails."""
    made = _Sequence(backend, _SEQUENCES[sequence], lanes)
    call = (
        partial(backend.run, made.steps, [made.x])
        if how == "run"
        else backend.prepare(made.steps, [made.x])
    )
    for lefts in _schedules(made.runs, lanes):
        made.start(lefts)
        expect_failure(call, "_count_down", *made.first_failure(lefts))
    made.start(np.array([np.full(lanes, made.runs[k]) for k in range(len(made.runs))]))
    with no_failure("A call in which every lane just survives"):
        expect_bits("x", call()[0], np.full(lanes, made.runs.total(), np.uint32))


@AREA.case(first=("chain", "repeat", "while_set"), second=("chain", "repeat"))
def an_earlier_call_comes_before_an_earlier_round(
    backend: Backend, first: str, second: str
) -> None:
    """Of three calls with no wait between them, one passes, one fails late and one at once."""
    calls = [_Sequence(backend, _SEQUENCES[name], 133) for name in (second, first, second)]
    lefts = [np.full((len(each.runs), 133), _NEVER) for each in calls]
    lefts[1][-1, 100], lefts[2][:] = calls[1].runs[len(lefts[1]) - 1] - 1, 0
    for each, left in zip(calls, lefts, strict=True):
        each.start(left)
    with no_failure("A call that does not wait"):
        for each in calls:
            backend.run(each.steps)
    expect_failure(backend.synchronize, "_count_down", *calls[1].first_failure(lefts[1]))


@vy.kernel
def _at(a: vy.Read[vy.u32], out: vy.Write[vy.u32], place: vy.i32) -> None:
    out[vy.index()] = a[place]


@AREA.case()
def of_one_call_made_many_times_the_first_failure_counts(backend: Backend) -> None:
    """The runs differ only in a scalar."""
    a, out = backend.zeros(5, vy.u32), backend.zeros(1, vy.u32)
    prepared = backend.prepare([_at.step(a, out, vy.param("place"), over=out)])
    with no_failure("A call that does not wait"):
        for place in (3, 4, 7, 5, -1, 0):
            prepared(place=place)
    expect_failure(out.numpy, "_at", {(0,): outside("a", (7,), (5,))})
