"""What crosses a link."""

from __future__ import annotations

import pickle
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from vyre_core import BackendError, DispatchFailed, InvalidInput
from vyre_core.plugin import pass_on_interruption

# The name of the worker's handler. Both ends must have the same messages, so it has a version.
HANDLER = "vyre-3"


def pickled(value: object, what: str) -> bytes:
    """Something of the user's. It is pickled apart, so that a bad one cannot break the link."""
    try:
        data: bytes = cloudpickle.dumps(value)
    except BackendError:
        raise
    except Exception as error:
        pass_on_interruption(error)
        raise InvalidInput(
            f"{what} cannot be sent to another process: {error}.",
            "let it refer only to what can be pickled, and keep the rest in the setup's result.",
        ) from error
    return data


class Call(NamedTuple):
    """A call of a method of the worker's `Session`. A note has no serial, and gets no reply."""

    method: str
    args: tuple[Any, ...]
    serial: int | None = None


@dataclass(frozen=True)
class Batch:
    """A client's message: calls to make in order, and the serials of calls to give up."""

    calls: list[Call]
    cancelled: list[int]


@dataclass(frozen=True)
class Failure:
    """An exception on its way, and its traceback as text."""

    pickled: bytes
    trace: str

    @staticmethod
    def of(error: BaseException) -> Failure:
        """Pack an exception of any kind."""
        trace = "".join(traceback.format_exception(error))
        for form in (error, _Bare(error)):
            with suppress(Exception):
                data = pickled(form, "An exception")
                pickle.loads(data)
                return Failure(data, trace)
        return Failure(b"", trace)

    def error(self, address: str) -> BaseException:
        """The exception again. One that is not Vyre's has the worker's traceback as a note."""
        try:
            error: BaseException = pickle.loads(self.pickled)
            if not isinstance(error, BackendError):
                error.add_note(f"On the worker {address}:\n{self.trace}")
        except Exception:
            return DispatchFailed(
                f"The worker {address} raised an exception that cannot be pickled:\n{self.trace}",
                "mend its cause, which the traceback shows.",
            )
        return error


@dataclass(frozen=True)
class _Bare:
    """Pickles as the exception, but leaves out its cause and does not call its `__init__`.

    Dask makes exceptions pickle with their causes, and many an `__init__` does not take `args`.
    """

    error: BaseException

    def __reduce__(self) -> tuple[object, ...]:
        return _without_init, (type(self.error), self.error.args), vars(self.error)


def _without_init(kind: type[BaseException], args: tuple[object, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error


@dataclass(frozen=True)
class Reply:
    """A worker's message: what came of the call with that serial."""

    serial: int
    value: Any = None
    failure: Failure | None = None


class Work(NamedTuple):
    """What one call has added to the counters of the worker's backend."""

    compiles: int
    launches: int
    waits: int


class Task(NamedTuple):
    """A map's pickled function and setup. `setup` is left out if the worker has run it."""

    function: bytes
    setup_digest: bytes | None
    setup: bytes | None
