"""Every error that Vyre raises. Each says what went wrong and what to do about it."""

from __future__ import annotations

import errno
import inspect
import reprlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import pairwise
from traceback import walk_tb
from typing import NoReturn


class BackendError(Exception):
    """The base of Vyre's errors. `message` is the cause and `fix` the remedy."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message}\nFix: {self.fix}"


class InvalidProgram(BackendError):
    """A program breaks a rule of the language, or is given the wrong number of resources."""


class InvalidLaunch(BackendError):
    """A step's size, scalars or repeat count cannot be run."""


class InvalidResource(BackendError):
    """A handle, array, range or piece of host memory cannot be used where it was given."""


class InvalidInput(BackendError):
    """Data or a file is damaged, or has the wrong form."""


class Unsupported(BackendError):
    """The request is valid, but this backend lacks what it needs."""


class OutOfMemory(BackendError):
    """An allocation does not fit."""


class CompileFailed(BackendError):
    """The backend's compiler refused a program."""


class DispatchFailed(BackendError):
    """Work failed while it ran. The buffers that it was writing are unspecified."""


class DeviceLost(BackendError):
    """The device is gone, and the backend's data with it."""


class BackendUnavailable(BackendError):
    """A backend cannot be opened, or has been closed."""


class CheckFailed(BackendError):
    """A kernel's `assert` failed, or the reference saw something whose result is undefined."""


class OutOfBounds(CheckFailed, IndexError):
    """A kernel used an index outside an array or a tuple."""


class NotSettled(CheckFailed):
    """A repeat used up its `times` with its `while_set` flag still set."""


# While it is set, an array's `repr` leaves out its values, however deep in a value the array lies.
IS_BRIEF = ContextVar("is_brief", default=False)


class _Brief(reprlib.Repr):
    def repr_Array(self, x: object, level: int) -> str:
        return repr(x) if hasattr(x, "_brief") else self.repr_instance(x, level)

    repr_StridedArray = repr_Array

    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print an integer of thousands of digits.
        return repr(x) if x.bit_length() <= 128 else f"an integer of {x.bit_length()} bits"


def shown(value: object) -> str:
    """A caller's value for a message, kept short however large the value is."""
    token = IS_BRIEF.set(True)
    try:
        return _Brief().repr(value)
    finally:
        IS_BRIEF.reset(token)


@contextmanager
def driver_failures(kind: type[BackendError], doing: str) -> Iterator[None]:
    """Turn whatever a plugin raises into a `BackendError`, so that callers catch one family."""
    try:
        yield
    except Exception as error:
        raise_from_driver(error, kind, doing)


def raise_from_driver(error: Exception, kind: type[BackendError], doing: str) -> NoReturn:
    """What `driver_failures` does with an exception. Hot paths call it from their own `try`."""
    if isinstance(error, BackendError):
        raise error
    pass_on_interruption(error)
    raise as_backend_error(error, kind, doing) from error


def as_backend_error(error: Exception, kind: type[BackendError], doing: str) -> BackendError:
    """The `BackendError` that stands for a plugin's own exception."""
    if isinstance(error, MemoryError):
        return OutOfMemory(
            f"Memory ran out while {doing}.",
            "free arrays that are no longer needed, or work on smaller pieces.",
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return kind(
            f"The disk is full, which stopped {doing}: {error}",
            "free some space, or set TMPDIR and XDG_CACHE_HOME to folders on another disk.",
        )
    return kind(
        f"The backend failed while {doing}: {type(error).__name__}: {error}",
        "try the same call on the reference backend, and report this to the backend's authors.",
    )


def pass_on_interruption(error: BaseException) -> None:
    """Raise the exception again if a signal handler raised it, as one for a timeout does.

    It is then the caller's own, and no failure of the code that it struck. A handler is known
    by its argument, which is the frame that it interrupted.
    """
    for (outer, _), (frame, _) in pairwise(walk_tb(error.__traceback__)):
        if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            continue  # No function: the locals of `eval` can be any mapping.
        for value in frame.f_locals.values():
            if any(each is outer for each in (value if type(value) is tuple else [value])):
                raise error


class ignoring_os_errors(AbstractContextManager[None]):
    """`suppress(OSError)`, but for a signal handler's `TimeoutError`, which is one too.

    As a generator it would leave the callers' frames, and so their arrays, in a cycle.
    """

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, OSError):
            pass_on_interruption(error)
        return isinstance(error, OSError)
