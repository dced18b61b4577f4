"""The suite fails on a driver with one fault, and says what differed."""

from dataclasses import replace

import pytest

from vyre_conformance.cases import all_cases
from vyre_conformance.compare import Mismatch
from vyre_conformance.recording import WrappedReference
from vyre_core import Backend, DataType, Expr


class DirtyMemory(WrappedReference):
    def allocate(self, nbytes):
        memory = super().allocate(nbytes)
        if nbytes:
            self.write(memory, nbytes - 1, memoryview(b"\x01"))
        return memory


class AlignedReads(WrappedReference):
    def read(self, memory, byte_offset, into):
        super().read(memory, byte_offset & ~3, into)


class FrozenRound(WrappedReference):
    def launch(self, kernel, launch):
        super().launch(kernel, replace(launch, round_index=launch.round_index % 32))


class WholeWorkgroups(WrappedReference):
    def launch(self, kernel, launch):
        lanes = (launch.grid[0] * launch.program.workgroup[0], *launch.lanes[1:])
        super().launch(kernel, replace(launch, lanes=lanes))


class AlignedBindings(WrappedReference):
    def launch(self, kernel, launch):
        bindings = tuple(replace(b, byte_offset=b.byte_offset & ~15) for b in launch.bindings)
        super().launch(kernel, replace(launch, bindings=bindings))


class StaleScalars(WrappedReference):
    def __init__(self):
        super().__init__()
        self.seen = {}

    def launch(self, kernel, launch):
        scalars = self.seen.setdefault((launch.program, launch.label), launch.scalars)
        super().launch(kernel, replace(launch, scalars=scalars))


class Miscompiler(WrappedReference):
    """Passes each expression of a program through `change`."""

    def compile(self, program):
        wrong = replace(program, body=self.block(program.body))
        return wrong, super().compile(wrong)

    def launch(self, kernel, launch):
        super().launch(kernel[1], replace(launch, program=kernel[0]))

    def block(self, nodes):
        return tuple(
            replace(n, args=tuple(map(self.expr, n.args)), blocks=tuple(map(self.block, n.blocks)))
            for n in nodes
        )

    def expr(self, expr):
        return self.change(replace(expr, args=tuple(map(self.expr, expr.args))))


class UnfusedFma(Miscompiler):
    def change(self, expr):
        return Expr.add(Expr.mul(*expr.args[:2]), expr.args[2]) if expr.op == "fma" else expr


class MinBySelect(Miscompiler):
    def change(self, expr):
        if expr.op == "min" and expr.dtype.is_float:
            return Expr.select(Expr.lt(*expr.args), *expr.args)
        return expr


class NarrowedIndex(Miscompiler):
    def change(self, expr):
        if expr.op == "load":
            return Expr.load(expr.name, Expr.cast(expr.args[0], DataType.U32))
        return expr


def run_cases(driver, prefix):
    with Backend(driver) as backend:
        for case in all_cases():
            if case.id.startswith(prefix):
                case.check(backend)


@pytest.mark.parametrize(
    ("driver", "prefix"),
    [
        (DirtyMemory, "lifetime"),
        (AlignedReads, "ranges"),
        (FrozenRound, "matrix.every_round"),
        (WholeWorkgroups, "geometry"),
        (AlignedBindings, "lanewise"),
        (StaleScalars, "scalars"),
        (UnfusedFma, "numerics"),
        (UnfusedFma, "operators.agree_on_values_from_buffers[f64]"),
        (MinBySelect, "operators.agree_on_literals[f32]"),
        (MinBySelect, "operators.agree_on_scalars[f32]"),
        (NarrowedIndex, "bounds"),
    ],
)
def test_a_fault_is_caught(driver, prefix):
    with pytest.raises(Mismatch):
        run_cases(driver(), prefix)


def test_a_failure_shows_the_operator_the_lane_its_inputs_and_both_values():
    with pytest.raises(Mismatch) as caught:
        run_cases(MinBySelect(), "operators.agree_on_values_from_buffers[f32]")
    lines = [line.strip() for line in str(caught.value).splitlines()]
    assert lines[0] == "These differ from the reference: min(f32, f32) -> f32"
    assert lines[1].endswith("first lane 64")
    assert lines[2:6] == [
        "input a = 0x80000000 (-0.0)",
        "input b = 0x00000000 (0.0)",
        "got      0x00000000 (0.0)",
        "expected 0x80000000 (-0.0)",
    ]
