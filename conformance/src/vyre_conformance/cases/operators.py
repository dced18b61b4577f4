"""Every operator, cast and bitcast by type, on crossed edge values, against the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from vyre_conformance.build import (
    BOOL,
    F32,
    F64,
    GID,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    U8,
    U16,
    U32,
    launch,
    own,
    program,
    resident,
    step,
)
from vyre_conformance.case import Area
from vyre_conformance.identities import tempting
from vyre_conformance.operator_table import Application, Table, Term, applications
from vyre_conformance.values import (
    EDGE_COUNT,
    Values,
    edges,
    from_bits,
    generator,
    hashed,
    random_bits,
)
from vyre_core import Backend, DataType, Expr

AREA = Area("operators")

# Each literal costs code and each scalar a launch, so only the worst edges are crossed there.
_FEW = 6
# Indices into the edges. With w the width: (MIN, -1, 7), (0, 0, 1) and (-7, w + 1, 0).
_WORST_INTEGERS = ((3, 2, 4), (0, 0, 1), (11, 5, 0))
# (-0, 0, -0), (NaN, 1, 0), (the greatest, NaN, 1) and (-2.5, -1/3, the least subnormal).
_WORST_FLOATS = ((1, 0, 1), (3, 2, 0), (8, 3, 2), (19, 15, 5))
_NUMBERS = (*INTEGERS, F32, F64)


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
    _check_literals(backend, dtype, _worst_picks)


@AREA.case(dtype=DataType, full=True)
def agree_on_crossed_literals(backend: Backend, dtype: DataType) -> None:
    """About a thousand expressions, over which a compiler may take several seconds."""
    _check_literals(backend, dtype, _crossed_picks)


@AREA.case(dtype=_NUMBERS, full=lambda dtype: dtype not in (U32, I32, I64, F32, F64))
def agree_when_one_operand_is_a_literal(backend: Backend, dtype: DataType) -> None:
    """A compiler rewrites x / 7, x * 0 and x + 0, and must keep their meaning."""
    if dtype.is_float:
        values = np.array([0, -0.0, 1, -1, 1.5], dtype.numpy)
    else:
        values = from_bits([0, -1, 2, 7, 1 << (dtype.bits - 1)], dtype)
    items = [item for item in _pairs(dtype) if item.op in ("add", "mul", "div", "rem", "shr")]
    _check_with_a_literal(backend, items, left=values[:0], right=values)


@AREA.case(dtype=DataType, full=True)
def agree_with_a_literal_on_either_side(backend: Backend, dtype: DataType) -> None:
    """Every operator of two operands."""
    values = edges(dtype)
    _check_with_a_literal(backend, _pairs(dtype), left=values[:_FEW], right=values[: 2 * _FEW])


@AREA.case(dtype=_NUMBERS, full=lambda dtype: dtype not in (DataType.I16, I32, I64, F32, F64))
def agree_where_algebra_does_not_hold(backend: Backend, dtype: DataType) -> None:
    """An optimiser must not assume that integers never wrap, or that floats are real numbers."""
    picks = _crossed(EDGE_COUNT, 2)
    columns = {
        name: np.concatenate([edges(dtype)[picks[:, place]], hashed(dtype, 256, name)])
        for place, name in enumerate("abc")
    }
    terms = [
        Term(Application(f"[{text}]", (dtype,), result), expr, list(columns.values()))
        for text, result, expr in tempting(dtype, own("a"), own("b"), own("c"))
    ]
    _check_lanes(backend, terms, columns, dict.fromkeys(columns, dtype))


@AREA.case(dtype=DataType, full=lambda dtype: dtype not in (I8, F32))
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


@AREA.case(dtype=(U8, I8, U16, I16), full=lambda dtype: dtype in (I8, U16))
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


def _check_literals(
    backend: Backend, dtype: DataType, picks: Callable[[Application], Iterable[Sequence[int]]]
) -> None:
    terms = []
    for item in applications(dtype):
        for pick in picks(item):
            values = [edges(kind)[[at]] for kind, at in zip(item.operands, pick, strict=False)]
            literals = [_literal(*pair) for pair in zip(values, item.operands, strict=True)]
            terms.append(Term(item, item.on(literals), values))
    table = Table(terms, rows=1)
    code = program(table.stores(None), writes=table.outputs)
    table.compare(backend, lambda target: launch(target, code, table.blank(), lanes=1))


def _check_with_a_literal(
    backend: Backend, items: Sequence[Application], left: Values, right: Values
) -> None:
    dtype = items[0].operands[0]
    terms, x = [], edges(dtype)
    for item in items:
        for value in np.repeat(left[:, None], x.size, axis=1):
            terms.append(Term(item, item.on([_literal(value, dtype), own("x")]), [value, x]))
        for value in np.repeat(right[:, None], x.size, axis=1):
            terms.append(Term(item, item.on([own("x"), _literal(value, dtype)]), [x, value]))
    _check_lanes(backend, terms, {"x": x}, {"x": dtype})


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


def _worst_picks(item: Application) -> Iterable[Sequence[int]]:
    """A few rows of indices into the edges for each application, to keep the program small."""
    source = item.operands[0]
    if item.op == "cast" and item.result is source:
        # This changes nothing, so it shows how each literal is written.
        return [(at,) for at in range(EDGE_COUNT // 2 if source.bits == 64 else 2 * _FEW)]
    if len(item.operands) == 2 and item.operands[1] is not source:
        return []
    return _WORST_FLOATS if source.is_float else _WORST_INTEGERS


def _crossed_picks(item: Application) -> Iterable[Sequence[int]]:
    if len(item.operands) == 1:
        return _crossed(EDGE_COUNT if item.operands[0].is_float else 2 * _FEW, 1)
    if len(item.operands) == 2 and item.operands[0] is not item.operands[1]:
        # A count of another type: -1, the sign bit and one past its width.
        return [(4, 2), (3, 3), (3, 5)]
    return _crossed(_FEW, 2)


def _pairs(dtype: DataType) -> list[Application]:
    return [item for item in applications(dtype) if item.operands == (dtype, dtype)]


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
