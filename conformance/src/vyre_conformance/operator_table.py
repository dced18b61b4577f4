"""Expands core's operator table by type, and packs many expressions into one program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from vyre_conformance.build import BOOL, F32, F64, INTEGERS, u32
from vyre_conformance.compare import Mismatch, describe_difference
from vyre_conformance.oracle import reference_for
from vyre_conformance.values import Values
from vyre_core import Backend, DataType, Expr, Node
from vyre_core.plugin import OPERATORS

_FAILURES_SHOWN = 12


class Application(NamedTuple):
    """An operator with the types of its operands and its result settled."""

    op: str
    operands: tuple[DataType, ...]
    result: DataType

    def __str__(self) -> str:
        return f"{self.op}({', '.join(map(str, self.operands))}) -> {self.result}"

    def on(self, operands: Sequence[Expr]) -> Expr:
        """The expression."""
        target = [self.result] if OPERATORS[self.op].result == "target" else []
        built: Expr = getattr(Expr, self.op)(*operands, *target)
        return built


class Term(NamedTuple):
    """An expression to check, and the value of each operand in each row, for the report."""

    application: Application
    expr: Expr
    operands: Sequence[Values]


def applications(group: DataType, collective: bool = False) -> list[Application]:
    """The applications on one type. Together the groups hold each application once.

    A conversion goes with its widest float, so that a backend without floats skips no more
    than it must.
    """
    return [found for found, home in _applications(collective) if home is group]


def _applications(collective: bool) -> Iterator[tuple[Application, DataType]]:
    for row in OPERATORS.values():
        for dtype in row.types if row.collective == collective else ():
            choices = {"T": (dtype,), "bool": (BOOL,), "integer": INTEGERS}
            results = [row.result] if isinstance(row.result, DataType) else [dtype]
            if row.name == "bitcast":
                results = [other for other in row.types if other.bits == dtype.bits]
            elif row.result == "target":
                results = list(DataType)
            for *operands, result in product(*(choices[role] for role in row.operands), results):
                home = next((wide for wide in (F64, F32) if wide in (dtype, result)), dtype)
                yield Application(row.name, tuple(operands), result), home


class Table:
    """Terms side by side: each has `rows` elements in the output buffer of its type."""

    def __init__(self, terms: Sequence[Term], rows: int) -> None:
        self._terms = terms
        self._rows = rows
        self._starts = []
        self._sizes: Counter[DataType] = Counter()
        for term in terms:
            self._starts.append(self._sizes[term.application.result])
            self._sizes[term.application.result] += rows
        self.outputs = {f"out_{dtype}": dtype for dtype in self._sizes}

    def stores(self, row: Expr | None) -> list[Node]:
        """Statements that fill in one row, or the only row."""
        return [
            Node.store(
                f"out_{term.application.result}",
                u32(start) if row is None else Expr.add(u32(start), row),
                term.expr,
            )
            for term, start in zip(self._terms, self._starts, strict=True)
        ]

    def blank(self) -> list[Values]:
        """Contents for `outputs` in which a missing store shows."""
        return [
            np.full(size * dtype.itemsize, 0xCD, np.uint8).view(dtype.storage)
            for dtype, size in self._sizes.items()
        ]

    def compare(self, backend: Backend, run: Callable[[Backend], Sequence[Values]]) -> None:
        """Report each application that differs from the reference. `run` returns `outputs`."""
        got, wanted = (
            dict(zip(self._sizes, run(target), strict=True))
            for target in (backend, reference_for(backend))
        )
        failures: dict[Application, str] = {}
        for (application, _, operands), start in zip(self._terms, self._starts, strict=True):
            rows, result = slice(start, start + self._rows), application.result
            inputs: Mapping[str, Values] = dict(zip("abc", operands, strict=False))
            if difference := describe_difference(
                str(application), got[result][rows], wanted[result][rows], inputs
            ):
                failures.setdefault(application, difference)
        if failures:
            heading = f"These differ from the reference: {'; '.join(map(str, failures))}"
            raise Mismatch("\n".join([heading, *list(failures.values())[:_FAILURES_SHOWN]]))
