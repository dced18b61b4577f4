"""The operator cases trust the reference, so each operator of it is held to a scalar model."""

from itertools import product

import numpy as np
import pytest

from vyre_conformance.build import launch, own, program, put
from vyre_conformance.compare import expect_bits
from vyre_conformance.operator_table import applications
from vyre_conformance.values import EDGE_COUNT, edges, hashed, random_bits
from vyre_core import DataType, open_backend

from .scalar_model import evaluate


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


@pytest.mark.parametrize("dtype", DataType, ids=str)
def test_the_reference_agrees_with_exact_arithmetic(dtype):
    with open_backend("reference") as reference:
        for item in applications(dtype):
            inputs = inputs_for(item)
            types = dict(zip(inputs, item.operands, strict=True))
            columns = [inputs[name].astype(kind.numpy).tolist() for name, kind in types.items()]
            values = [evaluate(item, row) for row in zip(*columns, strict=True)]
            expected = np.array([np.nan if x != x else x for x in values], item.result.storage)

            body = [put("out", item.on([own(name) for name in types]))]
            code = program(body, types, {"out": item.result})
            blank = hashed(item.result, expected.size, "blank")
            got = launch(reference, code, [*inputs.values(), blank])[-1]
            expect_bits(str(item), got, expected, inputs)
