"""The subgroup operators. Each takes tables with a row for each subgroup."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from vyre_reference.values import Values


def _reduced(combine: np.ufunc, table: Values) -> Values:
    totals: Values = combine.reduce(table, axis=1, dtype=table.dtype)
    return totals.repeat(table.shape[1])


def _ballot(votes: Values) -> Values:
    places = np.arange(votes.shape[1], dtype=np.uint64)
    return _reduced(np.bitwise_or, votes.astype(np.uint64) << places)


def _shuffle(table: Values, sources: Values) -> Values:
    places = sources.astype(np.int64) & (table.shape[1] - 1)
    return np.take_along_axis(table, places, axis=1).ravel()


MEANINGS: dict[str, Callable[..., Values]] = {
    "subgroup_ballot": _ballot,
    "subgroup_shuffle": _shuffle,
    "subgroup_add": partial(_reduced, np.add),
    "subgroup_min": partial(_reduced, np.minimum),
    "subgroup_max": partial(_reduced, np.maximum),
}
