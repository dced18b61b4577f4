"""`limit` sizes a launch from a word on the device."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import GID, U32, mix, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.mirror import Mirror
from vyre_core import Backend, BufferDecl, Expr, Node, copy, fill, repeat

AREA = Area("limits")

_LIMITS = (700, 0, 1, 3, 63, 64, 65, 999, 1000, 1001, 2**31, 2**32 - 1, 5)


@AREA.case(access=("own_index", "reversed"), size=("lanes", "grid_override"))
def a_limit_lowers_the_lane_count_and_never_raises_it(
    backend: Backend, access: str, size: str
) -> None:
    """`lanes_x` and `num_workgroups_x` follow it."""
    lanes, sizes = (1000, {"lanes": 1000}) if size == "lanes" else (960, {"grid_override": 15})
    index = GID if access == "own_index" else Expr.sub(u32(1099), GID)
    seen = Expr.add(Expr.lanes_x(), Expr.shl(Expr.num_workgroups_x(), u32(16)))
    code = program([Node.store("x", index, mix(Expr.load("x", index), seen))], writes={"x": U32})
    mirror = Mirror(backend)
    x, host = mirror.array("x", 1100)
    word, host_word = mirror.array("limit", 2)
    by_lane = host if access == "own_index" else host[::-1]
    for limit in _LIMITS:

        def model(limit: int = limit) -> None:
            count = min(limit, lanes)
            host_word[1] = limit
            by_lane[:count] = 3 * by_lane[:count] + count + (-(-count // 64) << 16)

        steps = [fill(word[1:], limit), step(code, x, limit=word[1:], **sizes)]
        mirror.check(steps, model, f"with limit {limit}", calls=1)


@AREA.case()
def a_limit_leaves_the_other_axes_alone(backend: Backend) -> None:
    """Five rows of 40, cut to 13."""
    index = Expr.add(Expr.mul(Expr.gid_y(), u32(40)), GID)
    code = program([Node.store("x", index, Expr.lanes_y())], writes={"x": U32}, workgroup=(8, 4))
    mirror, limit = Mirror(backend), backend.array([13], U32)
    x, host = mirror.array("x", 320)
    steps = [step(code, x, lanes=(40, 5), limit=limit)]
    mirror.check(steps, lambda: host.reshape(8, 40)[:5, :13].fill(5))


@AREA.case(["barriers"], limit=(0, 1, 64, 130, 5000))
def a_limit_rounds_up_to_whole_workgroups_with_a_barrier(backend: Backend, limit: int) -> None:
    """Workgroups wholly past the limit do not run."""
    body = [
        Node.store("tile", Expr.local_id_x(), Expr.lanes_x()),
        Node.barrier(),
        put("x", Expr.load("tile", Expr.sub(u32(63), Expr.local_id_x()))),
    ]
    code = program(body, writes={"x": U32}, memory=[BufferDecl.workgroup("tile", 64, U32)])
    mirror, count = Mirror(backend), min(limit, 300)
    x, host = mirror.array("x", 400)
    steps = [step(code, x, lanes=300, limit=backend.array([limit], U32))]
    mirror.check(steps, lambda: host[: -(-count // 64) * 64].fill(count))


@AREA.case(lanes=(1000, 600_000))
def a_step_that_writes_its_own_limit_uses_the_value_it_began_with(
    backend: Backend, lanes: int
) -> None:
    """Workgroups that start late must not see what the first one stored."""
    shrink = Node.if_then(Expr.eq(GID, u32(0)), [put("count", Expr.shr(own("count"), u32(2)))])
    code = program([shrink, put("x", mix(own("x"), u32(1)))], writes={"x": U32, "count": U32})
    mirror = Mirror(backend)
    x, host = mirror.array("x", lanes)
    count, host_count = mirror.array("count", 1)

    def model() -> None:
        host_count[0] = lanes - 3
        for _ in range(12):
            host[: host_count[0]] = 3 * host[: host_count[0]] + 1
            host_count[0] >>= 2

    mirror.check([fill(count, lanes - 3), repeat([step(code, x, count, limit=count)], 12)], model)


@AREA.case()
def a_limit_is_read_afresh_in_each_round(backend: Backend) -> None:
    """Another step moves it, up and down and through 0."""
    schedule = np.arange(40, dtype=np.uint32) * 37 % 111
    choose = program(
        [put("next", Expr.load("schedule", Expr.round_index()))], {"schedule": U32}, {"next": U32}
    )
    work = program([put("x", mix(own("x"), Expr.round_index()))], writes={"x": U32})
    chosen, limit, mirror = backend.zeros(1, U32), backend.zeros(1, U32), Mirror(backend)
    x, host = mirror.array("x", 100)
    body = [
        step(choose, backend.array(schedule), chosen),
        copy(chosen, limit),
        step(work, x, limit=limit),
    ]

    def model() -> None:
        for round_index, count in enumerate(schedule):
            host[:count] = 3 * host[:count] + round_index

    mirror.check([repeat(body, schedule.size)], model)
