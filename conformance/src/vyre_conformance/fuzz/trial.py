"""Arrays and steps as plain data, which any backend can run and the shrinker can edit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

import vyre_core as vy
from vyre_conformance.values import Values


class View(NamedTuple):
    """`length` elements of `dtype`, from element `first` of an array that is seen in that type.

    They have one axis, unless a `shape` is given.
    """

    array: str
    dtype: vy.DataType
    first: int
    length: int
    shape: tuple[int, ...] = ()

    @property
    def span(self) -> slice:
        """The bytes of the array that the view covers."""
        size = self.dtype.itemsize
        return slice(self.first * size, (self.first + self.length) * size)

    def overlaps(self, other: View) -> bool:
        """Whether the two share a byte."""
        start, stop = max(self.span.start, other.span.start), min(self.span.stop, other.span.stop)
        return self.array == other.array and start < stop


@dataclass(frozen=True)
class Launch:
    """A dispatch. Each of `scalars` holds one scalar's value in each call, or is an element."""

    program: vy.Program
    views: tuple[View, ...]
    lanes: tuple[int, ...] | None = None
    grid: tuple[int, ...] | None = None
    scalars: tuple[tuple[float, ...] | View, ...] = ()
    limit: View | None = None


@dataclass(frozen=True)
class Fill:
    """A fill, with its value in each call."""

    view: View
    values: tuple[float, ...]


@dataclass(frozen=True)
class Copy:
    """A copy."""

    src: View
    dst: View


@dataclass(frozen=True)
class Swap:
    """A swap."""

    src: View
    dst: View


@dataclass(frozen=True)
class When:
    """Steps that run if a flag is set."""

    steps: tuple[Action, ...]
    flag: View


@dataclass(frozen=True)
class Repeat:
    """A repeat."""

    steps: tuple[Action, ...]
    times: int | View
    while_set: View | None = None
    rounds: View | None = None


Action: TypeAlias = Launch | Fill | Copy | Swap | When | Repeat


@dataclass(frozen=True, eq=False)
class Trial:
    """Steps that run `calls` times in the same arrays, each time with new scalar values.

    Each call reads every array whole, and then `ranges`, which are views of bytes.
    """

    name: str
    arrays: Mapping[str, Values]
    steps: tuple[Action, ...]
    ranges: tuple[View, ...] = ()
    calls: int = 1

    def run(self, backend: vy.Backend) -> list[Values]:
        """All that the calls read, in order, starting from fresh copies of the arrays."""
        placed = Placed(self, backend)
        return [result for call in range(self.calls) for result in placed.call(call)]


class Placed:
    """A trial whose arrays are on a backend."""

    def __init__(self, trial: Trial, backend: vy.Backend) -> None:
        self._trial = trial
        self._backend = backend
        self._bytes = {
            name: backend.array(host.view(np.uint8)) for name, host in trial.arrays.items()
        }
        self.read: list[vy.Array | vy.ResidentReadRange] = [
            *(self._bytes[name].view(host.dtype.type) for name, host in trial.arrays.items()),
            *(vy.ResidentReadRange(self._bytes[r.array], r.first, r.length) for r in trial.ranges),
        ]

    def steps(self, call: int) -> list[vy.Step]:
        """The backend's steps, with the scalars of one call."""
        return [self._step(action, call) for action in self._trial.steps]

    def call(self, call: int) -> list[Values]:
        """Run one call, and return what it reads."""
        return list(self._backend.run(self.steps(call), read=self.read))

    def _step(self, action: Action, call: int) -> vy.Step:
        match action:
            case Launch():
                return vy.ResidentDispatchStep(
                    action.program,
                    [self._array(view) for view in action.views],
                    grid_override=action.grid,
                    scalars=[
                        self._array(s) if isinstance(s, View) else s[call] for s in action.scalars
                    ],
                    lanes=action.lanes,
                    limit=self._word(action.limit),
                )
            case Fill():
                return vy.fill(self._array(action.view), action.values[call])
            case Copy():
                return vy.copy(self._array(action.src), self._array(action.dst))
            case Swap():
                return vy.swap(self._array(action.src), self._array(action.dst))
            case When():
                body = [self._step(inner, call) for inner in action.steps]
                return vy.when(self._array(action.flag), body)
            case Repeat(times=times):
                body = [self._step(inner, call) for inner in action.steps]
                flag, rounds = self._word(action.while_set), self._word(action.rounds)
                count = self._array(times) if isinstance(times, View) else times
                return vy.repeat(body, count, flag, rounds, may_run_out=True)

    def _array(self, view: View) -> vy.Array:
        flat = self._bytes[view.array][view.span].view(view.dtype)
        return flat.reshape(view.shape) if view.shape else flat

    def _word(self, view: View | None) -> vy.Array | None:
        return None if view is None else self._array(view)


def actions(steps: Sequence[Action]) -> Iterator[Action]:
    """Every step in the order written, a repeat before its body."""
    for action in steps:
        yield action
        if isinstance(action, Repeat | When):
            yield from actions(action.steps)


def with_launches(
    steps: Sequence[Action], change: Callable[[Launch], Launch]
) -> tuple[Action, ...]:
    """The steps with each launch changed, in the order written."""

    def changed(action: Action) -> Action:
        if isinstance(action, Repeat | When):
            return replace(action, steps=with_launches(action.steps, change))
        return change(action) if isinstance(action, Launch) else action

    return tuple(map(changed, steps))


def programs(steps: Sequence[Action]) -> list[vy.Program]:
    """The programs that the steps launch, each once."""
    return list(dict.fromkeys(a.program for a in actions(steps) if isinstance(a, Launch)))
