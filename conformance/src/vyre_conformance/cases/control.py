"""Statements, each against the same thing written in Python for one lane."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre_conformance.build import (
    F32,
    INTEGERS,
    U32,
    launch,
    mix,
    own,
    program,
    put,
    remainder_is,
    u32,
)
from vyre_conformance.case import Area, type_needs
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import hashed
from vyre_core import Backend, DataType, Expr, Node

AREA = Area("control")

_X, _SUM, _J, _K = (Expr.var(name) for name in ("x", "sum", "j", "k"))


def _note(value: Expr) -> Node:
    return Node.assign("sum", mix(_SUM, value))


def _check(backend: Backend, body: list[Node], notes: Callable[[int], list[int]]) -> None:
    """`notes` gives the values that a lane with input x passes to `_note`, in order."""
    x = hashed(U32, 333, "control") % 1000
    start = [Node.let("x", own("input")), Node.let("sum", u32(1))]
    code = program([*start, *body, put("out", _SUM)], {"input": U32}, {"out": U32})
    expected = []
    for value in x.tolist():
        total = 1
        for note in notes(value):
            total = (3 * total + note) % 2**32
        expected.append(total)
    _, out = launch(backend, code, [x, np.zeros_like(x)], lanes=x.size)
    expect_bits("out", out, expected, {"x": x})


@AREA.case()
def each_lane_takes_its_own_branch(backend: Backend) -> None:
    """A branch that changes its own condition does not fall into the other."""
    inner = Node.if_then_else(remainder_is(_X, 3, 0), [_note(u32(5))], [_note(_X)])
    then = [Node.assign("x", Expr.add(_X, u32(1))), inner]
    body = [Node.if_then_else(remainder_is(_X, 2, 0), then, [_note(u32(7))]), _note(_X)]
    _check(backend, body, lambda x: [7, x] if x % 2 else [x + 1 if (x + 1) % 3 else 5, x + 1])


@AREA.case()
def a_branch_on_a_variable_reads_it_once(backend: Backend) -> None:
    """The first branch clears it, and the second must still be skipped."""
    then = [Node.assign("k", Expr.bool(False)), _note(u32(5))]
    body = [Node.let("k", remainder_is(_X, 2, 0)), Node.if_then_else(_K, then, [_note(u32(7))])]
    _check(backend, body, lambda x: [7] if x % 2 else [5])


@AREA.case()
def a_loop_evaluates_its_bounds_once(backend: Backend) -> None:
    """The body moves both. A start at or past the stop runs nothing."""
    turn = [_note(_J), Node.assign("x", Expr.add(_X, u32(1)))]
    body = [Node.loop("j", Expr.rem(_X, u32(5)), Expr.rem(_X, u32(13)), turn)]
    _check(backend, body, lambda x: list(range(x % 5, x % 13)))


@AREA.case()
def break_and_continue_act_on_the_innermost_loop(backend: Backend) -> None:
    """A while inside a counted loop, both with both."""
    inner = [
        Node.assign("k", Expr.add(_K, u32(1))),
        Node.if_then(remainder_is(_K, 3, 0), [Node.continue_()]),
        Node.if_then(remainder_is(Expr.add(_K, _X), 7, 0), [Node.break_()]),
        _note(_K),
    ]
    outer = [
        Node.if_then(remainder_is(Expr.add(_J, _X), 4, 0), [Node.continue_()]),
        Node.let("k", _J),
        Node.while_(Expr.lt(_K, u32(9)), inner),
        Node.if_then(remainder_is(Expr.add(_J, _X), 11, 0), [Node.break_()]),
        _note(_J),
    ]

    def notes(x: int) -> list[int]:
        seen = []
        for j in (j for j in range(10) if (j + x) % 4):
            for k in (k for k in range(j + 1, 10) if k % 3):
                if (k + x) % 7 == 0:
                    break
                seen.append(k)
            if (j + x) % 11 == 0:
                break
            seen.append(j)
        return seen

    _check(backend, [Node.loop("j", u32(0), u32(10), outer)], notes)


@AREA.case()
def a_while_loop_runs_as_long_as_each_lane_needs(backend: Backend) -> None:
    """Collatz, from 0 to well over 100 turns."""
    following = Expr.select(remainder_is(_X, 2, 0), Expr.shr(_X, u32(1)), mix(_X, u32(1)))

    def notes(x: int) -> list[int]:
        return [x, *notes(3 * x + 1 if x % 2 else x // 2)] if x > 1 else []

    _check(
        backend, [Node.while_(Expr.gt(_X, u32(1)), [_note(_X), Node.assign("x", following)])], notes
    )


@AREA.case()
def a_long_loop_runs_to_its_end(backend: Backend) -> None:
    """A while of thousands of turns in a few lanes, while their neighbours have none."""
    turns = Expr.select(Expr.lt(_X, u32(10)), Expr.add(_X, u32(4096)), u32(0))
    turn = [_note(_K), Node.assign("k", Expr.sub(_K, u32(1)))]
    body = [Node.let("k", turns), Node.while_(Expr.ne(_K, u32(0)), turn)]
    _check(backend, body, lambda x: list(range(x + 4096, 0, -1)) if x < 10 else [])


@AREA.case()
def return_leaves_every_loop_and_ends_only_its_own_lane(backend: Backend) -> None:
    """Nothing after it runs."""
    leave = Node.if_then(Expr.eq(Expr.rem(_X, u32(9)), _J), [put("out", _SUM), Node.return_()])
    inner = Node.while_(Expr.bool(True), [leave, Node.break_()])
    body = [Node.loop("j", u32(0), u32(6), [_note(_J), inner]), _note(u32(99))]
    _check(backend, body, lambda x: [*range(x % 9 + 1)] if x % 9 < 6 else [*range(6), 99])


@AREA.case()
def a_shared_expression_is_evaluated_afresh_in_each_statement(backend: Backend) -> None:
    """An assignment or a store between two uses changes it, and a `let` is a copy."""
    shared = Expr.add(_X, own("out"))
    body = [
        Node.let("k", _X),
        _note(shared),
        Node.assign("x", Expr.add(_X, u32(1))),
        _note(shared),
        put("out", u32(50)),
        _note(shared),
        Node.while_(Expr.lt(own("out"), u32(52)), [put("out", Expr.add(own("out"), u32(1)))]),
        _note(shared),
        _note(_K),
    ]
    _check(backend, body, lambda x: [x, x + 1, x + 51, x + 53, x])


@AREA.case()
def a_shared_expression_is_not_expanded_as_a_tree(backend: Backend) -> None:
    """As a tree this has 2^100 leaves."""
    value = _X
    for _ in range(100):
        value = Expr.add(Expr.mul(value, value), u32(1))

    def notes(x: int) -> list[int]:
        for _ in range(100):
            x = (x * x + 1) % 2**32
        return [x]

    _check(backend, [_note(value)], notes)


@AREA.case()
def a_name_may_be_used_again_after_its_block(backend: Backend) -> None:
    """Even with another type."""
    narrow = [Node.let("k", Expr.cast(_X, DataType.U8)), _note(Expr.cast(_K, U32))]
    body = [Node.if_then(Expr.bool(True), narrow), Node.let("k", _X), _note(_K)]
    _check(backend, body, lambda x: [x % 256, x])


@AREA.case()
def a_counter_of_any_type_runs_from_its_least_value_and_up_to_its_greatest(
    backend: Backend,
) -> None:
    """Signed counters also cross 0, and none runs backwards."""
    body = []
    counted: list[int] = []
    for dtype in INTEGERS:
        low, high = dtype.bounds
        middle = (low + high) // 2
        for start, stop in (
            (low, low + 3),
            (high - 3, high),
            (middle - 2, middle + 3),
            (high, low),
        ):
            bounds = (Expr.literal(start, dtype), Expr.literal(stop, dtype))
            body.append(Node.loop("j", *bounds, [_note(Expr.cast(_J, U32))]))
            counted += range(start, stop)
    _check(backend, body, lambda _: counted)


@AREA.case(type_needs(F32), stored=("computed", "constant"))
def a_float_that_a_branch_stores_is_loaded_in_the_next(backend: Backend, stored: str) -> None:
    """Vectorised, these are a masked store and a masked load of one address."""
    is_taken, half = Expr.gt(own("choice"), u32(0)), Expr.f32(0.5)
    value = Expr.sub(Expr.mul(own("x"), half), half) if stored == "computed" else half
    body = [
        Node.if_then(is_taken, [put("x", value)]),
        put("y", Expr.mul(own("y"), half)),
        Node.if_then(is_taken, [put("y", Expr.add(own("y"), Expr.mul(own("x"), half)))]),
    ]
    code = program(body, {"choice": U32}, {"x": F32, "y": F32})
    choice, start = hashed(U32, 1000, "control") % 3, np.arange(1000, dtype=np.float32)
    _, _, y = launch(backend, code, [choice, start, start], lanes=start.size)
    x = start / 2 - 0.5 if stored == "computed" else np.full_like(start, 0.5)
    expect_bits("y", y, np.where(choice > 0, start / 2 + x / 2, start / 2), {"choice": choice})
