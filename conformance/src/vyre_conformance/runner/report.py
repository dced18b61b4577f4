"""The result of a run, and the verdict that follows from it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version

from vyre_conformance.runner.identity import Identity
from vyre_conformance.runner.outcome import Outcome, Status
from vyre_conformance.runner.settings import Settings
from vyre_conformance.runner.text import counted

HEADINGS = (*(status.label.capitalize() for status in Status), "Lanes compared")


@dataclass(frozen=True)
class Report:
    """`stale` says what is wrong with each stale xfail entry, and `stopped` why a run ended early.

    `whole` is whether every case of the level was selected.
    """

    settings: Settings
    identity: Identity
    outcomes: Sequence[Outcome]
    stale: Mapping[str, str]
    stopped: str | None
    whole: bool
    seconds: float

    def having(self, status: Status) -> list[Outcome]:
        """The outcomes with one status."""
        return [outcome for outcome in self.outcomes if outcome.status is status]

    def by_area(self) -> dict[str, list[Outcome]]:
        """The rows of the matrix."""
        areas: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            areas.setdefault(outcome.area, []).append(outcome)
        return areas

    def skips(self) -> list[str]:
        """Each reason for skipping, with its count."""
        reasons = Counter(outcome.message for outcome in self.having(Status.SKIPPED))
        return [f"{counted(count, 'case')}: {reason}" for reason, count in reasons.items()]

    @property
    def as_expected(self) -> bool:
        """Whether the command exits with 0."""
        ran = self.having(Status.PASSED) or self.having(Status.XFAILED)
        return bool(ran) and not (self.having(Status.FAILED) or self.stale or self.stopped)

    @property
    def conforms(self) -> bool:
        """Whether a whole level ran without a failure, expected or not."""
        return self.as_expected and self.whole and not self.having(Status.XFAILED)

    @property
    def verdict(self) -> str:
        """The result in a sentence."""
        backend = self.settings.backend
        if failed := self.having(Status.FAILED):
            return f"{backend} does not conform: {counted(len(failed), 'case')} failed."
        if self.stopped:
            return "No verdict: the run stopped early."
        if self.stale:
            return f"The xfail file is out of date: {counted(len(self.stale), 'stale line')}."
        if xfailed := self.having(Status.XFAILED):
            expected = counted(len(xfailed), "expected failure")
            return f"{backend} does not conform yet: {expected}, and no other."
        if not self.as_expected:
            return "No verdict: every selected case was skipped."
        if not self.whole:
            passed = counted(len(self.having(Status.PASSED)), "selected case")
            return f"{backend} passes {passed}. The rest of the level was not run."
        return f"{backend} conforms at level {self.settings.level}."

    def to_json(self) -> str:
        """The document that `--json` writes."""
        document = {
            "format": 1,
            "conforms": self.conforms,
            "verdict": self.verdict,
            **{status.value: len(self.having(status)) for status in Status},
            "lanes_compared": sum(outcome.lanes_compared for outcome in self.outcomes),
            "backend": self.settings.backend,
            "level": self.settings.level,
            "seed": self.settings.seed,
            "whole_level": self.whole,
            "versions": versions(self.identity),
            "subgroup_size": self.identity.subgroup_size,
            "capabilities": self.identity.capabilities,
            "seconds": self.seconds,
            "stopped": self.stopped,
            "stale_xfail": self.stale,
            "cases": [asdict(case) | case.commands(self.settings) for case in self.outcomes],
        }
        return json.dumps(document, indent=2) + "\n"


def versions(identity: Identity) -> dict[str, str]:
    """What ran the suite, and what it ran on."""
    return {
        "suite": version("vyre-conformance"),
        "core": version("vyre-core"),
        "backend": f"{identity.distribution} {identity.version}",
        "device": identity.device,
    }


def facts(settings: Settings, identity: Identity) -> dict[str, str]:
    """What heads a report for people."""
    known = versions(identity)
    return {
        "Backend": f"{settings.backend} ({known['backend']})",
        "Device": f"{identity.device}, subgroup size {identity.subgroup_size}",
        "Capabilities": ", ".join(identity.capabilities) or "none",
        "Suite": f"vyre-conformance {known['suite']}, level {settings.level}, seed {settings.seed}",
    }


def figures(outcomes: Iterable[Outcome]) -> list[str]:
    """One row of the matrix, in the order of `HEADINGS`."""
    counts: Counter[Status] = Counter()
    lanes = 0
    for outcome in outcomes:
        counts[outcome.status] += 1
        lanes += outcome.lanes_compared
    return [f"{number:,}" for number in (*(counts[status] for status in Status), lanes)]
