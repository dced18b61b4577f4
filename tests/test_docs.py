"""Runs the manual's `python` blocks. CONTRIBUTING.md gives their conventions."""

import re
import runpy
from pathlib import Path

import pytest

import vyre_core as vy
import vyre_core.plugin

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
OPTIONAL = ("vyre_cuda", "vyre_dask", "egglog", "jax", "torch")


def blocks():
    for page in PAGES:
        program = ""
        for place, (code, output) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
            program = program + code if code.startswith("# continued") else code
            yield pytest.param(program, output, id=f"{page.name}-{place}")


def skip_unless_it_can_run(program):
    for module in OPTIONAL:
        if re.search(rf"^(from|import) {module}\b", program, re.M):
            pytest.importorskip(module)
    if 'open_backend("cuda")' in program:
        try:
            vy.open_backend("cuda").close()
        except vy.BackendUnavailable as error:
            pytest.skip(f"needs a GPU: {error.message}")


def without_locations(text):
    return re.sub(r"\S+\.py:\d+", "FILE:LINE", text)


@pytest.mark.parametrize(("program", "output"), list(blocks()))
def test_a_block_runs_and_prints_what_its_page_shows(
    program, output, vyre_backend, tmp_path, monkeypatch, capsys
):
    skip_unless_it_can_run(program)
    monkeypatch.setenv("VYRE_BACKEND", "cpu")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "block.py"
    script.write_text(program, "utf-8")
    names = runpy.run_path(str(script), run_name="__main__")
    assert without_locations(capsys.readouterr().out).endswith(without_locations(output))
    for name, test in names.items():
        if name.startswith("test_"):
            test(vyre_backend)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).is_file()] == []


def test_the_index_lists_every_page():
    docs = ROOT / "docs"
    listed = {docs / name for name in re.findall(r"\]\(([^)#]+)", (docs / "index.md").read_text())}
    assert set(docs.rglob("*.md")) - listed == {docs / "index.md"}


def test_the_guide_for_backends_shows_every_name_that_plugins_can_import():
    guide = (ROOT / "docs" / "plugins.md").read_text("utf-8")
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", guide, re.S))
    assert set(vyre_core.plugin.__all__) - set(re.findall(r"\w+", code)) == set()
    assert (ROOT / "examples" / "vyre_c" / "tox.ini").read_text("utf-8") in guide
