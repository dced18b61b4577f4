"""Holds only where vyre-cuda is installed without CuPy, so tox names this file there."""

import re


def test_cuda_is_listed_as_unavailable_with_what_to_install(vyre):
    result = vyre("backends")
    assert result.returncode == 0
    assert re.search(r"^cuda +unavailable", result.stdout, re.MULTILINE)
    assert re.search(r"Fix: .*in a clone.*\.\[cuda13\].*\.\[cuda\]", result.stdout)


def test_naming_cuda_exits_2_with_what_to_install(vyre):
    result = vyre("demo", "--backend", "cuda")
    assert result.returncode == 2
    assert re.search(r"Fix: .*in a clone.*\.\[cuda13\].*\.\[cuda\]", result.stderr)
    assert "Traceback" not in result.stderr
