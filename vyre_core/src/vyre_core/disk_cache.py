"""Compiled code kept on disk, shared between processes."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from platformdirs import user_cache_dir

from vyre_core.errors import ignoring_os_errors

_CHECKSUM_BYTES = 32
# The name of an entry, or of a draft of one. The folder may hold the user's files too.
_OWN_NAME = re.compile(r"vyre-[0-9a-f]{64}(-\w+\.draft)?")


class DiskCache:
    """A folder of files named by the hash of their keys, under `$VYRE_CACHE_DIR`.

    A file is renamed into place whole and carries a checksum, so a reader gets the right bytes
    or builds them again. A folder that cannot be written only costs time. Past `max_bytes`, the
    entries that have gone longest without use are removed. Other files are never touched.
    """

    def __init__(self, name: str, max_bytes: int = 1 << 30) -> None:
        self._folder = Path(os.environ.get("VYRE_CACHE_DIR") or user_cache_dir("vyre"), name)
        self._max_bytes = max_bytes
        self._room = 0

    def fetch(self, key: Iterable[str], build: Callable[[], bytes]) -> bytes:
        """The bytes stored for `key`, which names all that they depend on, or else `build()`."""
        name = "vyre-" + hashlib.sha256(ascii(list(key)).encode()).hexdigest()
        path = self._folder / name
        with ignoring_os_errors():
            stored = path.read_bytes()
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, content):
                with ignoring_os_errors():
                    path.touch()
                return content
        content = build()
        with ignoring_os_errors():
            self._store(path, _checksum(name, content) + content)
        return content

    def _store(self, path: Path, stored: bytes) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(".draft", f"{path.name}-", self._folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(stored)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        self._room -= len(stored)
        if self._room < 0:
            self._prune()

    def _prune(self) -> None:
        """Measure the entries, and if they are over the bound, bring them down to half of it."""
        own = (path for path in self._folder.iterdir() if _OWN_NAME.fullmatch(path.name))
        files = sorted(((path.stat(), path) for path in own), key=lambda file: file[0].st_mtime)
        total = sum(status.st_size for status, _ in files)
        if total > self._max_bytes:
            for status, path in files:
                if total <= self._max_bytes // 2:
                    break
                path.unlink(missing_ok=True)
                total -= status.st_size
        self._room = self._max_bytes - total


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
