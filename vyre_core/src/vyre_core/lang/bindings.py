"""The values of a function's locals along each path through it.

A path is the list of changes that led to it, so a branch costs what it changes, and not what
was bound before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from vyre_core.lang.values import same

_UNBOUND = object()


class Path(NamedTuple):
    """The last change on a path, and those before it."""

    name: str
    old: Any
    new: Any
    before: Any
    length: int


class Bindings(Mapping[str, Any]):
    """The locals that are bound at the end of `path`."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self.path = Path("", _UNBOUND, _UNBOUND, None, 0)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def set(self, name: str, value: Any) -> None:
        """Bind a name."""
        if value is not (old := self._values.get(name, _UNBOUND)):
            self.path = Path(name, old, value, self.path, self.path.length + 1)
            self._put(name, value)

    def follow(self, path: Path) -> None:
        """Go on from the end of another path."""
        fork = _fork(self.path, path)
        for name, (old, _) in _changes(fork, self.path).items():
            self._put(name, old)
        for name, (_, new) in _changes(fork, path).items():
            self._put(name, new)
        self.path = path

    def merge(self, paths: Sequence[Path]) -> bool:
        """Go on from where paths meet, with what they agree on. Gives whether there is any path."""
        if paths:
            self.follow(fork := reduce(_fork, paths))
            changes = [_changes(fork, path) for path in paths]
            for name in dict.fromkeys(name for changed in changes for name in changed):
                kept = (None, self._values.get(name, _UNBOUND))
                first, *others = (changed.get(name, kept)[1] for changed in changes)
                self.set(name, first if all(same(first, value) for value in others) else _UNBOUND)
        return bool(paths)

    @staticmethod
    def rebound(before: Path, entry: Path, end: Path) -> Iterator[tuple[str, Any]]:
        """The names bound at `before` that change from `entry` to `end`, with their old values."""
        new_names = {name for name, (old, _) in _changes(before, entry).items() if old is _UNBOUND}
        for name, (old, new) in _changes(entry, end).items():
            if old is not _UNBOUND and name not in new_names and not same(old, new):
                yield name, old

    def _put(self, name: str, value: Any) -> None:
        if value is _UNBOUND:
            self._values.pop(name, None)
        else:
            self._values[name] = value


def _fork(first: Path, second: Path) -> Path:
    """The longest path that both continue."""
    while first is not second:
        first, second = (
            (first.before, second) if first.length > second.length else (first, second.before)
        )
    return first


def _changes(start: Path, end: Path) -> dict[str, tuple[Any, Any]]:
    """Each name that changes between the two, with its value at either."""
    found: dict[str, tuple[Any, Any]] = {}
    while end is not start:
        found[end.name] = end.old, found[end.name][1] if end.name in found else end.new
        end = end.before
    return found
