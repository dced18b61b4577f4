"""Picks the cases of a run."""

from __future__ import annotations

import re
from collections.abc import Sequence

from vyre_conformance.case import Case
from vyre_core import InvalidInput

# Every other case would fail with these, and hide the cause. So they run first in every run.
GATE_AREA = "transfers"
GATE_FAILED = "Upload or download is broken, and every other case relies on them."


def gate(cases: Sequence[Case]) -> list[str]:
    """The ids of the cases on upload and download."""
    return [case.id for case in cases if case.area == GATE_AREA]


def select(cases: Sequence[Case], keywords: Sequence[str], shard: str | None) -> list[str]:
    """The ids that match any keyword and fall in the shard, in the order of running."""
    ids = [case.id for case in cases]
    if keywords:
        matched = {found for keyword in keywords for found in _matching(ids, keyword)}
        ids = [case_id for case_id in ids if case_id in matched]
    return ids if shard is None else _shard(ids, shard)


def _matching(ids: list[str], keyword: str) -> list[str]:
    if keyword in ids:
        return [keyword]
    if found := [case_id for case_id in ids if keyword.lower() in case_id.lower()]:
        return found
    areas = dict.fromkeys(case_id.partition(".")[0] for case_id in ids)
    raise InvalidInput(
        f"No case of this level and seed has {keyword!r} in its id.",
        f"give each -k one part of an id, such as an area: {', '.join(areas)}.",
    )


def _shard(ids: list[str], shard: str) -> list[str]:
    form = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
    if not form or not 1 <= int(form[1]) <= int(form[2]):
        raise InvalidInput(f"There is no shard {shard!r}.", "write I/N, with I from 1 to N.")
    # Neighbours cost about the same, so dealing them out evens the shards.
    if part := ids[int(form[1]) - 1 :: int(form[2])]:
        return part
    raise InvalidInput(f"The shard {shard} has no case.", f"use at most {len(ids)} shards.")
