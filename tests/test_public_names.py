"""public_names.txt is a promise: programs that use those names keep working in every release."""

import importlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROJECTS = [tomllib.loads(file.read_text("utf-8")) for file in ROOT.glob("*/pyproject.toml")]


@pytest.fixture(scope="module")
def names():
    pytest.importorskip("griffe")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts")
        return importlib.import_module("public_names")


@pytest.fixture(params=sorted(project["project"]["name"] for project in PROJECTS))
def member(request, names):
    if not names.is_installed(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def refuse(lines, message):
    if lines:
        pytest.fail("\n".join([message, *(f"  {line}" for line in sorted(lines))]), pytrace=False)


def test_no_public_name_is_removed_or_changed(names, member):
    refuse(
        names.promised()[member] - names.present(member),
        "These are promised, and have gone or changed. Edit their lines in tests/public_names.txt "
        "only if old programs still work, or if users gain and CHANGELOG.md has the upgrade step.",
    )


def test_every_name_that_the_manual_shows_is_listed(names, member):
    refuse(
        names.shown(member) - names.promised()[member],
        "The manual now shows these. To promise them, run: python scripts/public_names.py",
    )


def test_every_public_name_has_a_docstring(names, member):
    bare = [name.path for name in names.shown_names(member) if not name.is_documented]
    refuse(bare, "These have no docstring:")


def test_the_manual_shows_exactly_the_public_modules(names):
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    public = {module for modules in names.MODULES.values() for module in modules}
    assert set(re.findall(r"^::: (\S+)", pages, re.MULTILINE)) == public
