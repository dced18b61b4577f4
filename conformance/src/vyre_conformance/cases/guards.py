"""An access that Python would not evaluate never fails, however the kernel is compiled."""

from __future__ import annotations

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.failures import expect_failure, no_failure, outside, waiting
from vyre_conformance.values import Values, hashed
from vyre_core import Array, Backend, Step

AREA = Area("guards")


def _expect(backend: Backend, steps: list[Step], out: Array, expected: Values) -> None:
    """Prepared steps get a backend's fastest forms."""
    for is_prepared in (False, True):
        backend.run([vy.fill(out, 0)])
        with no_failure("An access that is never evaluated"):
            got = backend.prepare(steps, [out])() if is_prepared else backend.run(steps, [out])
            expect_bits("out", got[0], expected.astype(out.dtype.numpy))


@vy.kernel
def _short_circuits(a: vy.Read[vy.i32], at: vy.Read[vy.i32], out: vy.Write2[vy.i32]) -> None:
    i = vy.gid_x()
    k, n = at[i], len(a)
    out[0, i] = 1 if k >= 0 and k < n and a[k] > 2 else 0
    out[1, i] = 1 if k < 0 or k >= n or a[k] > 2 else 0
    out[2, i] = a[k] if 0 <= k < n else -1
    out[3, i] = 1 if 0 <= k < n > a[k] else 0
    out[4, i] = (5, 6)[k] if -2 <= k < 2 else -1


@AREA.case()
def a_side_that_python_skips_is_not_checked(backend: Backend) -> None:
    """`and`, `or`, a conditional expression and a chain of comparisons."""
    a, at = [3, 1, 9, 4, 2], [*range(-4, 9), 2**31 - 1, -(2**31)]
    expected = [
        [
            k >= 0 and k < 5 and a[k] > 2,
            k < 0 or k >= 5 or a[k] > 2,
            a[k] if 0 <= k < 5 else -1,
            0 <= k < 5 > a[k],
            (5, 6)[k] if -2 <= k < 2 else -1,
        ]
        for k in at
    ]
    out, given = backend.zeros((5, len(at)), vy.i32), [backend.array(x, vy.i32) for x in (a, at)]
    _expect(backend, [_short_circuits.step(*given, out, shape=len(at))], out, np.array(expected).T)


@vy.kernel
def _jumps(a: vy.Read[vy.i32], at: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    k, total = at[i], 0
    for j in range(k - 2, k + 3):
        if j < 0:
            continue
        if j >= len(a):
            break
        total += a[j]
    for _ in range(len(a) - abs(k)):
        total += a[abs(k)]
    j = abs(k)
    while j < len(a) and a[j] != 4:
        j += 1
    out[i] = 100 * total + j
    if not 0 <= k < len(a):
        return
    out[i] += 10_000 * a[k]


@AREA.case()
def an_access_after_a_jump_or_in_an_empty_loop_is_not_checked(backend: Backend) -> None:
    """The loads of the second loop could be moved before it, but their checks cannot."""
    a, at, expected = [3, 1, 9, 4, 2], range(-8, 9), []
    for k in at:
        total = sum(a[max(k - 2, 0) : max(k + 3, 0)]) + sum(a[abs(k) :][:1]) * (5 - abs(k))
        found = 3 if abs(k) <= 3 else max(abs(k), 5)
        expected.append(100 * total + found + (10_000 * a[k] if 0 <= k < 5 else 0))
    out, given = backend.zeros(len(at), vy.i32), [backend.array([*x], vy.i32) for x in (a, at)]
    _expect(backend, [_jumps.step(*given, out, over=out)], out, np.array(expected))


@vy.kernel
def _gather(a: vy.Read[vy.u32], at: vy.Read[vy.i32], out: vy.Write[vy.u32]) -> None:
    i = vy.index()
    out[i] = a[at[i] - 1]


@AREA.case(lanes=(1, 67, 1023))
def lanes_that_pad_a_workgroup_are_not_checked(backend: Backend, lanes: int) -> None:
    """Such a lane would load 0 for its index, and go on to element -1."""
    host, at = hashed(vy.DataType.U32, lanes, "a"), np.arange(lanes, 0, -1, dtype=np.int32)
    out = backend.zeros(lanes, vy.u32)
    _expect(backend, [_gather.step(backend.array(host), backend.array(at), out)], out, host[::-1])


@AREA.case(limit=(0, 1, 66, 256))
def lanes_cut_off_by_a_limit_are_not_checked(backend: Backend, limit: int) -> None:
    """With one lane more, that lane fails."""
    host, places = hashed(vy.DataType.U32, 1023, "a"), np.arange(1023, dtype=np.int32)
    a, at = backend.array(host), backend.array(np.where(places < limit, places + 1, 0))
    out, word = backend.zeros(1023, vy.u32), backend.array([limit], vy.u32)
    limited = _gather.step(a, at, out, limit=word)
    _expect(backend, [limited], out, np.where(places < limit, host, 0))
    backend.run([vy.fill(word, limit + 1)])
    expect_failure(waiting(backend, limited), "_gather", {(limit,): outside("a", (-1,), (1023,))})


@vy.kernel(workgroup=64)
def _reversed_in_groups(a: vy.Read[vy.u32], out: vy.Write[vy.u32]) -> None:
    i, lane = vy.gid_x(), vy.local_id_x()
    tile = vy.shared(vy.u32, 64)
    if i < len(a):
        tile[lane] = a[i]
    vy.barrier()
    if i < len(out):
        out[i] = tile[63 - lane]


@AREA.case(needs=["barriers"])
def a_whole_workgroups_spare_lanes_can_be_guarded(backend: Backend) -> None:
    """With a barrier they run, and a test of the length keeps them inside."""
    host, out = hashed(vy.DataType.U32, 100, "a"), backend.zeros(100, vy.u32)
    expected = np.pad(host, (0, 28)).reshape(2, 64)[:, ::-1].ravel()[:100]
    _expect(backend, [_reversed_in_groups.step(backend.array(host), out)], out, expected)


@vy.kernel
def _interior(a: vy.Read2[vy.u32], out: vy.Write2[vy.u32]) -> None:
    i, j = vy.index()
    if 0 < i < a.shape[0] - 1 and j != 0 and j + 1 != a.shape[1]:
        out[i, j] = a[i - 1, j] + 2 * a[i + 1, j] + 3 * a[i, j - 1] + 4 * a[i, j + 1]
    elif a[i, j] == 1:
        out[i, j] = a[i - 1, j + 1]


@AREA.case(rows=(2, 35, 1029), full=lambda rows: rows > 1000)
def loads_that_a_tile_makes_ahead_are_not_checked(backend: Backend, rows: int) -> None:
    """A thread with several lanes may load for all of them at once, whichever arm each takes."""
    shape = rows, 2 * rows + 2
    a = (hashed(vy.DataType.U32, shape[0] * shape[1], "a") | 2).reshape(shape)
    expected = np.zeros_like(a)
    expected[1:-1, 1:-1] = a[:-2, 1:-1] + 2 * a[2:, 1:-1] + 3 * a[1:-1, :-2] + 4 * a[1:-1, 2:]
    out = backend.zeros(shape, vy.u32)
    _expect(backend, [_interior.step(backend.array(a), out)], out, expected)


@vy.kernel
def _by_round(a: vy.Read[vy.u32], out: vy.ReadWrite[vy.u32], again: vy.Write[vy.u32]) -> None:
    out[vy.index()] += a[vy.round_index()]
    if vy.round_index() + 1 < len(a):
        again[0] = 1


@AREA.case(rounds=(1, 3, 33))
def a_round_that_never_runs_is_not_checked(backend: Backend, rounds: int) -> None:
    """A backend that queues rounds in batches must not let the spare ones fail."""
    a, out = backend.array(np.full(rounds, 3, np.uint32)), backend.zeros(70, vy.u32)
    again = backend.zeros(1, vy.u32)
    each, never = (_by_round.step(part, out, again, over=out) for part in (a, a[:0]))
    steps = [vy.repeat([never], 0), vy.repeat([each], 1000, again), vy.repeat([each], rounds)]
    _expect(backend, steps, out, np.full(70, 6 * rounds))
