"""What became of one case."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum

from vyre_conformance.runner.settings import Settings


class Status(StrEnum):
    """Each value is also the key of its count in the JSON report."""

    PASSED = "passed"
    FAILED = "failed"
    XFAILED = "xfailed"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"

    @property
    def label(self) -> str:
        """The word for people."""
        return self.replace("_", " ")


@dataclass(frozen=True)
class Outcome:
    """`message` says why a case failed or was skipped, and `job` is the path of its saved job."""

    id: str
    status: Status
    message: str = ""
    lanes_compared: int = 0
    seconds: float = 0.0
    job: str | None = None

    @property
    def area(self) -> str:
        """The area of the case."""
        return self.id.partition(".")[0]

    def adding(self, text: str) -> Outcome:
        """The outcome, with any text on further lines of its message."""
        return replace(self, message=f"{self.message}\n{text}") if text else self

    def commands(self, settings: Settings) -> dict[str, str]:
        """The commands that show a failure again, by what they do."""
        if self.status not in (Status.FAILED, Status.XFAILED):
            return {}
        replay = {"replay": settings.replay(self.job)} if self.job else {}
        return {"reproduce": settings.reproducer(self.id), **replay}

    def explanation(self, settings: Settings) -> str:
        """The message, and then the commands."""
        commands = [f"To {verb}: {command}" for verb, command in self.commands(settings).items()]
        return "\n".join([self.message, *commands])


@dataclass(frozen=True)
class Reply:
    """A worker's answer. `fit` says whether its backend can take another case."""

    outcome: Outcome
    fit: bool = True
    may_have_job: bool = False


def failure_status(case_id: str, settings: Settings) -> Status:
    """How a failure of this case counts."""
    return Status.XFAILED if case_id in settings.expected else Status.FAILED
