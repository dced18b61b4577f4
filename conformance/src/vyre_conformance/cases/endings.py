"""Work that would never end after a failure ends soon. A backend that errs here hangs."""

from __future__ import annotations

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.failures import asserted, expect_failure, outside, waiting
from vyre_core import Backend

AREA = Area("endings")

_LANES = 192


def _one_astray(backend: Backend) -> tuple[vy.Array, vy.Array, vy.Array]:
    """Lanes start at 0 and find the 7 at once, but for lane 70, which starts after it."""
    starts = np.zeros(_LANES, np.int32)
    starts[70] = 2
    return backend.array([1, 7, 1, 1], vy.u32), backend.array(starts), backend.zeros(_LANES, vy.i32)


@vy.kernel
def _search(a: vy.Read[vy.u32], starts: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    j = starts[i]
    while a[j] != 7:
        j = min(j + 1, 100)
    out[i] = j


@vy.kernel
def _counted(a: vy.Read[vy.u32], starts: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    total = vy.u32(0)
    for j in range(vy.i64(starts[i]), vy.i64(starts[i]) << 60):
        total = 3 * total + a[j]
    out[i] = vy.i32(total)


@vy.kernel
def _afterwards(a: vy.Read[vy.u32], starts: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    stride, total = a[2 * starts[i]], vy.u32(0)
    while total < 3:
        total += stride
    out[i] = vy.i32(total)


@vy.kernel(workgroup=64)
def _with_barriers(a: vy.Read[vy.u32], starts: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    found = vy.shared(vy.u32, 1)
    j, is_found, count = starts[i], False, vy.u32(0)
    while count < 64:
        if not is_found:
            is_found = a[j] == 7
            vy.atomic_add(found, 0, 1 if is_found else 0)
            j = min(j + 1, 100)
        vy.barrier()
        count = found[0]
        vy.barrier()
    out[i] = j


@vy.kernel(workgroup=64)
def _in_subgroups(a: vy.Read[vy.u32], starts: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    j = starts[i]
    while vy.subgroup_ballot(a[j] != 7) != 0:
        if a[j] != 7:
            j = min(j + 1, 100)
    out[i] = j


@vy.kernel(workgroup=64)
def _then_together(a: vy.Read[vy.u32], starts: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    tile = vy.shared(vy.i32, 64)
    j = starts[i]
    while a[j] != 7:
        j = min(j + 1, 100)
    tile[vy.local_id_x()] = vy.subgroup_add(j)
    vy.barrier()
    out[i] = vy.subgroup_max(tile[63 - vy.local_id_x()])


_KERNELS = {
    kernel.program.name[1:]: kernel
    for kernel in (_search, _counted, _afterwards, _with_barriers, _in_subgroups, _then_together)
}


@AREA.case(loop=_KERNELS, needs=lambda loop: _KERNELS[loop].program.capabilities)
def a_failed_lanes_loops_end(backend: Backend, loop: str) -> None:
    """It loads 0, and so would wait for ever. It still meets the lanes that wait for it."""
    a, starts, out = _one_astray(backend)
    call = waiting(backend, _KERNELS[loop].step(a, starts, out, over=out))
    expect_failure(call, f"_{loop}", {(70,): outside("a", (4,), (4,))})


@vy.kernel
def _collatz(x: vy.ReadWrite[vy.u32]) -> None:
    i = vy.index()
    n = x[i]
    assert n > 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        x[i] += 1


@AREA.case()
def a_loop_that_an_assert_protects_ends(backend: Backend) -> None:
    """From 0 it would never reach 1."""
    call = waiting(backend, _collatz.step(backend.array([6, 1, 0, 27], vy.u32)))
    expect_failure(call, "_collatz", {(2,): asserted("n > 0")})


@vy.kernel
def _walk(at: vy.ReadWrite[vy.i32], strides: vy.Read[vy.i32]) -> None:
    i = vy.index()
    at[i] += strides[at[i]]


@AREA.case(kind=("counted", "while_set", "nested"))
def an_endless_repeat_ends(backend: Backend, kind: str) -> None:
    """One lane fails in the third round, and the others never would."""
    _, at, _ = _one_astray(backend)
    walk = _walk.step(at, backend.array([0, 0, 1, 1], vy.i32), over=at)
    flag = backend.zeros(1, vy.u32)
    endless, path = {
        "counted": (vy.repeat([walk], 2**32 - 1), "0.0"),
        "while_set": (vy.repeat([walk, vy.fill(flag, 1)], while_set=flag), "0.0"),
        "nested": (vy.repeat([vy.repeat([walk], 100)], 2**32 - 1), "0.0.0"),
    }[kind]
    said = {(70,): outside("strides", (4,), (4,))}
    expect_failure(waiting(backend, endless), "_walk", said, path, 2)
