"""A script that leaves its backend open still shows a failure."""

import subprocess
import sys

import pytest

SCRIPT = """\
import os, sys
import vyre_core as vy

@vy.kernel
def positive(a: vy.Read[vy.f32]):
    assert a[vy.index()] > 0

backend = vy.open_backend("reference")
positive(backend.zeros(3, vy.f32))
"""


@pytest.mark.parametrize(
    ("ending", "times"),
    [
        ("", 1),
        ("raise KeyboardInterrupt", 0),
        ("backend.close()", 1),
        ("if os.fork(): os.wait()", 1),
    ],
)
def test_a_normal_exit_shows_a_failure_once(tmp_path, ending, times):
    (script := tmp_path / "script.py").write_text(SCRIPT + ending)
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert ended.stderr.count("An assertion failed: a[vy.index()] > 0") == times
