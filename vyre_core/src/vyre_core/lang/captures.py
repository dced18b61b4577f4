"""The globals and attributes that a kernel was compiled with, and whether they still hold."""

from __future__ import annotations

import copy
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from vyre_core.lang.helpers import Helper
from vyre_core.lang.source import Definition, is_type

_DELETED = object()
_CONTAINERS = (list, dict, set, np.ndarray)
_ALL_HOLD = """
def all_hold():
    try:
        return {}
    except (KeyError, AttributeError):
        return False
"""


@dataclass(frozen=True)
class _Route:
    """The way to a value: from a global if `is_global`, or else from the object `root` itself."""

    root: Any = field(compare=False)
    root_id: int
    is_global: bool
    name: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.name, *self.attributes))

    def then(self, attribute: str) -> _Route:
        attributes = (*self.attributes, attribute)
        return _Route(self.root, self.root_id, self.is_global, self.name, attributes)

    def source(self, root: str) -> str:
        start = f"{root}[{self.name!r}]" if self.is_global else root
        return ".".join((start, *self.attributes))

    def follow(self) -> Any:
        try:
            start = self.root[self.name] if self.is_global else self.root
            return reduce(getattr, self.attributes, start)
        except (KeyError, AttributeError):
            return _DELETED


class Change(NamedTuple):
    """A captured name, such as `settings.dt`, with the value that it had and the one it has."""

    name: str
    old: Any
    new: Any


class Captures:
    """Notes what a kernel and its helpers read from outside, while the kernel is compiled.

    An object whose attributes are read, as `settings` is in `settings.dt`, is judged by those.
    """

    def __init__(self, kernel: Definition) -> None:
        self._kernel = kernel
        self._values: dict[_Route, Any] = {}
        self._uses_as_a_whole: Counter[_Route] = Counter()
        # The latest route to each object, by its identity. The object is kept, so that lasts.
        self._routes: dict[int, tuple[object, _Route]] = {}
        # The lists and arrays whose contents have been used, and all that are accounted for.
        self._contents: dict[_Route, Any] = {}
        self._seen: dict[int, object] = {}

    def note_name(self, definition: Definition, name: str, value: object) -> None:
        """Note that a function has read an outer name."""
        outer, kernel = definition.function.__globals__, self._kernel
        is_fixed = name in definition.loop_names or (
            outer is kernel.function.__globals__
            and name in kernel.loop_names
            and not kernel.is_enclosed(name)
        )
        if is_fixed or definition.is_enclosed(name) or name not in outer:
            self._routes[id(value)] = value, _Route(value, id(value), False, name)
        else:
            self._note(_Route(outer, id(outer), True, name), value)

    def attribute(self, owner: object, name: str) -> Any:
        """`getattr(owner, name)`, noted."""
        value = getattr(owner, name)
        if not (isinstance(owner, int | float | str | tuple) or is_type(owner)):
            unnamed = _Route(owner, id(owner), False, type(owner).__name__)
            _, route = self._routes.get(id(owner), (owner, unnamed))
            self._uses_as_a_whole[route] -= 1
            self._note(route.then(name), value)
        return value

    def has_contents(self, table: object) -> bool:
        """Whether a change to this table's contents would be noticed already."""
        return id(table) in self._seen

    def note_contents(self, table: object) -> None:
        """Note that the kernel holds a table's contents, which no way of naming it makes fixed."""
        if not self.has_contents(table):
            unnamed = _Route(table, id(table), False, "a table")
            self._contents[self._routes.get(id(table), (table, unnamed))[1]] = table
            self._note_made(table)

    def evaluate(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """`function(*args)`, with the tables among the arguments noted."""
        result = function(*args)
        if function is not len and function != self.attribute:
            for table in (arg for arg in args if isinstance(arg, _CONTAINERS)):
                self.note_contents(table)
                self._note_made(result)
        return result

    def _note_made(self, value: object) -> None:
        if isinstance(value, _CONTAINERS):
            self._seen[id(value)] = value

    def _note(self, route: _Route, value: object) -> None:
        self._routes[id(value)] = value, route
        name = (route.name, *route.attributes)[-1]
        # Nobody means to rebind vy.gid_x or math.sqrt, but a notebook may redefine a helper.
        is_library = callable(value) and getattr(value, "__name__", None) == name
        if not is_type(value) and (isinstance(value, Helper) or not is_library):
            self._values[route] = value
            self._uses_as_a_whole[route] += 1

    def watch(self) -> Watch | None:
        """What a launch has to check, if anything."""
        # A property that makes a new object each time has no value to keep.
        values = {
            route: _snapshot(value)
            for route, value in self._values.items()
            if self._uses_as_a_whole[route] > 0 and _same(value, route.follow())
        }
        values |= {route: _snapshot(table) for route, table in self._contents.items()}
        return Watch(values) if values else None


class Watch:
    """Captured values that may change. `all_hold()` is quick, and `change()` says what did."""

    def __init__(self, values: dict[_Route, Any]) -> None:
        self._values = values
        # Every launch runs this, so it is one expression, with no loop and mostly no call.
        names: dict[str, Any] = {"same": _same}
        tests = []
        for k, (route, value) in enumerate(values.items()):
            names |= {f"root{k}": route.root, f"old{k}": value}
            new = route.source(f"root{k}")
            tests.append(f"({new} is old{k} or same(old{k}, {new}))")
        exec(_ALL_HOLD.format(" and ".join(tests)), names)
        self.all_hold: Callable[[], bool] = names["all_hold"]

    def change(self) -> Change | None:
        """The first value that is now another. One that has been deleted is not."""
        for route, old in self._values.items():
            new = route.follow()
            if new is not _DELETED and not _same(old, new):
                return Change(str(route), old, new)
        return None


def _snapshot(value: Any) -> Any:
    """`value`, or a copy if it can change in place."""
    if isinstance(value, tuple):
        parts = [_snapshot(part) for part in value]
        return value if all(map(operator.is_, parts, value)) else tuple.__new__(type(value), parts)
    if type(value) is list:
        return [_snapshot(part) for part in value]
    if type(value) is dict:
        return {key: _snapshot(part) for key, part in value.items()}
    return copy.copy(value) if isinstance(value, _CONTAINERS) else value


def _same(old: Any, new: Any) -> bool:
    """Whether a kernel would be compiled alike from either."""
    if old is new or (type(old) is type(new) in (int, float) and old == new != 0):
        return True
    if isinstance(old, Helper):
        # A test may put the plain function in a helper's place, to run the same text in Python.
        return new is old.definition.function
    old, new = (value.item() if isinstance(value, np.generic) else value for value in (old, new))
    if type(old) is not type(new):
        return False
    if isinstance(old, int | float):
        # As text, a NaN equals itself and -0.0 differs from 0.0.
        is_equal = old.hex() == new.hex() if isinstance(old, float) else old == new
        return is_equal and getattr(old, "data_type", None) is getattr(new, "data_type", None)
    if isinstance(old, list | tuple):
        if len(old) != len(new):
            return False
        return all(map(operator.is_, old, new)) or all(map(_same, old, new))
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    if isinstance(old, np.ndarray):
        return (old.dtype, old.shape, old.tobytes()) == (new.dtype, new.shape, new.tobytes())
    return (old == new) is True
