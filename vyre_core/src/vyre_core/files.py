"""Output files, which are written whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vyre_core.errors import InvalidInput, ignoring_os_errors, pass_on_interruption


@contextmanager
def whole_file(path: str | os.PathLike[str], dry_run: bool = False) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well.

    A file that is replaced keeps its permissions.
    With `dry_run` nothing is replaced, so an empty block refuses a bad path ahead of long work.
    """
    try:
        _check_target(path)
        target = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft") as scratch:
            draft = Path(scratch, target.name)  # Some writers choose a format by it, or store it.
            yield draft
            if not dry_run:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
    except (OSError, ValueError) as error:
        pass_on_interruption(error)
        raise InvalidInput(
            f"{str(path)!r} cannot be written: {getattr(error, 'strerror', None) or error}.",
            "name a file in a folder that exists, has room, and that you may write to.",
        ) from None


def _check_target(path: str | os.PathLike[str]) -> None:
    if os.fspath(path).endswith(("/", os.sep)):
        raise OSError("it names a folder")
    target = Path(path)
    if not target.exists():
        return
    if not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError("it is not a regular, writable file")
    if _is_printed_to(target):
        raise OSError("this process prints to it, and what it prints would be lost")


def _is_printed_to(target: Path) -> bool:
    for descriptor in (1, 2):
        with ignoring_os_errors():
            if os.path.samestat(os.fstat(descriptor), target.stat()):
                return True
    return False
