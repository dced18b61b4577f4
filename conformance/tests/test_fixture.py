"""The `vyre_backend` fixture, in a user's own tests."""

import subprocess
import sys

import pytest

RACY = """\
import vyre_core as vy

@vy.kernel
def last_wins(out: vy.Write[vy.i32]):
    out[0] = vy.gid_x()

def test_it(vyre_backend):
    last_wins(vyre_backend.zeros(4, vy.i32))
"""


@pytest.mark.parametrize(
    ("options", "fails"), [([], True), (["--vyre-backend=reference:check=false"], False)]
)
def test_a_race_fails_a_test_unless_the_checker_is_turned_off(tmp_path, options, fails):
    (tmp_path / "test_racy.py").write_text(RACY)
    command = [sys.executable, "-m", "pytest", "-q", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, "a race on element 0" in result.stdout) == (fails, fails)
