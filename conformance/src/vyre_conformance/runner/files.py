"""Report files, which are written whole or not at all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vyre_core import InvalidInput


def check_reports(reports: list[Path], xfail: Path | None) -> None:
    """Refuse now what would otherwise be refused only once the run is over."""
    taken = [xfail.resolve()] if xfail else []
    for path in reports:
        with _writing(path):
            if path.resolve() in taken:
                raise InvalidInput(
                    f"{str(path)!r} is named twice.",
                    "give --json, --html and --xfail a file each.",
                )
            if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
                raise OSError("it is not a regular, writable file")
            taken.append(path.resolve())
            tempfile.TemporaryFile(dir=path.resolve().parent).close()


def check_folder(folder: Path) -> None:
    """Make the folder, or refuse it."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write_whole(path: Path, text: str) -> None:
    """Write beside the file, and rename."""
    target = path.resolve()
    with _writing(path), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.write_text(text, "utf-8")
        draft.replace(target)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(
            f"{str(path)!r} cannot be written: {error.strerror or error}.",
            "name a path in a folder that exists, has room, and that you may write to.",
        ) from None
