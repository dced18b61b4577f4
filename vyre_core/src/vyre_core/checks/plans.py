"""Gives a plan's steps the log, and adds the launches that look after it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

from vyre_core.checks.failures import checked
from vyre_core.checks.prints import printing, start_program
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.terms import U32, apply, load, number, scalar
from vyre_core.plan.builtins import copy_program
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.log import ROUNDS, STATE, UNSETTLED, log_buffer
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, Serial, View, dispatches
from vyre_core.plan.words import ONE_LANE

_serials = count()


class Watch:
    """Rewrites the steps of one plan. `named` has those that may report, by serial number.

    `log` and `lines` give that memory, the first time that it is needed. A driver that takes
    programs as written raises their failures itself, so to `optimize` for one, only checks that
    are all proved can go. `reads` are those of the call.
    """

    def __init__(
        self,
        device: DeviceInfo,
        log: Callable[[], View],
        lines: Callable[[], View],
        reads: Sequence[View],
        is_lowered: bool,
        optimize: bool,
    ) -> None:
        self._device = device
        self._log, self._lines = log, lines
        self._reads = reads
        self._last_users: dict[int, Loop] = {}
        self._is_lowered, self._optimize = is_lowered, optimize
        self._known: dict[object, Program] = {}
        self.named: dict[int, PlanStep] = {}
        self.prints = False

    def watched(self, steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
        """A call's steps, with the same effects."""
        self._note_words(steps)
        return tuple(self._sequence(steps))

    def _note_words(self, steps: Sequence[PlanStep]) -> None:
        for loop in steps:
            if isinstance(loop, Loop):
                self._note_words(loop.body)
                words = (word for word in (loop.flag, loop.rounds) if word)
                self._last_users |= {word.address: loop for word in words}

    def _sequence(
        self, steps: Sequence[PlanStep], rounds: int = 1, depth: int = 0
    ) -> Iterator[PlanStep]:
        """Steps with the same effects, inside `depth` repeats of which the last has `rounds`."""
        for step in steps:
            if isinstance(step, Loop) and step.is_when:
                yield replace(step, body=tuple(self._sequence(step.body, rounds, depth)))
            elif isinstance(step, Loop):
                yield from self._loop(step, depth)
            elif step.program.can_fail or "print" in step.program.ops:
                yield from self._launch(step, rounds)
            else:
                yield step

    def _name(self, step: PlanStep) -> Serial:
        serial = next(_serials) % ((1 << 32) - 1) + 1
        self.named[serial] = step
        return Serial(serial)

    def _word(self, place: int) -> View:
        return self._log().part(place, 1)

    def _launch(self, given: Dispatch, rounds: int) -> Iterator[Dispatch]:
        step = given
        if "print" in step.program.ops:
            self.prints = True
            yield Dispatch(start_program(), (self._log(),), ONE_LANE, (), None, step.label)
            step = replace(
                step,
                program=printing(step.program, axes_of(step.lanes)),
                views=(*step.views, self._log(), self._lines()),
                scalars=(*step.scalars, self._name(given)),
            )
        if step.program.can_fail:
            program = self._checked(step, rounds) if self._is_lowered or self._optimize else None
            if program and len(program.scalars) == len(step.scalars):
                step = replace(step, program=program)
            elif program and self._is_lowered:
                scalars = (*step.scalars, self._name(given))
                step = replace(step, program=program, scalars=scalars, log=self._log())
            else:
                self._name(given)
        yield step

    def _checked(self, step: Dispatch, rounds: int) -> Program:
        if (program := self._known.get(key := (step.structure, rounds))) is None:
            program = self._known[key] = checked(step, self._device, rounds)
        return program

    def _shows(self, loop: Loop, word: View) -> bool:
        """Whether the call reads a word of a repeat, and no later repeat has taken that over."""
        is_last = self._last_users.get(word.address) is loop
        return is_last and any(read.overlaps(word) for read in self._reads)

    def _loop(self, loop: Loop, depth: int) -> Iterator[PlanStep]:
        made = replace(loop, body=tuple(self._sequence(loop.body, loop.times, depth + 1)))
        if any(step.log for step in dispatches(made.body)):
            made = replace(made, stop=self._word(STATE))
        words = [word for word in (loop.flag, loop.rounds) if word]
        is_read = loop.must_settle and any(self._shows(loop, word) for word in words)
        if is_read or not (loop.must_settle and loop.flag):
            yield made
            return
        # The count tells a repeat that has run out from one that Ctrl-C has ended.
        ran = self._word(ROUNDS + depth)
        yield replace(made, rounds=ran)
        scalars = Serial(ROUNDS + depth), loop.limit or Serial(loop.times), self._name(loop)
        views, notes = (loop.flag, self._log()), ("checks that it settled",)
        yield Dispatch(_settling(), views, ONE_LANE, scalars, None, loop.label, notes=notes)
        if loop.rounds:
            yield Dispatch(copy_program(U32), (ran, loop.rounds), ONE_LANE, (), None, loop.label)


@cache
def _settling() -> Program:
    """Notes the first repeat that has run all its rounds and left its flag set."""
    flag, log = BufferDecl.read("flag", 0, U32), log_buffer("log", 1)
    names = ("count_at", "times", "serial")
    count_at, times, serial = map(scalar, names)
    is_set = apply("and_", apply("ne", load(flag, number(0)), 0), apply("ne", times, 0))
    note = Node.atomic("compare_exchange", log.name, number(UNSETTLED), number(0), serial)
    body = [Node.if_then(apply("and_", is_set, apply("eq", load(log, count_at), times)), [note])]
    return Program.wrapped([flag, log], 1, body, [ScalarDecl(n, U32) for n in names], "settled")
