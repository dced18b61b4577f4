import re
import tomllib
from pathlib import Path

import vyre_core as vy

ROOT = Path(__file__).resolve().parents[1]


def test_all_distributions_have_and_require_one_version():
    files = [ROOT / "pyproject.toml", *ROOT.glob("*/pyproject.toml")]
    projects = [tomllib.loads(file.read_text("utf-8"))["project"] for file in files]
    assert {"vyre", "vyre-core", "vyre-opencl", "vyre-dask"} <= {p["name"] for p in projects}
    required = " ".join(need for project in projects for need in project.get("dependencies", []))
    assert {project["version"] for project in projects} == {vy.__version__}
    assert set(re.findall(r"vyre-\w+==(\S+)", required)) == {vy.__version__}


def test_the_metapackage_can_install_every_member():
    folders = re.findall(r'member\("[^"]+", "(\w+)"\)', (ROOT / "setup.py").read_text("utf-8"))
    assert set(folders) == {file.parent.name for file in ROOT.glob("*/pyproject.toml")}


def test_every_distribution_names_the_pythons_that_tox_tests():
    tested = set(re.findall(r"\bpy3(\d+)", (ROOT / "tox.ini").read_text("utf-8")))
    for file in [ROOT / "pyproject.toml", *ROOT.glob("*/pyproject.toml")]:
        assert set(re.findall(r"Python :: 3\.(\d+)", file.read_text("utf-8"))) == tested, file
