"""A job as a file: a zip of the manifest, the programs and the data."""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from vyre_core.errors import InvalidInput, InvalidProgram, OutOfMemory, pass_on_interruption, shown
from vyre_core.files import whole_file
from vyre_core.formats.contents import Contents
from vyre_core.formats.manifest import Manifest, damaged
from vyre_core.ir.program import Program

_MANIFEST = "job.json"
_PROGRAM = "programs/{}.json"
_MEMORY = "memories/{}.bin"
_EXPECTED = "expected/{}.bin"

# Members are saved uncompressed, but a zip tool deflates those of a job that was edited by hand.
_FREE_BYTES = 4 << 20
_MAX_RATIO = 32

# What zipfile raises for a damaged archive. RuntimeError covers encryption and unknown features.
_ZIP_ERRORS = (BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError, zlib.error)


def save(contents: Contents, path: str | os.PathLike[str]) -> None:
    """Write the file beside its place and then rename it, so that no part of one is ever seen."""
    with whole_file(path) as draft, ZipFile(draft, "w") as archive:
        for name, data in _members(contents):
            # A bare ZipInfo has a fixed date, so equal jobs give equal files.
            archive.writestr(ZipInfo(name), data)


def _members(contents: Contents) -> Iterator[tuple[str, str | bytes]]:
    yield _MANIFEST, contents.manifest.text()
    for number, program in enumerate(contents.programs):
        yield _PROGRAM.format(number), program.to_json()
    for pattern, blocks in ((_MEMORY, contents.memories), (_EXPECTED, contents.expected)):
        for number, data in enumerate(blocks):
            yield pattern.format(number), data


def load(path: Path) -> Contents:
    """Read and check a file, in memory that is proportional to the file's own size."""
    try:
        # Opening a pipe would wait for ever, and zipfile would read a device to its end.
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError("it is not a regular file")
        file = path.open("rb")
    except (OSError, ValueError) as error:
        pass_on_interruption(error)
        raise InvalidInput(
            f"Cannot read the job {str(path)!r}: {_cause(error)}.",
            "name a file that job.save(path) wrote.",
        ) from None
    try:
        with file, ZipFile(file) as archive:
            _check_packing(archive, os.fstat(file.fileno()).st_size)
            return _contents(archive)
    except _ZIP_ERRORS as error:
        pass_on_interruption(error)
        raise InvalidInput(
            f"{str(path)!r} is not a job, or is damaged: {_cause(error):.200}.", Manifest.RESAVE
        ) from None
    except MemoryError:
        raise OutOfMemory(
            f"The job {str(path)!r} does not fit in memory.", "load it on a larger machine."
        ) from None


def _check_packing(archive: ZipFile, file_bytes: int) -> None:
    members = archive.infolist()
    if len({member.filename for member in members}) < len(members):
        raise damaged("two of its members have one name")
    unpacked = sum(max(member.file_size, member.compress_size) for member in members)
    repack = (
        "if you zipped it yourself, do so without compression (zip -0); else " + Manifest.RESAVE
    )
    if unpacked > _FREE_BYTES + _MAX_RATIO * file_bytes:
        raise InvalidInput(
            f"The job has {file_bytes:,} bytes, but would unpack to {unpacked:,}.", repack
        )
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise InvalidInput("The job is compressed by a method other than deflate.", repack)


def _contents(archive: ZipFile) -> Contents:
    manifest = Manifest.parse(_read(archive, _MANIFEST))
    expected = [read.nbytes for read in manifest.reads] if manifest.has_expected else []
    contents = Contents(
        manifest,
        tuple(_program(archive, _PROGRAM.format(number)) for number in range(manifest.programs)),
        _blocks(archive, _MEMORY, manifest.memories),
        _blocks(archive, _EXPECTED, expected),
    )
    contents.check()
    return contents


def _program(archive: ZipFile, name: str) -> Program:
    text = _read(archive, name)
    try:
        return Program.from_json(text)
    except (InvalidInput, InvalidProgram) as error:
        raise InvalidInput(f"In the job's {name}: {error.message}", error.fix) from None


def _blocks(archive: ZipFile, pattern: str, sizes: list[int]) -> tuple[bytes, ...]:
    return tuple(_read(archive, pattern.format(number), size) for number, size in enumerate(sizes))


def _read(archive: ZipFile, name: str, nbytes: int | None = None) -> bytes:
    try:
        member = archive.getinfo(name)
    except KeyError:
        raise damaged(f"it has no {name} at its top level") from None
    if nbytes not in (None, member.file_size):
        raise damaged(f"{name} has {member.file_size:,} bytes, not {shown(nbytes)}")
    with archive.open(member) as file:
        # Without a bound, zipfile inflates the whole stream before it looks at the declared size.
        data = file.read(member.file_size + 1)
    if len(data) != member.file_size:
        raise damaged(f"{name} is cut short")
    return data


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
