"""Every operator, cast and bitcast by type, on crossed edge values, against the reference."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from vyre_conformance.build import BOOL, GID, U32, launch, own, program, resident, step
from vyre_conformance.case import Area
from vyre_conformance.operator_table import Application, Table, Term, applications
from vyre_conformance.values import EDGE_COUNT, Values, edges, generator, hashed, random_bits
from vyre_core import Backend, DataType, Expr

AREA = Area("operators")

# Each literal costs code and each scalar a launch, so only the worst edges are crossed there.
_FEW = 6


@AREA.case(dtype=DataType)
def agree_on_values_from_buffers(backend: Backend, dtype: DataType) -> None:
    """All pairs of edges, all triples of the first 16, and then random values."""
    picks = np.concatenate([_crossed(EDGE_COUNT, 2), _crossed(16, 3)])
    slots = _slots(applications(dtype))
    columns = {
        name: np.concatenate(
            [edges(kind)[picks[:, place]], hashed(kind, 1024, name), random_bits(kind, 1024, name)]
        )
        for name, (place, kind) in slots.items()
    }
    terms = [
        Term(item, item.on([own(name) for name in _names(item)]), _operands(item, columns))
        for item in applications(dtype)
    ]
    _check_lanes(backend, terms, columns, {name: kind for name, (_, kind) in slots.items()})


@AREA.case(dtype=DataType)
def agree_on_literals(backend: Backend, dtype: DataType) -> None:
    """A compiler folds these by its own rules, in which some of them are undefined."""
    terms = []
    for item in applications(dtype):
        for pick in _literal_picks(item):
            values = [edges(kind)[[at]] for kind, at in zip(item.operands, pick, strict=False)]
            literals = [_literal(*pair) for pair in zip(values, item.operands, strict=True)]
            terms.append(Term(item, item.on(literals), values))
    table = Table(terms, rows=1)
    code = program(table.stores(None), writes=table.outputs)
    table.compare(backend, lambda target: launch(target, code, table.blank(), lanes=1))


@AREA.case(dtype=DataType)
def agree_when_one_operand_is_a_literal(backend: Backend, dtype: DataType) -> None:
    """A compiler rewrites x / 7, x * 0 and x + 0, and must keep their meaning."""
    pairs = [item for item in applications(dtype) if item.operands == (dtype, dtype)]
    terms, x = [], edges(dtype)
    for item, at in product(pairs, range(_FEW + 4)):
        value = np.repeat(x[at], x.size)
        literal = _literal(value, dtype)
        terms.append(Term(item, item.on([own("x"), literal]), [x, value]))
        if at < _FEW:
            terms.append(Term(item, item.on([literal, own("x")]), [value, x]))
    _check_lanes(backend, terms, {"x": x}, {"x": dtype})


@AREA.case(dtype=DataType)
def agree_on_scalars(backend: Backend, dtype: DataType) -> None:
    """One launch for each row, with scalars of several widths side by side."""
    others = generator("scalars").integers(_FEW, EDGE_COUNT, (16, 3))
    picks = np.concatenate([_crossed(_FEW, 2), others])
    slots = _slots(applications(dtype))
    columns = {name: edges(kind)[picks[:, place]] for name, (place, kind) in slots.items()}
    terms = [
        Term(item, item.on([Expr.scalar(name) for name in _names(item)]), _operands(item, columns))
        for item in applications(dtype)
    ]
    table = Table(terms, len(picks))
    scalars = {name: kind for name, (_, kind) in slots.items()} | {"row": U32}
    code = program(table.stores(Expr.scalar("row")), writes=table.outputs, scalars=scalars)
    numbers = [columns[name].astype(kind.numpy) for name, (_, kind) in slots.items()]

    def run(target: Backend) -> list[Values]:
        blanks = table.blank()
        outputs = [resident(target, blank) for blank in blanks]
        rows = zip(*numbers, range(len(picks)), strict=True)
        results = target.run([step(code, *outputs, scalars=row, lanes=1) for row in rows], outputs)
        return [result.view(blank.dtype) for result, blank in zip(results, blanks, strict=True)]

    table.compare(backend, run)


@AREA.case(dtype=[dtype for dtype in DataType if dtype.is_integer and dtype.bits < 32])
def narrow_results_wrap_before_they_are_used(backend: Backend, dtype: DataType) -> None:
    """C computes these in `int`. A store hides the extra bits, but a widening cast does not."""
    picks = _crossed(EDGE_COUNT, 2)
    columns = {"a": edges(dtype)[picks[:, 0]], "b": edges(dtype)[picks[:, 1]]}
    terms = []
    for item in applications(dtype):
        if {*item.operands, item.result} == {dtype}:
            names = list(columns)[: len(item.operands)]
            widened = Expr.cast(item.on([own(name) for name in names]), U32)
            terms.append(Term(item._replace(result=U32), widened, [columns[n] for n in names]))
    _check_lanes(backend, terms, columns, dict.fromkeys(columns, dtype))


def _check_lanes(
    backend: Backend, terms: list[Term], columns: dict[str, Values], types: dict[str, DataType]
) -> None:
    rows = len(terms[0].operands[0])
    table = Table(terms, rows)
    code = program(table.stores(GID), reads=types, writes=table.outputs)
    hosts = [*columns.values(), *table.blank()]
    table.compare(backend, lambda target: launch(target, code, hosts, lanes=rows)[len(columns) :])


def _crossed(count: int, operands: int) -> Values:
    """Rows of three indices into the edges: the first `operands` crossed, the rest at random."""
    picks = generator("crossed").integers(0, count, (count**operands, 3))
    picks[:, :operands] = list(product(range(count), repeat=operands))
    return picks


def _literal_picks(item: Application) -> Values:
    if len(item.operands) == 1:
        return _crossed(EDGE_COUNT if item.operands[0].is_float else 2 * _FEW, 1)
    if len(item.operands) == 2 and item.operands[0] is not item.operands[1]:
        # A count of another type: -1, the sign bit and one past its width.
        return np.array([(4, 2), (3, 3), (3, 5)])
    return _crossed(_FEW, 2)


def _literal(values: Values, dtype: DataType) -> Expr:
    return Expr.literal(bool(values[0]) if dtype is BOOL else values[0], dtype)


def _names(item: Application) -> list[str]:
    return [f"{letter}_{kind}" for letter, kind in zip("abc", item.operands, strict=False)]


def _operands(item: Application, columns: dict[str, Values]) -> list[Values]:
    return [columns[name] for name in _names(item)]


def _slots(items: Sequence[Application]) -> dict[str, tuple[int, DataType]]:
    """One input for each place and type that an operand has."""
    return {
        name: (place, item.operands[place])
        for item in items
        for place, name in enumerate(_names(item))
    }
