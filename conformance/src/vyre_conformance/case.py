"""A case is a named function of a backend. It knows nothing of whatever runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

from vyre_core import Backend, DataType

Check = TypeVar("Check", bound=Callable[..., None])


@dataclass(frozen=True)
class Case:
    """One behaviour.

    `needs` holds the optional capabilities that its programs use, and `level` is "quick", or
    "full" if only that level runs it.
    """

    area: str
    name: str
    check: Callable[[Backend], None]
    needs: frozenset[str]
    level: str = "quick"

    @property
    def id(self) -> str:
        """The name that reports use. It is the same in every process."""
        return f"{self.area}.{self.name}"

    def lacking(self, backend: Backend) -> frozenset[str]:
        """What the case needs and the backend says it lacks: the only ground for a skip."""
        return self.needs - backend.device.capabilities


class Area:
    """The cases on one part of the specification."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.cases: list[Case] = []

    def case(
        self,
        needs: Iterable[str] | Callable[..., Iterable[str]] = (),
        *,
        full: bool | Callable[..., bool] = False,
        **axes: Iterable[Any],
    ) -> Callable[[Check], Check]:
        """Register a function once for each combination of `axes`, which it gets by keyword.

        `full` keeps a case out of the quick level. It and `needs` may be functions of the same
        keywords. What a `DataType` among them needs is added without being asked for.
        """

        def register(check: Check) -> Check:
            for values in product(*axes.values()):
                given = dict(zip(axes, values, strict=True))
                stated = needs(**given) if callable(needs) else needs
                types = [value for value in values if isinstance(value, DataType)]
                suffix = f"[{'-'.join(map(str, values))}]" if values else ""
                name, needed = check.__name__ + suffix, type_needs(*types).union(stated)
                level = "full" if (full(**given) if callable(full) else full) else "quick"
                self.cases.append(Case(self.name, name, _bound(check, given), needed, level))
            return check

        return register


def type_needs(*types: DataType) -> frozenset[str]:
    """The capabilities that computing with these types takes."""
    types = tuple([DataType.F32 if dtype.is_half else dtype.part for dtype in types])
    if DataType.F64 in types:
        return frozenset({"exact_floats", "f64"})
    return frozenset({"exact_floats"} if DataType.F32 in types else ())


def _bound(check: Callable[..., None], given: dict[str, Any]) -> Callable[[Backend], None]:
    return lambda backend: check(backend, **given)
