"""Repeats, `while_set`, `rounds` and `round_index`, against plain loops."""

from __future__ import annotations

from functools import cache, reduce

from vyre_conformance.build import GID, U32, mix, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.mirror import Mirror
from vyre_conformance.values import Values
from vyre_core import Array, Backend, Expr, Node, Program, Step, copy, fill, repeat

AREA = Area("repeats")

# Either side of the batches in which a backend is likely to replay rounds.
_COUNTS = (1, 2, 3, 31, 32, 33, 63, 64, 65, 129, 1001)
_LANES = 133


@cache
def advance_program() -> Program:
    """x = 3x + round_index + salt, in which any missing or misplaced round shows."""
    value = mix(own("x"), Expr.add(Expr.round_index(), Expr.scalar("salt")))
    return program([put("x", value)], writes={"x": U32}, scalars={"salt": U32}, name="advance")


def advance(x: Values, salt: int, rounds: int = 1) -> None:
    """What `advance_program` does when it is repeated by itself."""
    for round_index in range(rounds):
        x[:] = 3 * x + (round_index + salt) % 2**32


def advance_step(x: Array, salt: int | Array) -> Step:
    """A launch of `advance_program`."""
    return step(advance_program(), x, scalars=[salt])


def count_down(left: Array, flag: Array) -> Step:
    """Takes one from `left`, and sets the flag while any is left."""
    body = [
        put("left", Expr.sub(own("left"), u32(1))),
        # Any value but 0 counts as set, even with a clear low byte and the sign bit.
        Node.if_then(Expr.ne(own("left"), u32(0)), [Node.store("flag", GID, u32(1 << 31))]),
    ]
    return step(program(body, writes={"left": U32, "flag": U32}), left, flag, lanes=1)


@AREA.case(times=(0, *_COUNTS))
def round_index_counts_from_zero_and_is_zero_outside(backend: Backend, times: int) -> None:
    """`rounds` gets the count, even if that is 0."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    words, host_words = mirror.array("rounds", 3)
    loop = repeat([advance_step(x, 2)], times, rounds=words[1:2])

    def model() -> None:
        advance(host, 1)
        advance(host, 2, times)
        advance(host, 3)
        host_words[1] = times

    mirror.check([advance_step(x, 1), loop, advance_step(x, 3)], model)


@AREA.case(outer=(1, 3, 33), inner=(0, 1, 2, 33, 65), full=lambda outer, inner: outer * inner > 200)
def round_index_belongs_to_the_innermost_repeat(backend: Backend, outer: int, inner: int) -> None:
    """The outer round comes back after the inner loop."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    body = [advance_step(x, 1), repeat([advance_step(x, 2)], inner), advance_step(x, 3)]

    def model() -> None:
        for round_index in range(outer):
            advance(host, 1 + round_index)
            advance(host, 2, inner)
            advance(host, 3 + round_index)

    mirror.check([repeat(body, outer)], model)


@AREA.case()
def a_repeat_of_only_a_repeat_is_not_one_long_loop(backend: Backend) -> None:
    """`round_index` starts again in each outer round."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)

    def model() -> None:
        for _ in range(3):
            advance(host, 1, 5)

    mirror.check([repeat([repeat([advance_step(x, 1)], 5)], 3)], model)


@AREA.case(middle=("counted", "while_set"), inner=(1, 2, 33))
def outer_rounds_are_seen_from_inside(backend: Backend, middle: str, inner: int) -> None:
    """The round of a repeat that is not there is 0."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    words, host_words = mirror.array("left, flag", 2)
    value = reduce(mix, map(Expr.round_index, range(4)), own("x"))
    look = step(program([put("x", value)], writes={"x": U32}), x)
    left, flag, body = words[0:1], words[1:2], [repeat([look], inner), look]
    loop = (
        repeat(body, 3)
        if middle == "counted"
        else repeat([body, count_down(left, flag)], while_set=flag)
    )

    def model() -> None:
        for i in range(4):
            for j in range(3):
                for rounds in (*((k, j, i, 0) for k in range(inner)), (j, i, 0, 0)):
                    host[:] = reduce(lambda state, seen: 3 * state + seen, rounds, host)
        host_words[:] = 3 if middle == "counted" else 0

    mirror.check([repeat([fill(words, 3), loop], 4)], model)


@AREA.case()
def repeats_nest_deeply(backend: Backend) -> None:
    """Six levels, each with a step after its inner loop."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    steps: list[Step] = []
    for level in range(6):
        steps = [repeat([*steps, advance_step(x, level)], 2)]

    def model(level: int = 5) -> None:
        for round_index in range(2 if level >= 0 else 0):
            model(level - 1)
            advance(host, level + round_index)

    mirror.check(steps, model)


@AREA.case(needed=_COUNTS, spare=(-1, 0, 1, 4_000_000_000), full=lambda needed, spare: needed > 65)
def while_set_stops_at_a_clear_flag_or_when_times_runs_out(
    backend: Backend, needed: int, spare: int
) -> None:
    """`times` is `needed + spare`. No step of a later round may leave a trace."""
    times = max(needed + spare, 1)
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    words, host_words = mirror.array("left, flag, rounds", 3)
    left, flag, rounds = words[0:1], words[1:2], words[2:3]
    body = [count_down(left, flag), advance_step(x, 1)]

    def model() -> None:
        ran = min(needed, times)
        advance(host, 1, ran)
        advance(host, 9)
        host_words[:] = needed - ran, (ran < needed) << 31, ran

    steps = [
        fill(left, needed),
        repeat(body, times, flag, rounds, may_run_out=True),
        advance_step(x, 9),
    ]
    mirror.check(steps, model, calls=3 if needed < 1000 or spare > 1 else 1)


@AREA.case()
def the_same_loop_stops_where_each_call_says(backend: Backend) -> None:
    """Nothing of an earlier call's progress is kept. Fills and copies stop with the loop."""
    mirror = Mirror(backend)
    (x, host_x), (y, host_y) = mirror.array("x", _LANES), mirror.array("y", _LANES)
    words, host_words = mirror.array("left, flag, rounds", 3)
    left, flag, rounds = words[0:1], words[1:2], words[2:3]
    body = [copy(x, y), fill(x[:1], 5), advance_step(x, 1), count_down(left, flag)]
    for needed in (40, 3, 70, 1, 32, 2):

        def model(needed: int = needed) -> None:
            for round_index in range(needed):
                host_y[:] = host_x
                host_x[0] = 5
                advance(host_x, 1 + round_index)
            host_words[:] = 0, 0, needed

        steps = [fill(left, needed), repeat(body, 100, flag, rounds)]
        mirror.check(steps, model, f"needing {needed} rounds", calls=1)


@AREA.case(outer=("counted", "while_set"), inner=("counted", "while_set"), needed=(1, 3, 33))
def loops_of_both_kinds_nest(backend: Backend, outer: str, inner: str, needed: int) -> None:
    """The inner loop starts afresh in each outer round, and not at all after the last."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)
    words, host_words = mirror.array("left, flag, rounds of the outer and the inner loop", 6)

    def loop(kind: str, first: int, count: int, body: list[Step]) -> list[Step]:
        left, flag, rounds = (words[at : at + 1] for at in range(first, first + 3))
        if kind == "counted":
            return [fill(words[first : first + 2], 0), repeat(body, count, rounds=rounds)]
        return [fill(left, count), repeat([count_down(left, flag), *body], 50, flag, rounds)]

    def model() -> None:
        for round_index in range(4):
            advance(host, 1, needed)
            advance(host, 2 + round_index)
        host_words[:] = 0, 0, 4, 0, 0, needed

    body = [*loop(inner, 3, needed, [advance_step(x, 1)]), advance_step(x, 2)]
    mirror.check(loop(outer, 0, 4, body), model)


@AREA.case()
def an_empty_body_still_clears_the_flag_and_counts_rounds(backend: Backend) -> None:
    """With `while_set` the first round always runs."""
    mirror = Mirror(backend)
    words, host = mirror.array("flag, rounds, rounds", 3)

    def model() -> None:
        host[:] = 0, 1, 37

    mirror.check([repeat([], 9, words[0:1], words[1:2]), repeat([], 37, rounds=words[2:3])], model)
