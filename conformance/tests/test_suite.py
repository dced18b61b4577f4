"""The suite's own promises: its matrix, its names, and how pytest reaches it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from vyre_conformance import exact
from vyre_conformance.cases import all_cases
from vyre_conformance.cases.matrix import matrix_programs
from vyre_conformance.recording import WrappedReference, suite_programs
from vyre_core import Backend, DeviceLost


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-q", "--pyargs", "vyre_conformance", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_matrix_programs_are_those_that_the_matrix_runs():
    cases = [case for case in all_cases("quick") if case.area == "matrix"]
    assert set(suite_programs(cases)) == set(matrix_programs())


def test_case_ids_are_distinct():
    ids = [case.id for case in all_cases()]
    assert len(ids) == len(set(ids))


def test_the_exact_fma_rounds_once():
    third = np.array([0xBEAAAAAB], np.uint32).view(np.float32)
    assert exact.fma(third, 0.75, 0.25)[0] == -(2.0**-27)
    # The sum is a hair under a tie, which f64 would round onto and then up to even.
    a, b = np.float32([1 + 2**-23]), (1 - 2**-23) * 2**-24
    assert exact.fma(a, b, 1 + 2**-23)[0] == a[0]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("absent", "No backend is named 'absent'"), ("reference:colour=red", "no option 'colour'")],
)
def test_naming_a_backend_that_cannot_open_fails_with_its_reason(tmp_path, name, reason):
    result = run_pytest(tmp_path, "--vyre-backend", name, "-k", "transfers")
    assert result.returncode == 1
    assert reason in result.stdout
    assert "skipped" not in result.stdout


def test_the_suite_runs_outside_a_clone_with_another_subgroup_size(tmp_path):
    result = run_pytest(tmp_path, "--vyre-backend", "reference:subgroup_size=1", "-k", "subgroups")
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout


@pytest.mark.parametrize("name", ["does_not_wrap_at_the_sign_bit", "any_workgroup[u32-1]"])
def test_the_largest_launches_fit_a_device_with_a_small_grid(name):
    driver = WrappedReference()
    limits = replace(driver.device.limits, max_grid=(65535, 65535, 65535))
    driver.device = replace(driver.device, limits=limits)
    (case,) = (case for case in all_cases() if case.id.endswith(name))
    with Backend(driver) as backend:
        case.check(backend)
        assert backend.stats().launches


@pytest.mark.parametrize(("device", "word"), [("cpu", "waves"), ("gpu", "tiles")])
def test_the_tiling_case_reaches_a_driver_as_tiled_launches(device, word):
    class Stopping(WrappedReference):
        def launch(self, kernel, launch):
            raise DeviceLost(launch.label, "stop here.")

    (case,) = (case for case in all_cases("quick") if case.area == "tiling")
    backend = Backend(Stopping(lower=device), optimize=True, tile=True)
    with backend, pytest.raises(DeviceLost, match=f" in {word} of"):
        case.check(backend)
