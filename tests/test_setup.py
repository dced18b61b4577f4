"""The metapackage's setup.py runs beside the builds of its members."""

import configparser
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[1]


def test_a_build_folder_loses_its_stale_modules_and_keeps_the_rest(tmp_path, monkeypatch):
    for name in ("setup.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    member = tmp_path / "vyre_core"
    for name in ("pyproject.toml", "src/a/kept.py", "build/lib/a/kept.py", "build/lib/a/stale.py"):
        (member / name).parent.mkdir(parents=True, exist_ok=True)
        (member / name).touch()
    monkeypatch.setitem(sys.modules, "setuptools", SimpleNamespace(setup=dict))
    runpy.run_path(str(tmp_path / "setup.py"))
    assert [path.name for path in (member / "build/lib/a").iterdir()] == ["kept.py"]


def test_a_build_deletes_only_vyres_earlier_builds(tmp_path):
    others = {"notes.txt", "vyre_mine-1.0-py3-none-any.whl", "numpy-2.0.tar.gz"}
    (tmp_path / "dist").mkdir()
    for name in (*others, "vyre-0.0.9.tar.gz", "vyre_core-0.0.9-py3-none-any.whl"):
        (tmp_path / "dist" / name).touch()
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini")
    _, *arguments = shlex.split(tox["testenv:build"]["commands_pre"])
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    assert {path.name for path in (tmp_path / "dist").iterdir()} == others
