"""The user's data is not changed or passed on in ways that nobody asked for."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from vyre_conformance.build import U32, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits, refused
from vyre_core import (
    Array,
    Backend,
    Expr,
    InvalidInput,
    InvalidResource,
    Job,
    Unsupported,
    copy,
    fill,
)

AREA = Area("safety")

_WORDS = 1000


def _saved(job: Job, memory: int) -> NDArray[np.uint32]:
    with TemporaryDirectory() as folder:
        job.save(path := Path(folder, "call.job"))
        with ZipFile(path) as archive:
            return np.frombuffer(archive.read(f"memories/{memory}.bin"), np.uint32)


@AREA.case()
def a_mask_is_never_dropped(backend: Backend) -> None:
    """An array that masks nothing is an ordinary one."""
    x = backend.zeros(3, U32)
    host = np.ma.MaskedArray(np.array([1, 2, 3], np.uint32), [False, True, False])
    with refused(InvalidInput, "an array of masked data"):
        backend.array(host)
    with refused(InvalidInput, "an upload of masked data"):
        x.upload(host)
    with refused(InvalidResource, "a step on masked data"):
        backend.run([fill(x, 9), copy(host, x)])
    expect_bits("x", x.numpy(), [0, 0, 0])
    host.mask = False
    expect_bits("the unmasked data", backend.run([copy(host, x)], read=[x])[0], [1, 2, 3])


@AREA.case()
def read_only_shared_memory_is_never_written(backend: Backend) -> None:
    """A backend that cannot share the host's memory refuses it sooner."""
    host = np.arange(4, dtype=np.uint32)
    host.flags.writeable = False
    with suppress(InvalidResource, Unsupported):
        backend.run([fill(backend.from_dlpack(host), 9)])
    backend.synchronize()
    expect_bits("the read-only array", host, [0, 1, 2, 3])


@AREA.case()
def a_job_holds_nothing_outside_its_slices(backend: Backend) -> None:
    """The rest of the array is saved as zeros."""
    x = backend.array(range(1, 9), U32)
    job = Job.capture(backend, [copy(x[1:3], x[4:6])], read=[x[5:7]])
    expect_bits("the saved array", _saved(job, 0), [0, 2, 3, 0, 5, 6, 7, 0])
    expect_bits("the job's result", job.run(backend)[0], [3, 7])


def _reused(backend: Backend, words: int) -> Array:
    """An `empty` array, made just after others of its size were freed."""
    for secret in [backend.array(np.full(words, 0x5EC2E7, np.uint32)) for _ in range(4)]:
        secret.free()
    backend.synchronize()
    return backend.empty(words, U32)


@AREA.case()
def a_job_holds_zeros_where_nothing_has_written(backend: Backend) -> None:
    """Though the memory has had another owner, and a step has written some of it."""
    unused, half = _reused(backend, _WORDS), _reused(backend, _WORDS)
    backend.run([fill(half[: _WORDS // 2], 7)])
    job = Job.capture(backend, [copy(half, unused)])
    expect_bits("the unused array", _saved(job, 0), [0] * _WORDS)
    expect_bits("the half-written array", _saved(job, 1), [7] * (_WORDS // 2) + [0] * (_WORDS // 2))


@AREA.case()
def an_empty_array_never_shows_its_last_owners_bytes(backend: Backend) -> None:
    """Whether it is read, uploaded to in part, or given to a launch that skips some of it."""
    sevens = program([put("x", u32(7))], writes={"x": U32})
    add_seven = program([put("x", Expr.add(own("x"), u32(7)))], writes={"x": U32})
    three = backend.array([3], U32)
    uses: dict[str, tuple[int, Callable[[Array], object]]] = {
        "nothing": (0, lambda x: None),
        "an upload": (3, lambda x: x[:3].upload([7, 7, 7])),
        "a launch of few lanes": (3, lambda x: backend.run([step(sevens, x, lanes=3)])),
        "a launch with a limit": (3, lambda x: backend.run([step(sevens, x, limit=three)])),
        "a launch that loads": (_WORDS, lambda x: backend.run([step(add_seven, x)])),
        "a launch that never ran": (0, lambda x: backend.prepare([step(sevens, x)])),
    }
    for name, (written, use) in uses.items():
        use(x := _reused(backend, _WORDS))
        expect_bits(f"the array after {name}", x.numpy(), [7] * written + [0] * (_WORDS - written))
