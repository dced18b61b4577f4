"""`swap`, by itself and in every kind of repeat."""

from __future__ import annotations

from functools import cache
from itertools import pairwise

import numpy as np

from vyre_conformance.build import GID, INTEGERS, U32, mix, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.cases.repeats import count_down
from vyre_conformance.mirror import Mirror
from vyre_conformance.values import Values
from vyre_core import Backend, DataType, Expr, Program, fill, repeat, swap, when

AREA = Area("swaps")

_LANES = 133


@cache
def _sweep_program() -> Program:
    """Reads a neighbour, so that a round must end before the next starts."""
    value = mix(mix(own("new"), Expr.load("old", Expr.add(GID, u32(1)))), Expr.round_index())
    return program([put("new", value)], {"old": U32}, {"new": U32}, name="sweep")


def _sweep(old: Values, new: Values, round_index: int) -> None:
    new[:] = 3 * (3 * new + np.append(old[1:], np.uint32(0))) + round_index


def _exchange(a: Values, b: Values) -> None:
    a[:], b[:] = b.copy(), a.copy()


@AREA.case(dtype=INTEGERS)
def a_swap_exchanges_bits(backend: Backend, dtype: DataType) -> None:
    """Its arrays may be two slices of one, at any offset."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", 1100, dtype)
    mirror.check([swap(x[1:518], x[518:1035])], lambda: _exchange(host[1:518], host[518:1035]))


@AREA.case(
    kind=("counted", "on_device", "while_set", "runs_out"),
    arrays=(2, 3),
    times=(1, 2, 3, 4, 65),
    full=lambda kind, arrays, times: times not in (arrays, arrays + 1),
)
def data_ends_where_the_last_round_put_it(
    backend: Backend, kind: str, arrays: int, times: int
) -> None:
    """The arrays take turns, whether or not the rounds are a multiple of their number."""
    mirror = Mirror(backend)
    fields, hosts = zip(*(mirror.array(f"x{k}", _LANES) for k in range(arrays)), strict=True)
    words, host_words = mirror.array("left, flag, rounds", 3)
    left, flag, rounds = words[0:1], words[1:2], words[2:3]
    body = [
        step(_sweep_program(), fields[0], fields[-1]),
        *(swap(*pair) for pair in pairwise(fields)),
        count_down(left, flag),
    ]
    spare = int(kind == "runs_out")
    loop = repeat(
        body,
        {"on_device": left, "while_set": None}.get(kind, times),
        flag if kind in ("while_set", "runs_out") else None,
        rounds,
        may_run_out=True,
    )

    def model() -> None:
        for round_index in range(times):
            _sweep(hosts[0], hosts[-1], round_index)
            for pair in pairwise(hosts):
                _exchange(*pair)
        is_set = spare or (times > 1 and kind in ("counted", "on_device"))
        host_words[:] = spare, is_set << 31, times

    mirror.check([fill(flag, 0), fill(left, times + spare), loop], model)


@AREA.case(outer=(2, 3), inner=(2, 3), value=(0, 1))
def swaps_nest_in_repeats_and_whens(backend: Backend, outer: int, inner: int, value: int) -> None:
    """A step on a slice of a swapped array follows the data too."""
    mirror = Mirror(backend)
    (a, host_a), (b, host_b), (c, host_c) = (mirror.array(name, _LANES) for name in "abc")
    flag, host_flag = mirror.array("flag", 1)
    sweeps = repeat([step(_sweep_program(), a, b), swap(a, b)], inner)

    def model() -> None:
        host_flag[:] = value
        for _ in range(outer):
            for round_index in range(inner):
                _sweep(host_a, host_b, round_index)
                _exchange(host_a, host_b)
            host_a[5:9] = 7
            if value:
                _exchange(host_b, host_c)

    body = [sweeps, fill(a[5:9], 7), when(flag, [swap(b, c)])]
    mirror.check([fill(flag, value), repeat(body, outer)], model)
