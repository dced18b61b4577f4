"""One-element arrays that stand for scalars."""

from __future__ import annotations

from vyre_conformance.build import GID, U32, mix, own, program, put, step
from vyre_conformance.case import Area
from vyre_conformance.cases.repeats import advance, advance_step
from vyre_conformance.mirror import Mirror
from vyre_core import Backend, DataType, Expr, fill, repeat

AREA = Area("device_scalars")

# Many workgroups, so that late ones start after early ones have ended.
_LANES = 1031


@AREA.case(dtype=DataType)
def every_type_arrives_with_its_bits(backend: Backend, dtype: DataType) -> None:
    """Both a launch and a fill take an element from the middle of an array."""
    mirror = Mirror(backend)
    (x, host_x), (y, host_y) = (mirror.array(name, 70, dtype) for name in "xy")
    values, host = mirror.array("values", 5, dtype)
    code = program([put("x", Expr.scalar("a"))], writes={"x": dtype}, scalars={"a": dtype})

    def model() -> None:
        host_x[:], host_y[:] = host[1:2], host[3:4]

    mirror.check([step(code, x, scalars=[values[1:2]]), fill(y, values[3:4])], model)


@AREA.case(place=(0, _LANES // 2, _LANES - 1), times=(1, 3))
def a_scalar_is_read_when_its_step_starts(backend: Backend, place: int, times: int) -> None:
    """The launch overwrites the element, and no lane sees that before the next round."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", _LANES)

    def model() -> None:
        for round_index in range(times):
            advance(host, int(host[place]) + round_index)

    mirror.check([repeat([advance_step(x, x[place : place + 1])], times)], model)


@AREA.case(lanes=(1, _LANES), times=(1, 4))
def a_scalar_shows_what_the_step_before_it_stored(backend: Backend, lanes: int, times: int) -> None:
    """The two steps have the same lanes, which tempts an optimiser to fuse them."""
    mirror = Mirror(backend)
    (x, host_x), (y, host_y) = mirror.array("x", lanes), mirror.array("y", lanes)
    first = step(program([put("x", mix(own("x"), GID))], writes={"x": U32}), x)

    def model() -> None:
        for round_index in range(times):
            host_x[:] = [(3 * int(value) + i) % 2**32 for i, value in enumerate(host_x)]
            advance(host_y, int(host_x[-1]) + round_index)

    mirror.check([repeat([first, advance_step(y, x[lanes - 1 :])], times)], model)
