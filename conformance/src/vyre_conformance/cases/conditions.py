"""`when`, and repeats whose count is a parameter or lies on the device."""

from __future__ import annotations

from functools import partial

from vyre_conformance.build import U32, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.cases.repeats import advance, advance_step, count_down
from vyre_conformance.mirror import Mirror
from vyre_core import Array, Backend, Expr, Step, fill, param, repeat, when

AREA = Area("conditions")

_LANES = 133


def _round_modulo(word: Array, divisor: int) -> Step:
    value = Expr.rem(Expr.round_index(), u32(divisor))
    return step(program([put("word", value)], writes={"word": U32}), word)


@AREA.case(value=(0, 1, 2, 256, 1 << 31))
def when_runs_its_steps_once_unless_the_flag_is_zero(backend: Backend, value: int) -> None:
    """It runs all of them even if the first clears the flag."""
    mirror = Mirror(backend)
    (x, host), (flag, host_flag) = mirror.array("x", _LANES), mirror.array("flag", 1)

    def model() -> None:
        for salt in (1, 2, 3) if value else (3,):
            advance(host, salt)
        host_flag[:] = 0

    kept, cleared = [advance_step(x, 1)], [fill(flag, 0), advance_step(x, 2)]
    steps = [fill(flag, value), when(flag, kept), when(flag, cleared), advance_step(x, 3)]
    mirror.check(steps, model)


@AREA.case(times=(1, 7, 70), inner=(0, 2))
def when_is_tested_in_each_round_and_sees_that_round(
    backend: Backend, times: int, inner: int
) -> None:
    """A repeat inside it has rounds of its own."""
    mirror = Mirror(backend)
    (x, host), (flag, host_flag) = mirror.array("x", _LANES), mirror.array("flag", 1)
    chosen = [repeat([advance_step(x, 1)], inner), when(flag, [advance_step(x, 2)])]

    def model() -> None:
        for round_index in range(times):
            host_flag[:] = round_index % 3
            if round_index % 3:
                advance(host, 1, inner)
                advance(host, 2 + round_index)

    mirror.check([repeat([_round_modulo(flag, 3), when(flag, chosen)], times)], model)


@AREA.case(given=("param", "array"), needed=(None, 1, 40))
def a_count_may_change_from_call_to_call(backend: Backend, given: str, needed: int | None) -> None:
    """With `needed`, a flag ends the loop after so many rounds."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    words, host_words = mirror.array("left, flag, rounds, count", 4)
    left, flag, rounds, count = (words[at : at + 1] for at in range(4))
    body = [advance_step(x, 1), *([count_down(left, flag)] if needed else [])]
    loop = repeat(
        body,
        count if given == "array" else param("n"),
        flag if needed else None,
        rounds,
        may_run_out=True,
    )
    prepared = backend.prepare([fill(left, needed or 0), fill(count, param("n")), loop])

    def model(times: int) -> None:
        ran = min(times, needed or times)
        advance(host, 1, ran)
        host_words[[0, 2, 3]] = needed - ran if needed else 0, ran, times
        if needed and ran:
            host_words[1] = (ran < needed) << 31

    for times in (3, 0, 65, 1, 2, *([4_000_000_000] if needed else [])):
        if times or given == "array" or not needed:
            mirror.check_call(partial(prepared, n=times), partial(model, times), f"of {times}")


@AREA.case(is_overwritten=(False, True))
def a_count_is_read_each_time_that_its_repeat_starts(
    backend: Backend, is_overwritten: bool
) -> None:
    """What the repeat's own steps store there makes no difference."""
    mirror = Mirror(backend)
    (x, host), (count, host_count) = mirror.array("x", _LANES), mirror.array("count", 1)
    inner = repeat([advance_step(x, 1), [fill(count, 9)] if is_overwritten else []], count)

    def model() -> None:
        for round_index in range(7):
            advance(host, 1, round_index % 4)
        host_count[:] = 9 if is_overwritten else 2

    mirror.check([repeat([_round_modulo(count, 4), inner], 7)], model)
