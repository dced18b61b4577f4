"""What a run measured, and its form as JSON."""

from __future__ import annotations

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

VYRE, UNTILED = "Vyre", "tile=false"


@dataclass
class Result:
    """One row: its targets, and each rival's time in seconds or its error."""

    title: str
    # For a peer, the least that its time may be as a multiple of Vyre's.
    targets: dict[str, float] = field(default_factory=dict)
    most_seconds: float | None = None
    times: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def ratios(self) -> dict[str, float]:
        """Each other rival's time as a multiple of Vyre's."""
        if VYRE not in self.times:
            return {}
        return {name: time / self.times[VYRE] for name, time in self.times.items() if name != VYRE}

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Print and record a failure, so that the rest can go on."""
        try:
            yield
        except Exception as error:
            print(f"{self.title}: {name} failed", flush=True)
            traceback.print_exc(limit=-4, chain=False)
            self.errors[name] = f"{type(error).__name__}: {error}"
            self.times.pop(name, None)


@dataclass
class Report:
    """The rows of one run, by name."""

    machine: str
    rows: dict[str, Result]

    def save(self, path: Path) -> None:
        """Write JSON."""
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Report:
        """Read what `save` wrote."""
        saved = json.loads(path.read_text())
        return cls(saved["machine"], {name: Result(**row) for name, row in saved["rows"].items()})


def duration(seconds: float) -> str:
    """A time in a unit that suits it."""
    return f"{seconds * 1e3:.4g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.4g} µs"
