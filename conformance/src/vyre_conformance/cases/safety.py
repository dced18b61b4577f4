"""The user's data is not changed or passed on in ways that nobody asked for."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from vyre_conformance.build import U32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits, refused
from vyre_core import Backend, InvalidInput, InvalidResource, Job, Unsupported, copy, fill

AREA = Area("safety")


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
    with TemporaryDirectory() as folder:
        job.save(path := Path(folder, "slices.job"))
        with ZipFile(path) as archive:
            saved = np.frombuffer(archive.read("memories/0.bin"), np.uint32)
    expect_bits("the saved array", saved, [0, 2, 3, 0, 5, 6, 7, 0])
    expect_bits("the job's result", job.run(backend)[0], [3, 7])
