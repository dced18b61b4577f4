import os
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def vyre(tmp_path):
    """Runs the installed command, which sees the plugins that `install_plugin` has made."""
    script = Path(sysconfig.get_path("scripts")) / "vyre"
    inherited = {key: value for key, value in os.environ.items() if key != "VYRE_BACKEND"}

    def run(*args, **variables):
        env = {**inherited, "PYTHONPATH": str(tmp_path), "COLUMNS": "200", **variables}
        return subprocess.run([script, *args], env=env, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def install_plugin(tmp_path):
    """Lays out a one-module distribution as pip would."""

    def install(name, source):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        info = tmp_path / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[vyre]\n{name} = {name}\n")

    return install


@pytest.fixture
def graphs():
    """The folder of real graphs, which is not part of the repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("VYRE_DATA") or beside) / "graphs"
    if not folder.is_dir():
        pytest.skip("the real graphs are absent: set VYRE_DATA to the folder that holds graphs/")
    return folder
