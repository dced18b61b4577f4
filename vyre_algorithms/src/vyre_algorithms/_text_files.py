"""Text files, plain or compressed as their names say."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

import vyre_core as vy
from vyre_core.plugin import whole_file

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

# Real graphs and e-graphs shrink far less than this. A few kilobytes can unpack to gigabytes.
_FREE_BYTES = 4 << 20
_MOST_RATIO = 256
_PIECE = 1 << 18
_ENCODING_FIX = "save it as UTF-8, or name a graph file's encoding, such as --encoding utf-16."


def checked_path(path: object) -> Path:
    """`path`, if it is one."""
    if not isinstance(path, str | os.PathLike):
        raise vy.InvalidInput(f"A {type(path).__name__} is not a path.", "give a str or a Path.")
    return Path(path)


def format_suffix(file: Path) -> str:
    """The suffix in lower case, or the one before it if that names a compression."""
    unpacked = Path(file.stem) if file.suffix.lower() in _OPENERS else file
    return unpacked.suffix.lower()


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Name the file in whatever error the block ends with."""
    try:
        yield
    except vy.InvalidInput as error:
        raise vy.InvalidInput(f"Cannot read {file}: {error.message}", error.fix) from None
    except MemoryError:
        fix = "free some memory, or use a smaller file."
        raise vy.OutOfMemory(f"{file} does not fit in host memory.", fix) from None


def read_utf8(file: Path, encoding: str = "utf-8") -> memoryview:
    """A file's text as UTF-8, with no byte order mark, and a line feed at the end of every line.

    Bytes that the encoding lacks stay as they are, since they do no harm in a comment.
    """
    opener = _OPENERS.get(file.suffix.lower())
    try:
        with file.open("rb") as raw, opener(raw) if opener else raw as unpacked:
            stream = io.TextIOWrapper(unpacked, encoding, "surrogateescape")
            return _read_checked(stream, raw, bool(opener))
    except (LookupError, TypeError, UnicodeError) as error:
        raise vy.InvalidInput(f"it is not {encoding!r} text: {error}.", _ENCODING_FIX) from None
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        fix = "check the path, and that the file is whole and compressed as its name says."
        raise vy.InvalidInput(f"{getattr(error, 'strerror', None) or error}.", fix) from None


def read_text(file: Path) -> str:
    """A file's text, all of which must be UTF-8."""
    try:
        return str(read_utf8(file), "utf-8")
    except UnicodeDecodeError as error:
        raise vy.InvalidInput(f"{error}.", "save it as UTF-8.") from None


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[IO[str]]:
    """A UTF-8 stream, whose text becomes the file if the block ends well."""
    opener = _OPENERS.get(checked_path(path).suffix.lower(), open)
    with whole_file(path) as draft, opener(draft, "wt", encoding="utf-8", newline="") as stream:
        yield stream


def _read_checked(stream: io.TextIOWrapper, raw: IO[bytes], is_packed: bool) -> memoryview:
    """Read a piece at a time, so that the wrong file is refused before it fills the memory."""
    # NumPy asks for huge pages, so filling its array takes half as long as making bytes.
    text, end = np.empty(os.fstat(raw.fileno()).st_size + 1, np.uint8), 0
    piece = stream.read(_PIECE).removeprefix("\ufeff")
    while piece:
        if "\0" in piece:
            line = 1 + np.sum(text[:end] == ord("\n")) + piece.count("\n", 0, piece.index("\0"))
            why = f"line {line} holds a zero byte, so this is not {stream.encoding.upper()} text."
            raise vy.InvalidInput(why, f"{_ENCODING_FIX} Unpack a zip, tar or Excel file.")
        encoded = piece.encode(errors="surrogateescape")
        start, end = end, end + len(encoded)
        if is_packed and end > _FREE_BYTES + _MOST_RATIO * raw.tell():
            fix = "if you trust the file, unpack it yourself and give the result."
            raise vy.InvalidInput(f"it unpacks to more than {_MOST_RATIO} times its size.", fix)
        text = text if end <= len(text) else np.pad(text, (0, end), "empty")
        text.data[start:end] = encoded
        piece = stream.read(_PIECE) or "\n" * (not piece.endswith("\n"))
    return text.data[:end]
