"""A repeat that uses up `times` with its flag still set raises `NotSettled`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import Mismatch, expect, expect_bits
from vyre_conformance.failures import asserted, expect_failure, no_failure, waiting
from vyre_core import Backend, Step

AREA = Area("settling")


@vy.kernel
def _drain(left: vy.ReadWrite[vy.u32], again: vy.Write[vy.u32]) -> None:
    i = vy.index()
    if left[i] > 0:
        left[i] -= 1
    if left[i] > 0:
        again[0] = 1


class _Drain:
    """A repeat that needs so many rounds. `words` are its flag and its count of rounds."""

    def __init__(self, backend: Backend, needed: int) -> None:
        self.left = backend.array([1, needed, 0], vy.u32)
        self.words = backend.zeros(2, vy.u32)
        self.flag, self.rounds = self.words[:1], self.words[1:]

    def repeat(self, times: int | None, may_run_out: bool = False) -> Step:
        body = [_drain.step(self.left, self.flag, over=self.left)]
        return vy.repeat(body, times, self.flag, self.rounds, may_run_out=may_run_out)


def _expect_unsettled(call: Callable[[], object], step: str, times: int) -> None:
    wanted = f"In step {step} (repeat): the while_set flag is still set after all {times} rounds."
    try:
        call()
    except vy.CheckFailed as error:
        is_right = isinstance(error, vy.NotSettled) and error.message == wanted
        expect(is_right, f"Expected NotSettled: {wanted}\nThe error was: {error.message}")
    else:
        raise Mismatch(f"Nothing was raised. Expected NotSettled: {wanted}")


@AREA.case(times=(1, 5, 64), how=("run", "prepared"))
def one_round_too_few_raises_and_leaves_every_array_as_it_is(
    backend: Backend, times: int, how: str
) -> None:
    """The steps after the repeat have run, and borrowed memory has come back."""
    drain, host = _Drain(backend, times + 1), np.zeros(3, np.uint32)
    steps = [vy.fill(drain.words, 9), drain.repeat(times), vy.copy(drain.left, host)]
    call = partial(backend.run, steps) if how == "run" else backend.prepare(steps)
    _expect_unsettled(call, "1", times)
    expect_bits("the borrowed copy", host, [0, 1, 0])
    with no_failure("A call after the error has been raised"):
        expect_bits("the flag and the rounds", drain.words.numpy(), [1, times])
        call()
    expect_bits("the borrowed copy of the next call", host, [0, 0, 0])


@AREA.case(times=(64, 65, None))
def enough_rounds_raise_nothing(backend: Backend, times: int | None) -> None:
    """The last round may be the one that settles, and `times` may be left out."""
    drain = _Drain(backend, 64)
    with no_failure("A repeat that settles"):
        expect_bits("left", backend.run([drain.repeat(times)], [drain.left])[0], [0, 0, 0])
        expect_bits("the flag and the rounds", drain.words.numpy(), [0, 64])


@AREA.case(reason=("may_run_out", "flag", "rounds", "words"))
def a_caller_who_can_tell_gets_no_error(backend: Backend, reason: str) -> None:
    """The repeat may run out, or the same call reads its flag or its rounds."""
    drain = _Drain(backend, 9)
    reads = [] if reason == "may_run_out" else [getattr(drain, reason)]
    with no_failure("A repeat that is allowed to run out"):
        backend.run([drain.repeat(4, may_run_out=not reads)], reads)
        expect_bits("left", drain.left.numpy(), [0, 5, 0])


@AREA.case()
def reading_the_flag_in_a_later_call_is_too_late(backend: Backend) -> None:
    """That call is the first to wait, so it raises."""
    drain = _Drain(backend, 9)
    with no_failure("A call that does not wait"):
        backend.run([drain.repeat(4)])
    _expect_unsettled(drain.flag.numpy, "0", 4)


@AREA.case()
def the_first_repeat_to_run_out_is_named(backend: Backend) -> None:
    """An inner repeat counts even if it settles in a later round of the outer one."""
    settles, inner, last = _Drain(backend, 2), _Drain(backend, 5), _Drain(backend, 9)
    steps = [settles.repeat(2), vy.repeat([inner.repeat(3)], 2), last.repeat(4)]
    _expect_unsettled(partial(backend.run, steps, [inner.left]), "1.0", 3)
    expect_bits("the last repeat's array", last.left.numpy(), [0, 5, 0])


@vy.kernel
def _drained(left: vy.Read[vy.u32]) -> None:
    assert left[vy.index()] == 0


@AREA.case()
def a_step_after_a_repeat_that_settles_keeps_its_number(backend: Backend) -> None:
    """Whatever launches the repeat's own check takes."""
    drain, other = _Drain(backend, 2), backend.array([0, 0, 3], vy.u32)
    call = waiting(backend, drain.repeat(5), _drained.step(drain.left), _drained.step(other))
    expect_failure(call, "_drained", {(2,): asserted("left[vy.index()] == 0")}, "2")
