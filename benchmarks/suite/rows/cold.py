"""The first run in a fresh process, with every cache of compiled code empty."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from suite.bench import Bench
from suite.results import Result

SCRIPT = Path(__file__).resolve().parents[2] / "cold_start.py"
CACHES = ("VYRE_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")


def first_run(_: Bench, result: Result, names: Sequence[str], work: str = "maps") -> None:
    """One process for each rival, which times and checks itself."""
    for name in names:
        with result.attempt(name), TemporaryDirectory() as empty:
            environment = os.environ | dict.fromkeys(CACHES, empty)
            command = [sys.executable, str(SCRIPT), work, name]
            printed = subprocess.check_output(command, env=environment, timeout=60)
            result.times[name] = float(printed)
