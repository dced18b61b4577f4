"""The kernel cache on disk, when processes race to fill it and when it cannot be written."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from load_checks.expect import expect

_USER = Path(__file__).with_name("cache_user.py")


def caching_backend(name: str) -> str:
    """The backend itself or, since the reference compiles nothing, one that does."""
    return "cpu" if name.startswith("reference") else name


def check_shared(name: str, processes: int = 4, kernels: int = 4) -> Iterator[str]:
    """Processes compile the same kernels at the same time, and a later one finds them all."""
    name = caching_backend(name)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "cache")
        cold = _use(folder, processes, name, kernels)
        entries = _files(folder)
        expect(len(entries) >= kernels, "an entry for each kernel")
        expect(not any(path.suffix for path in entries), "no drafts")
        warm = _use(folder, 1, name, kernels)
        expect(_files(folder) == entries, "every entry to be whole, and so not written again")
    yield (
        f"{processes} processes on {name} left {len(entries)} entries and no draft in "
        f"{cold:.2f} s, and a later one took {warm:.2f} s"
    )


def check_unwritable(name: str, kernels: int = 2) -> Iterator[str]:
    """Results are right all the same. Modes would not stop root, so other things do."""
    name = caching_backend(name)
    with TemporaryDirectory() as scratch:
        obstacle, folder = Path(scratch, "file"), Path(scratch, "cache")
        obstacle.touch()
        seconds = _use(obstacle / "cache", 1, name, kernels)
        yield f"a folder that cannot be made, on {name}: right results in {seconds:.2f} s"
        seconds = _use(folder, 1, name, kernels, 100)
        expect(folder.is_dir(), "the cache to have been tried")
        expect(not _files(folder), "no draft and no part of an entry")
        yield f"a full folder, on {name}: right results in {seconds:.2f} s, and nothing left in it"


def _files(folder: Path) -> dict[Path, int]:
    """Each file with its inode, which changes if it is written again."""
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def _use(folder: Path, processes: int, *arguments: object) -> float:
    """Let processes use the cache together, and return the seconds from their common start."""
    command = [sys.executable, str(_USER), *map(str, arguments)]
    env = {**os.environ, "VYRE_CACHE_DIR": str(folder)}
    with ExitStack() as stack:
        users = [
            stack.enter_context(
                subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            for _ in range(processes)
        ]
        for user in users:
            stack.callback(user.kill)
        for output in filter(None, (user.stdout for user in users)):
            output.readline()
        start = time.perf_counter()
        for go in filter(None, (user.stdin for user in users)):
            go.close()
        expect(not any(user.wait() for user in users), "every process to end well")
    return time.perf_counter() - start
