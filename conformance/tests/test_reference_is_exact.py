"""The operator cases trust the reference, so each operator of it is held to a scalar model."""

from itertools import product

import numpy as np
import pytest

from vyre_conformance.build import GID, launch, own, program, put
from vyre_conformance.compare import Mismatch, expect_bits
from vyre_conformance.operator_table import applications
from vyre_conformance.values import EDGE_COUNT, edges, generator, hashed, random_bits
from vyre_core import Backend, DataType, Expr, Node, open_backend

from .mutants import MUTANTS
from .scalar_model import evaluate

OUTPUTS = ("from buffers", "with a literal", "on literals")


def inputs_for(item):
    """Crossed edges, fewer of them for a count of another type or a third operand, then random."""
    kinds = item.operands
    if len(kinds) == 3:
        counts = (12, 12, 12)
    else:
        counts = [EDGE_COUNT if kind is kinds[0] else 9 for kind in kinds]
    picks = np.array(list(product(*map(range, counts))))
    return {
        name: np.concatenate([edges(kind)[at], hashed(kind, 64, name), random_bits(kind, 64, name)])
        for name, kind, at in zip("abc", kinds, picks.T, strict=False)
    }


def check(reference, item):
    """Operands come from buffers, and in a few rows the last or all of them are literals."""
    inputs = inputs_for(item)
    types = dict(zip(inputs, item.operands, strict=True))
    columns = [inputs[name].astype(kind.numpy).tolist() for name, kind in types.items()]
    rows = list(zip(*columns, strict=True))
    values = [evaluate(item, row) for row in rows]
    expected = np.array([np.nan if x != x else x for x in values], item.result.storage)

    loads = [own(name) for name in types]
    body = [put(name, item.on(loads)) for name in OUTPUTS]
    for lane in generator(str(item)).integers(0, len(rows), 4).tolist():
        literals = list(map(Expr.literal, rows[lane], item.operands))
        stores = [
            put("with a literal", item.on([*loads[:-1], literals[-1]])),
            put("on literals", item.on(literals)),
        ]
        body.append(Node.if_then(Expr.eq(GID, Expr.u32(lane)), stores))
    code = program(body, types, dict.fromkeys(OUTPUTS, item.result))
    blanks = [hashed(item.result, len(rows), "blank")] * len(OUTPUTS)
    results = launch(reference, code, [*inputs.values(), *blanks])[len(inputs) :]
    for name, got in zip(OUTPUTS, results, strict=True):
        expect_bits(f"{item} {name}", got, expected, inputs)


@pytest.mark.parametrize("dtype", DataType, ids=str)
def test_the_reference_agrees_with_exact_arithmetic(dtype):
    with open_backend("reference") as reference:
        for item in applications(dtype):
            check(reference, item)


def test_the_model_tells_ties_to_even_from_ties_away():
    (item,) = (item for item in applications(DataType.F64) if item.op == "round")
    with Backend(MUTANTS["ties_rounded_away"].open()) as faulty, pytest.raises(Mismatch):
        check(faulty, item)
