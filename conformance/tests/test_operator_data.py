"""Every row of the WebAssembly test suite's numeric data holds on the backend."""

import csv
import os
from collections import defaultdict
from pathlib import Path

import pytest

from vyre_conformance.build import launch, own, program, put
from vyre_conformance.compare import describe_difference
from vyre_conformance.operator_table import Application
from vyre_conformance.values import from_bits
from vyre_core import DataType

DATA = Path(os.environ.get("VYRE_DATA") or Path(__file__).resolve().parents[3] / "shared/data")
TABLE = DATA / "numeric/operators.csv"


def column(rows, name, dtype):
    return from_bits([int(row[name], 16) for row in rows], dtype)


@pytest.mark.skipif(not TABLE.exists(), reason=f"{TABLE} is absent; set VYRE_DATA to its folder")
def test_every_row_holds(vyre_backend):
    groups = defaultdict(list)
    with TABLE.open(newline="") as file:
        for row in csv.DictReader(file):
            operands = (DataType(row["type"]),) * (2 if row["b"] else 1)
            groups[Application(row["op"], operands, DataType(row["result"]))].append(row)
    assert groups

    differences = []
    for item, rows in groups.items():
        types = dict(zip("ab", item.operands, strict=False))
        inputs = {name: column(rows, name, dtype) for name, dtype in types.items()}
        expected = column(rows, "expected", item.result)
        blank = (~expected.view("u4")).view(expected.dtype)
        code = program(
            [put("out", item.on([own(name) for name in types]))], types, {"out": item.result}
        )
        got = launch(vyre_backend, code, [*inputs.values(), blank])[-1]
        differences.append(describe_difference(str(item), got, expected, inputs))
    assert not any(differences), "\n".join(filter(None, differences))
