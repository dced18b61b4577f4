"""`Job`: a call with all that it needs, apart from any backend."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vyre_core.errors import InvalidInput, shown
from vyre_core.formats import archive
from vyre_core.formats.contents import Contents
from vyre_core.formats.manifest import View
from vyre_core.ir.arguments import listed
from vyre_core.ir.program import Program
from vyre_core.ir.types import Number
from vyre_core.runtime.backend import Backend
from vyre_core.runtime.jobs.capture import capture
from vyre_core.runtime.jobs.replay import replay
from vyre_core.runtime.memory.host import from_storage, host_array, storage_bytes
from vyre_core.runtime.steps import Readable, Steps


class Job:
    """A call's programs, data, steps and reads. Make one with `Job.capture` or `Job.load`.

    For example:

        vy.Job.capture(backend, steps, read=[total]).save("total.job")
        (total,) = vy.Job.load("total.job").run(another_backend)
    """

    def __init__(self, contents: Contents) -> None:
        if not isinstance(contents, Contents):
            raise InvalidInput(
                "A job is not made directly.", "use vy.Job.capture(...) or vy.Job.load(path)."
            )
        self._contents = contents

    @staticmethod
    def capture(
        backend: Backend,
        steps: Iterable[Steps],
        read: Iterable[Readable] = (),
        *,
        params: Mapping[str, Number] | None = None,
        read_all: bool = False,
    ) -> Job:
        """Record what `backend.run(steps, read)` would do now. Nothing is run or changed.

        The job holds only the bytes that the steps and the reads are given. With `read_all` it
        holds the whole of every allocation and borrowed buffer that the call touches, and its
        results end with those. `params` gives the value of each `vy.param`.
        """
        steps, read = listed(steps, "steps"), listed(read, "reads")
        return Job(capture(_backend(backend), steps, read, params or {}, read_all))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Job:
        """Read a file that this or any earlier release saved, or raise `InvalidInput`."""
        return Job(archive.load(Path(_path(path))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the job as one file, whole or not at all. It names source files but no folders."""
        archive.save(self._contents, _path(path))

    def run(self, backend: Backend) -> list[NDArray[Any]]:
        """Make the call from the recorded data, which it never changes.

        The results are the reads, as `backend.run` gives them, and then each borrowed buffer that
        a step writes, in order of first use.
        """
        return replay(self._contents, _backend(backend))

    def expecting(self, results: Iterable[ArrayLike]) -> Job:
        """The same job, carrying what `run` should return. `vyre run` checks it."""
        given, reads = listed(results, "results", InvalidInput), self._contents.manifest.reads
        if len(given) != len(reads):
            raise InvalidInput(
                f"The job has {len(reads)} results, but {len(given)} are expected.",
                "give one array for each that job.run returns.",
            )
        manifest = self._contents.manifest.model_copy(update={"has_expected": True})
        expected = tuple(map(_stored, given, reads))
        return Job(replace(self._contents, manifest=manifest, expected=expected))

    def with_note(self, note: str) -> Job:
        """The same job, with words for whoever runs it."""
        if not isinstance(note, str):
            raise InvalidInput(f"The note {shown(note)} is not a string.", "give it as text.")
        manifest = self._contents.manifest.model_copy(update={"note": note})
        return Job(replace(self._contents, manifest=manifest))

    @property
    def expected(self) -> list[NDArray[Any]] | None:
        """What `run` should return, if the job says."""
        manifest = self._contents.manifest
        if not manifest.has_expected:
            return None
        return [
            from_storage(np.frombuffer(data, read.type.storage), read.type).reshape(read.shape)
            for data, read in zip(self._contents.expected, manifest.reads, strict=True)
        ]

    @property
    def note(self) -> str:
        """What `with_note` was given, or an empty string."""
        return self._contents.manifest.note

    @property
    def programs(self) -> tuple[Program, ...]:
        """Each program that the steps launch, once."""
        return self._contents.programs

    @property
    def subgroup_size(self) -> int:
        """That of the backend which the job was captured on."""
        return self._contents.manifest.subgroup_size

    def __repr__(self) -> str:
        manifest = self._contents.manifest
        return (
            f"<Job: steps {len(manifest.steps):,}, programs {manifest.programs:,}, "
            f"bytes {sum(manifest.memories):,}, results {len(manifest.reads):,}>"
        )


def _stored(result: ArrayLike, read: View) -> bytes:
    values, dtype = host_array(result, read.type)
    if list(values.shape) != read.shape:
        raise InvalidInput(
            f"An expected result has shape {values.shape}, but the job's has {tuple(read.shape)}.",
            "give arrays with the types and shapes that job.run returns.",
        )
    return bytes(storage_bytes(values, dtype))


def _backend(backend: object) -> Backend:
    if not isinstance(backend, Backend):
        raise InvalidInput(f"{shown(backend)} is not a backend.", "pass vy.open_backend(name).")
    return backend


def _path(path: object) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"{shown(path)} is not a path.", "give a str or a pathlib.Path.")
    return path
