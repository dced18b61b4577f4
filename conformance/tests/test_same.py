"""`assert_same`, and the jobs that failed cases carry."""

import subprocess
import sys

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance import Mismatch, assert_same
from vyre_conformance.build import U32, own, program, put, step, u32
from vyre_conformance.case import Case
from vyre_conformance.compare import expect, expect_bits
from vyre_conformance.mirror import Mirror
from vyre_conformance.recording import WrappedReference
from vyre_conformance.reproduce import job_for_failure

INCREMENT = program([put("x", vy.Expr.add(own("x"), u32(1)))], writes={"x": U32}, name="increment")


class TwiceOver(WrappedReference):
    """Runs `INCREMENT` twice for each launch of it."""

    def launch(self, kernel, launch):
        for _ in range(2 if launch.program == INCREMENT else 1):
            super().launch(kernel, launch)


@pytest.fixture
def faulty():
    with vy.Backend(TwiceOver(), "faulty") as backend:
        yield backend


def solve(backend):
    x = backend.zeros((2, 3), vy.u32)
    backend.run([step(INCREMENT, x[1])])
    return {"name": "solve", "parts": [(7, np.nan, b"ab", None), x]}


def test_equal_results_pass_and_an_open_backend_stays_open():
    assert_same(solve, "reference")
    with vy.open_backend("reference", subgroup_size=4) as backend:
        assert_same(lambda each: each.device.subgroup_size, backend)
        backend.synchronize()


def test_a_difference_is_explained(faulty):
    with pytest.raises(Mismatch) as caught:
        assert_same(solve, faulty)
    assert str(caught.value).splitlines() == [
        "faulty differs from the reference.",
        "result['parts'][1]: 3 of 6 elements differ, first [1, 0]",
        "  got      0x00000002 (2)",
        "  expected 0x00000001 (1)",
    ]


@pytest.mark.parametrize(
    ("got", "expected", "words"),
    [
        (0.0, -0.0, "0x8000000000000000"),
        (np.float32(1), np.float64(1), "float32"),
        (np.zeros((1, 2)), np.zeros(2), "(1, 2)"),
        (2**70, 2**70 + 1, str(2**70)),
        (True, 1, "True"),
        (None, 1, "None"),
        (b"ab", b"ac", "0x63"),
        ([1], [1, 1], "sequence of 2"),
        ({"a": 1}, {"b": 1}, "'b'"),
        ([0] * 8, [1] * 8, "3 more"),
    ],
)
def test_bits_types_and_structure_all_count(faulty, got, expected, words):
    with pytest.raises(Mismatch) as caught:
        assert_same(lambda backend: got if backend is faulty else expected, faulty)
    assert words in str(caught.value)


def test_a_host_array_that_both_runs_fill_is_not_compared_with_itself(faulty):
    out = np.zeros(1, np.uint32)

    def fill(backend):
        backend.run([vy.fill(out, 0), step(INCREMENT, out)])
        return out

    with pytest.raises(Mismatch):
        assert_same(fill, faulty)


@pytest.mark.parametrize("result", [None, [], {"a": (None, b"")}, {1}, np.array([object()])])
def test_a_result_with_nothing_to_compare_is_refused(faulty, result):
    with pytest.raises(vy.InvalidInput):
        assert_same(lambda backend: result, faulty)


def test_importing_the_package_does_not_import_numpy():
    code = "import sys, vyre_conformance; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def read_later(backend):
    mirror = Mirror(backend)
    x, twin = mirror.array("x", 4)
    mirror.check([step(INCREMENT, x)], lambda: np.add(twin, 1, out=twin))


def prepared_on_borrowed(backend):
    host = np.zeros(4, np.uint32)
    backend.prepare([vy.fill(host, vy.param("start")), step(INCREMENT, host)])(start=5)
    expect_bits("host", host, [6] * 4)


@pytest.mark.parametrize("check", [read_later, prepared_on_borrowed])
def test_a_failed_case_carries_a_job_that_fails_only_where_the_fault_is(faulty, check):
    case = Case("sample", "case", check, frozenset())
    with vy.open_backend("reference") as sound:
        job = job_for_failure(case, faulty)
        assert job.run(sound)[0].tolist() == job.expected[0].tolist()
    assert (job.run(faulty)[0] - job.expected[0]).tolist() == [1] * 4


class MixesUpRanges(WrappedReference):
    """Takes all the ranges of a call from the memory of its first."""

    first = None

    def wait(self):
        self.first = None
        super().wait()

    def read(self, memory, byte_offset, into):
        self.first = self.first or [memory]
        super().read(self.first[0], byte_offset, into)


def test_a_fault_in_reading_ranges_does_not_spoil_the_data_of_its_job():
    def check(backend):
        backend.run([], read=[backend.array([1], vy.u8), backend.array([2], vy.u8)])

    with vy.Backend(MixesUpRanges()) as backend:
        job = job_for_failure(Case("sample", "case", check, frozenset()), backend)
    assert [result.tolist() for result in job.expected] == [[1], [2]]


def test_no_job_is_offered_that_would_pass(faulty):
    def check(backend):
        backend.run([vy.fill(backend.zeros(1, vy.u32), 1)])
        expect(False, "not the call's fault")

    assert job_for_failure(Case("sample", "case", check, frozenset()), faulty) is None
