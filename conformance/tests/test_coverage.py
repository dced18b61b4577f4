"""What the written cases exercise, found by running them on the mutants' wrappers, unmutated."""

from itertools import product

import pytest

from vyre_conformance.cases import all_cases
from vyre_core import Backend, DataType
from vyre_core.plugin import ATOMICS, LANE_VALUES, OPERATORS, statements, walk

from .mutants.wrappers import Planner


class Watcher(Planner):
    def __init__(self):
        super().__init__()
        self.launched = set()

    def dispatch(self, step):
        self.launched.add(step.program)
        super().dispatch(step)


def programs_by_case(level):
    """Runs the cases that start at a level. Each must pass: the wrappers have no fault."""
    watcher, found = Watcher(), {}
    with Backend(watcher) as backend:
        for case in all_cases(level):
            if case.level == level and not case.area.startswith("random"):
                found[case] = watcher.launched = set()
                case.check(backend)
                backend.synchronize()
    return found


@pytest.fixture(scope="module")
def quick():
    return programs_by_case("quick")


@pytest.fixture(scope="module")
def programs(quick):
    return set().union(*quick.values())


def check_needs(found):
    for case, programs in found.items():
        assert case.needs == set().union(*(code.capabilities for code in programs)), case.id


def test_quick_cases_pass_unmutated_and_declare_exactly_what_they_need(quick):
    check_needs(quick)


@pytest.mark.slow
def test_full_cases_pass_unmutated_and_declare_exactly_what_they_need():
    check_needs(programs_by_case("full"))


def test_the_quick_level_has_every_operator_on_every_type_that_it_takes(programs):
    roots = (arg for code in programs for node in statements(code.body) for arg in node.args)
    seen = {
        (expr.op, *(arg.dtype for arg in expr.args), expr.dtype)
        for expr in walk(roots)
        if any(arg.op == "load" for arg in expr.args)
    }
    integers = [dtype for dtype in DataType if dtype.is_integer]
    wanted = set()
    for row in OPERATORS.values():
        for dtype in row.types:
            roles = {"T": [dtype], "bool": [DataType.BOOL], "integer": integers}
            roles["target"] = [t for t in row.types if row.name == "cast" or t.bits == dtype.bits]
            choices = [roles.get(role, [role]) for role in (*row.operands, row.result)]
            wanted.update(product([row.name], *choices))
    assert wanted - seen == set()


def test_the_quick_level_has_every_atomic_on_every_type_and_in_both_memories(programs):
    used = [
        (node.op, buffer)
        for code in programs
        for node in statements(code.body)
        for buffer in code.buffers
        if node.op in ATOMICS and buffer.name == node.name
    ]
    by_type = {(row.name, dtype) for row in ATOMICS.values() for dtype in row.types}
    assert {(op, buffer.dtype) for op, buffer in used if buffer.is_bound} == by_type
    assert {op for op, buffer in used if buffer.kind == "workgroup"} == set(ATOMICS)


def test_the_quick_level_has_every_lane_value_and_statement(programs):
    flow = {"let", "assign", "if", "loop", "while", "break", "continue", "return", "barrier"}
    ops = set().union(*(code.ops for code in programs))
    assert {*LANE_VALUES, *flow, "buffer_len", "scalar"} - ops == set()


def test_the_quick_level_has_a_scalar_of_every_type(programs):
    assert {scalar.dtype for code in programs for scalar in code.scalars} == set(DataType)
