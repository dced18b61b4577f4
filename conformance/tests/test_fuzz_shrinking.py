"""A planted fault is found, shrunk, explained and saved."""

from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.build import GID, U32, own, program, u32
from vyre_conformance.compare import Mismatch
from vyre_conformance.fuzz import Trial, check, random_program, random_sequence
from vyre_conformance.fuzz.shrink import shrink
from vyre_conformance.fuzz.trial import Launch, View
from vyre_conformance.recording import WrappedReference
from vyre_core import Expr, Node


class RotatesTheWrongWay(WrappedReference):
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
        op = "rotl" if expr.op == "rotr" else expr.op
        return replace(expr, op=op, args=tuple(map(self.expr, expr.args)))


class NeverCountsRounds(WrappedReference):
    def launch(self, kernel, launch):
        super().launch(kernel, replace(launch, round_index=0))


class KeepsFirstScalars(WrappedReference):
    def __init__(self):
        super().__init__()
        self.seen = {}

    def launch(self, kernel, launch):
        key = (launch.program, launch.label, *(id(binding.memory) for binding in launch.bindings))
        first = self.seen.setdefault(key, launch)
        super().launch(kernel, replace(launch, scalars=first.scalars))


def first_failure(backend, generate):
    for seed in range(30):
        try:
            check(generate(seed, backend.device), backend, seconds=600)
        except Mismatch as mismatch:
            return seed, mismatch
    pytest.fail("No trial found the fault.")


def shrunk_lines(mismatch):
    return str(mismatch).split("Shrunk to:\n")[1].splitlines()


def same_bits(first, second):
    return [array.tobytes() for array in first] == [array.tobytes() for array in second]


@pytest.mark.parametrize(
    ("driver", "generate", "culprit", "most_lines"),
    [
        (RotatesTheWrongWay, random_program, "rotr(", 5),
        (NeverCountsRounds, random_sequence, "round_index", 6),
    ],
)
def test_a_fault_shrinks_to_a_few_nodes_and_its_job_shows_it_again(
    driver, generate, culprit, most_lines, tmp_path
):
    with vy.Backend(driver()) as faulty, vy.open_backend("reference:check=true") as checker:
        seed, mismatch = first_failure(faulty, generate)
        assert str(mismatch).startswith(f"{generate.__name__}({seed}) differs")
        lines = shrunk_lines(mismatch)
        (line,) = (line for line in lines if culprit in line)
        assert len(lines) <= most_lines
        assert line.count("(") <= 8
        for part in ("first lane", "input ", "got ", "expected "):
            assert part in str(mismatch)
        mismatch.job.save(tmp_path / "fault.vyre")
        job = vy.Job.load(tmp_path / "fault.vyre")
        assert same_bits(job.run(checker), job.expected)
        assert not same_bits(job.run(faulty), job.expected)


def test_a_fault_of_the_second_call_is_found():
    with vy.Backend(KeepsFirstScalars()) as faulty:
        text = str(first_failure(faulty, random_sequence)[1])
    assert "after call 2" in text
    assert " then " in text


def test_shrinking_does_not_make_a_race():
    """Putting a literal for the index would keep the fault, but all lanes would write there."""
    store = Node.store("y", Expr.add(GID, u32(1)), Expr.rotr(own("x"), u32(1)))
    code = program([store], {"x": U32}, {"y": U32})
    arrays = {"x": np.arange(8, dtype="u4"), "y": np.zeros(8, "u4")}
    trial = Trial("shifted", arrays, (Launch(code, (View("x", U32, 0, 8), View("y", U32, 0, 8))),))
    with vy.Backend(RotatesTheWrongWay()) as faulty, pytest.raises(Mismatch) as caught:
        check(trial, faulty)
    with vy.open_backend("reference:check=true") as checker:
        assert caught.value.job.run(checker)


@pytest.mark.parametrize(("attempts", "seconds", "runs"), [(5, 600, 5), (5, 0, 0)])
def test_shrinking_keeps_to_its_budget(attempts, seconds, runs):
    tried = []
    with vy.open_backend("reference") as backend:
        trial = random_program(0, backend.device)
    assert shrink(trial, tried.append, attempts, seconds) is trial
    assert len(tried) == runs
