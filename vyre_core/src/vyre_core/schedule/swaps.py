"""Takes the swaps out of repeats, by renaming their arrays from round to round.

After some rounds, the period, every array is back in its own memory. So a repeat becomes one of
whole periods, then the rounds that are left, and then the swaps that put the data in place. An
enclosing repeat renames those in its turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeAlias

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import U32, apply, cast, lane_value, load, number, scalar, variable
from vyre_core.ir.types import DataType
from vyre_core.plan import words
from vyre_core.plan.builtins import is_swap
from vyre_core.plan.plan import (
    MOST_ROUNDS,
    Dispatch,
    Loop,
    Plan,
    PlanStep,
    Scalar,
    View,
    dispatches,
    uses,
)
from vyre_core.plan.words import ONE_LANE, computing

_LONGEST_PERIOD = 12
_MOST_ARRAYS = 64
# The launches that one repeat may become. Nested repeats multiply them.
_MOST_LAUNCHES = 4096
# A hand-written kernel may count on the alignment that its arrays have.
_NATIVE_ALIGNMENT = 16

_ROUND_INDEX = lane_value("round_index")

# For each array that is swapped, as bytes, the one whose memory holds its data.
_Places: TypeAlias = Mapping[View, View]


def without_swaps(plan: Plan) -> Plan:
    """A plan with the same effects, and a note for each swap that moves data in every round."""
    if not any(map(is_swap, dispatches(plan.steps))):
        return plan
    notes: dict[str, None] = {}
    steps = tuple(_sequence(plan.steps, notes))
    return replace(plan, steps=steps, notes=(*plan.notes, *notes))


def _sequence(
    steps: Sequence[PlanStep], notes: dict[str, None], in_repeat: bool = False
) -> Iterator[PlanStep]:
    for step in steps:
        if isinstance(step, Dispatch):
            yield step
            continue
        body = tuple(_sequence(step.body, notes, in_repeat or not step.is_when))
        loop = replace(step, body=body)
        swaps = [each for each in body if isinstance(each, Dispatch) and is_swap(each)]
        if not loop.is_when:
            reasons = _obstacles(loop, swaps)
        elif in_repeat:
            reasons = dict.fromkeys(swaps, "only the device knows whether its `when` runs")
        else:
            reasons = {}
        renamed = [] if loop.is_when else [swap for swap in swaps if swap not in reasons]
        made = _Renaming(loop, renamed).steps() if renamed else [loop]
        if isinstance(made, str):
            reasons, made = reasons | dict.fromkeys(renamed, made), [loop]
        elif renamed and (loop.flag or loop.limit) and in_repeat:
            reason = "only the device knows how many rounds it runs"
            notes[f"{loop.label} moves data at its end, each time that it runs: {reason}."] = None
        notes |= {f"{swap.label} moves its data: {why}.": None for swap, why in reasons.items()}
        yield from made


def _bytes(view: View) -> View:
    return view._replace(shape=(view.nbytes,), dtype=DataType.U8)


def _obstacles(loop: Loop, swaps: Sequence[Dispatch]) -> dict[Dispatch, str]:
    """Why each swap of a repeat that cannot be renamed cannot."""
    arrays = list(dict.fromkeys(_bytes(view) for swap in swaps for view in swap.views))
    if len(arrays) > _MOST_ARRAYS:
        return dict.fromkeys(swaps, f"its repeat swaps more than {_MOST_ARRAYS} arrays")
    if any(step.program.can_fail for step in dispatches(loop.body)):
        # Its error would name the period, and not the round.
        return dict.fromkeys(swaps, "a step may fail, and the driver checks it as it is written")
    # The arrays among whose memories each one's data may travel.
    circles = {array: frozenset([array]) for array in arrays}
    for swap in swaps:
        joined = circles[_bytes(swap.views[0])] | circles[_bytes(swap.views[1])]
        circles |= dict.fromkeys(joined, joined)
    reasons: dict[frozenset[View], str] = {}
    for step in loop.body if swaps else ():
        is_native = any(each.native for each in dispatches([step]))
        for view in dict.fromkeys(view for view, _ in uses([step])):
            alignment = _NATIVE_ALIGNMENT if is_native else view.dtype.itemsize
            for array in filter(view.overlaps, arrays):
                if not array.contains(view):
                    reason = f"{step.label} uses memory that lies only partly in one of its arrays"
                    reasons.setdefault(circles[array], reason)
                elif any((other.address - array.address) % alignment for other in circles[array]):
                    reason = f"{step.label} needs an alignment that only one of its arrays has"
                    reasons.setdefault(circles[array], reason)
    for one, other in combinations(arrays, 2):
        if one.overlaps(other):
            for array in (one, other):
                reasons.setdefault(circles[array], "another swap has a part of its arrays")
    for array in arrays:
        if any(word and word.overlaps(array) for word in (loop.flag, loop.rounds)):
            reasons.setdefault(circles[array], "the repeat's flag or count lies in its arrays")
    return {
        swap: reasons[circle]
        for swap in swaps
        if (circle := circles[_bytes(swap.views[0])]) in reasons
    }


class _Round(NamedTuple):
    """The round that a launch is to see: `first + offset + round_index * stride`."""

    first: Scalar
    offset: int
    stride: int


class _Renaming:
    """Rewrites one repeat, without some of the swaps that stand directly in it."""

    def __init__(self, loop: Loop, swaps: Sequence[Dispatch]) -> None:
        self._loop, self._spare = loop, loop.spare
        self._swaps = dict.fromkeys(swaps)
        self._swap_of = {_bytes(view): swap for swap in swaps for view in swap.views}
        # Where the data is at the start of each round of a period.
        self._starts: list[_Places] = [{array: array for array in self._swap_of}]
        while len(self._starts) <= _LONGEST_PERIOD:
            places = dict(self._starts[-1])
            for swap in swaps:
                _exchange(places, swap)
            if places == self._starts[0]:
                break
            self._starts.append(places)
        self._period = len(self._starts)

    def steps(self) -> list[PlanStep] | str:
        """What stands for the repeat, or why it must stay as it is."""
        loop, period = self._loop, self._period
        if period > _LONGEST_PERIOD:
            return f"its arrays return to their places only after over {_LONGEST_PERIOD} rounds"
        copies = period * (period + 1) // 2 if loop.limit and not loop.flag else 2 * period - 1
        if period > 1 and copies * sum(1 for _ in dispatches(loop.body)) > _MOST_LAUNCHES:
            return "its repeat has too many steps to write out several rounds"
        if period == 1:
            return [replace(loop, body=self._rounds(1, None))]
        if loop.flag:
            return [*self._tested(loop.flag)]
        return [*(self._counted_on_device(loop.limit) if loop.limit else self._counted())]

    def _counted(self) -> Iterator[PlanStep]:
        loop = self._loop
        periods, rest = divmod(loop.times, self._period)
        body = self._rounds(self._period, _Round(0, 0, self._period))
        if periods and body:
            yield self._periods(body, times=periods)
        yield from self._rounds(rest, _Round(loop.times - rest, 0, 0))
        yield from self._settling(rest)
        if loop.rounds:
            yield computing(loop.rounds, words.same, loop.times, label=loop.label)

    def _counted_on_device(self, times: View) -> Iterator[PlanStep]:
        period, label = self._period, self._loop.label
        periods, first = self._word(), self._word()
        tests, endings = self._endings(
            times, lambda rest: (*self._rounds(rest, _Round(first, 0, 0)), *self._settling(rest))
        )
        yield computing(periods, words.quotient, times, period, label=label)
        yield computing(first, words.rounded_down, times, period, label=label)
        yield from tests
        if body := self._rounds(period, _Round(0, 0, period)):
            yield self._periods(body, times=MOST_ROUNDS, limit=periods)
        yield from endings
        if self._loop.rounds:
            yield computing(self._loop.rounds, words.same, times, label=label)

    def _tested(self, flag: View) -> Iterator[PlanStep]:
        """The loop tests the flag after a period's last round, and a launch after each other."""
        loop, period, label = self._loop, self._period, self._loop.label
        ran, goes_on, times = self._word(), self._word(), loop.limit or loop.times
        tests, endings = self._endings(ran, self._settling)
        body = list(self._round(0, _Round(0, 0, period)))
        for place in range(1, period):
            views, scalars = (flag, ran, goes_on), (times, period, place)
            body.append(Dispatch(_testing(), views, ONE_LANE, scalars, None, f"{label}, testing"))
            later = tuple(self._round(place, _Round(0, place, period)))
            body.append(_when(goes_on, later, f"{label}, if it goes on"))
        if loop.limit:
            periods = self._word()
            yield computing(periods, words.parts, loop.limit, period, label=label)
            # There may be no round at all.
            yield computing(ran, words.same, 0, label=label)
            yield self._periods(tuple(body), times=MOST_ROUNDS, limit=periods)
        else:
            yield self._periods(tuple(body), times=-(-loop.times // period))
        yield from tests
        yield from endings
        if loop.rounds:
            yield computing(loop.rounds, words.same, ran, label=label)

    def _periods(self, body: tuple[PlanStep, ...], times: int, limit: View | None = None) -> Loop:
        label = f"{self._loop.label}, {self._period} rounds as one"
        loop = replace(self._loop, body=body, times=times, limit=limit, rounds=None, label=label)
        return replace(loop, spare=self._spare)

    def _endings(
        self, ran: View, ending: Callable[[int], Sequence[PlanStep]]
    ) -> tuple[list[Dispatch], list[Loop]]:
        """The launches that find how many rounds are left over, and a `when` for each answer."""
        tests, endings, label = [], [], self._loop.label
        for rest in range(1, self._period):
            is_left = self._word()
            tests.append(computing(is_left, words.leaves, ran, self._period, rest, label=label))
            endings.append(_when(is_left, tuple(ending(rest)), f"{label}, with {rest} left over"))
        return tests, endings

    def _word(self) -> View:
        assert self._spare is not None
        word, self._spare = self._spare.part(0, 1), self._spare.part(1, self._spare.length - 1)
        return word

    def _rounds(self, count: int, first: _Round | None) -> tuple[PlanStep, ...]:
        """The first rounds of a period."""
        rounds = (self._round(k, first and first._replace(offset=k)) for k in range(count))
        return tuple([step for steps in rounds for step in steps])

    def _round(self, place: int, seen: _Round | None) -> Iterator[PlanStep]:
        places = dict(self._starts[place])
        for step in self._loop.body:
            if isinstance(step, Dispatch) and step in self._swaps:
                _exchange(places, step)
            else:
                yield _renamed(step, places, seen)

    def _settling(self, rounds: int) -> list[Dispatch]:
        """The fewest swaps that bring each array's data home, after some rounds of a period."""
        places, made = dict(self._starts[rounds]), []
        for array, swap in self._swap_of.items():
            if (place := places[array]) != array:
                displaced = next(other for other, at in places.items() if at == array)
                places[array], places[displaced] = array, place
                word = swap.views[0]
                views = [
                    each._replace(shape=word.shape, dtype=word.dtype) for each in (array, place)
                ]
                made.append(replace(swap, views=tuple(views)))
        return made


def _exchange(places: dict[View, View], swap: Dispatch) -> None:
    a, b = map(_bytes, swap.views)
    places[a], places[b] = places[b], places[a]


def _when(flag: View, body: tuple[PlanStep, ...], label: str) -> Loop:
    return Loop(body, 1, None, None, label, limit=flag, is_when=True)


def _renamed(step: PlanStep, places: _Places, seen: _Round | None) -> PlanStep:
    """A step on the memory that holds its data. It is to see another round, if one is given."""

    def moved(view: View) -> View:
        for array, place in places.items():
            if array.overlaps(view):
                skip = view.address - array.address
                offset, address = place.byte_offset + skip, place.address + skip
                return View(place.slot, offset, view.shape, view.dtype, address)
        return view

    limit = step.limit and moved(step.limit)
    if isinstance(step, Loop):
        seen = seen if step.is_when else None
        body = tuple([_renamed(each, places, seen) for each in step.body])
        flag, rounds = (word and moved(word) for word in (step.flag, step.rounds))
        return replace(step, body=body, flag=flag, rounds=rounds, limit=limit)
    scalars = tuple([moved(each) if isinstance(each, View) else each for each in step.scalars])
    step = replace(step, views=tuple(map(moved, step.views)), scalars=scalars, limit=limit)
    if seen is None or "round_index" not in step.program.ops:
        return step
    return replace(step, program=_seeing_a_round(step.program), scalars=(*scalars, *seen))


@per_program
def _seeing_a_round(program: Program) -> Program:
    """The program with the fields of a `_Round` as further scalars."""
    names = [unused_name(program, f"round_{name}") for name in _Round._fields]
    first, offset, stride = map(scalar, names)
    seen = apply("add", apply("add", first, offset), apply("mul", _ROUND_INDEX, stride))
    return changed(
        program,
        body=substituted(program.body, {_ROUND_INDEX: seen}),
        scalars=(*program.scalars, *(ScalarDecl(name, U32) for name in names)),
    )


@cache
def _testing() -> Program:
    """Says whether the round at `place` in a period runs. If so it clears the flag, and counts it.

    Where one round has not run, the flag and the count stay as they are, so no later one does.
    """
    flag, ran, goes_on = (
        BufferDecl.read_write(name, binding, U32)
        for binding, name in enumerate(("flag", "ran", "goes_on"))
    )
    names, zero, done = ("times", "period", "place"), number(0), variable("done")
    times, period, place = map(scalar, names)
    is_second = apply("eq", place, 1)
    runs = apply("and_", apply("ne", load(flag, zero), 0), apply("lt", done, times))
    so_far = apply("add", apply("mul", _ROUND_INDEX, period), 1)
    body = [
        Node.let(done.name, apply("select", is_second, so_far, load(ran, zero))),
        Node.let("runs", cast(runs, U32)),
        Node.if_then(apply("ne", variable("runs"), 0), [Node.store(flag.name, zero, zero)]),
        Node.store(ran.name, zero, apply("add", done, variable("runs"))),
        Node.store(goes_on.name, zero, variable("runs")),
    ]
    scalars = [ScalarDecl(name, U32) for name in names]
    return Program.wrapped([flag, ran, goes_on], 1, body, scalars, "goes_on")
