"""What a run was asked to do, as far as each case needs to know."""

from __future__ import annotations

import re
import shlex
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vyre_conformance import defaults
from vyre_core import InvalidInput

_LONGEST_TIMEOUT_SECONDS = 1_000_000


@dataclass(frozen=True)
class Settings:
    """`expected` maps the id of each case that is expected to fail to the reason given."""

    backend: str
    level: str
    seed: int
    timeout: float
    job_folder: Path
    expected: Mapping[str, str]

    def __post_init__(self) -> None:
        if not 0 < self.timeout <= _LONGEST_TIMEOUT_SECONDS:
            raise InvalidInput(
                f"A timeout of {self.timeout} seconds cannot be used.",
                f"give a number above 0 and up to {_LONGEST_TIMEOUT_SECONDS}.",
            )
        if self.seed < 0:
            raise InvalidInput(f"The seed {self.seed} is negative.", "give 0 or more.")

    def reproducer(self, case_id: str) -> str:
        """The command that runs one case again."""
        options = ["--backend", self.backend, "--level", self.level, "--seed", str(self.seed)]
        if self.timeout != defaults.TIMEOUT_SECONDS:
            options += ["--timeout", f"{self.timeout:g}"]
        return shlex.join(["vyre", "conform", *options, "-k", case_id])

    def replay(self, job: str) -> str:
        """The command that runs a saved job beside the reference."""
        return shlex.join(["vyre", "run", job, "--backend", self.backend, "--compare", "reference"])

    def job_file(self, case_id: str) -> Path:
        """Where a case's job goes. Runs on other backends or seeds do not overwrite it."""
        run = zlib.crc32(ascii((self.backend, self.level, self.seed, case_id)).encode())
        stem = re.sub(r"[^A-Za-z0-9_.]+", "-", case_id)[:100].strip("-")
        return self.job_folder / f"{stem}-{run:08x}.job"
