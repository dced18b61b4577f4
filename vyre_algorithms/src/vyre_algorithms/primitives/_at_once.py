"""Two ways to keep the host's planning out of the time of a plain call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from weakref import WeakKeyDictionary

import vyre_core as vy

_Calls = dict[Hashable, vy.Prepared]
_remembered: WeakKeyDictionary[vy.Array, WeakKeyDictionary[vy.Array, _Calls]] = WeakKeyDictionary()


def remembered(
    source: vy.Array,
    target: vy.Array,
    work: Hashable,
    prepare: Callable[[vy.Array, vy.Array], vy.Prepared],
) -> vy.Prepared:
    """`prepare(source, target)`, made once and kept until either array is dropped."""
    calls = _remembered.setdefault(source, WeakKeyDictionary()).setdefault(target, {})
    if work not in calls:
        # It gets views, since it would keep the arrays themselves, and so itself, alive.
        calls[work] = prepare(source[:], target[:])
    return calls[work]


def run_eagerly(backend: vy.Backend, steps: Iterable[vy.Step]) -> None:
    """Run steps that will not come again, so that each is planned while the last one runs."""
    for step in steps:
        backend.run([step])
