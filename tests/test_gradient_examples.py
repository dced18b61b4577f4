"""The examples of gradients find again what their data was made from."""

import re

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import fit_diffusion
import vyre_core as vy
import waveform_inversion

pytestmark = pytest.mark.slow


def test_the_fit_finds_the_coefficient_of_the_exact_solution():
    result = CliRunner().invoke(fit_diffusion.main, ["--backend", "cpu"], catch_exceptions=False)
    found, runs = re.match(r"coefficient: (\S+) after (\d+) ", result.output).groups()
    assert float(found) == pytest.approx(0.7, abs=0.005)
    assert int(runs) < 25


def test_the_inversion_finds_the_speeds():
    truth = waveform_inversion.body(32)
    with vy.open_backend("cpu") as backend:
        found, share = waveform_inversion.invert(backend, truth, 20)
    assert share < 0.001
    assert np.linalg.norm(found - truth) < 0.5 * np.linalg.norm(waveform_inversion.WATER - truth)


def test_the_inversion_writes_its_picture_and_keeps_it_after_an_error(tmp_path):
    arguments = [str(tmp_path / "picture"), "--size", "32", "--iterations", "3", "--backend"]
    result = CliRunner().invoke(waveform_inversion.main, [*arguments, "cpu"])
    assert (result.exit_code, "the misfit fell" in result.output) == (0, True)
    failed = CliRunner().invoke(waveform_inversion.main, [*arguments, "absent"])
    assert (failed.exit_code, "Fix: " in failed.output) == (2, True)
    with Image.open(tmp_path / "picture") as picture:
        red, _, blue = picture.getpixel((384 + 157, 161))  # the middle of the fast disc, as found
        assert red > blue + 30
