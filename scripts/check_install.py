"""Installs the last commit in each way that the manual offers, into clean environments.

    python scripts/check_install.py [ROUTE ...]

It needs git, a package index, an OpenCL driver, and the packages build, click, setuptools and uv.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[1]
# Run by `python -c`, with a package's name. It finds an import that is not declared.
IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, sys.argv[1] + "."):
    importlib.import_module(module.name)
"""


class Environment:
    """A new virtual environment beside a clone, which sees nothing of the checkout."""

    def __init__(self, clone: Path, *, pip: bool = False) -> None:
        self.clone = clone
        self.folder = Path(tempfile.mkdtemp(dir=clone.parent))
        venv = self.folder / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        self._python = venv / "bin" / "python"
        self._variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("VYRE_", "PYTHON"))
        }
        self._variables["PATH"] = f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self._variables["VYRE_CACHE_DIR"] = str(self.folder / "cache")
        if pip:
            self.run("python -m ensurepip")

    def run(self, command: str, expect: str = "", status: int = 0) -> None:
        """Run a shell command, which must exit with `status` and print `expect`."""
        done = subprocess.run(
            command, shell=True, cwd=self.folder, env=self._variables, capture_output=True
        )
        output = (done.stdout + done.stderr).decode()
        if done.returncode != status or expect not in output:
            raise click.ClickException(
                f"{command}\nWanted exit status {status} and {expect!r}. "
                f"Got {done.returncode} and:\n{output}"
            )

    def install(self, *requirements: Path | str) -> None:
        """Install with uv."""
        # Without --python, `python -m uv` installs into the environment that runs it.
        uv = [sys.executable, "-m", "uv", "pip", "install", "--python", self._python]
        self.run(shlex.join(map(str, [*uv, *requirements])))

    def check_readme(self, *backends: str) -> None:
        """Run the demo and the README's example on each backend."""
        (self.folder / "example.py").write_text(readme_block(self.clone, "python"), "utf-8")
        printed = readme_block(self.clone, "text")
        for backend in backends:
            self.run(f"VYRE_BACKEND={backend} vyre demo", "OK: all")
            self.run(f"VYRE_BACKEND={backend} python example.py", printed)


def readme_block(clone: Path, language: str) -> str:
    """The README's first block in that language."""
    blocks: list[str] = re.findall(
        rf"```{language}\n(.*?)```", (clone / "README.md").read_text("utf-8"), re.S
    )
    return blocks[0]


@cache
def built(clone: Path) -> dict[str, Path]:
    """Every wheel by its package's name. As in tox, each is built from its sdist."""
    dist = clone.parent / "dist"
    build = [sys.executable, "-m", "build", "--quiet", "--no-isolation", "--outdir", str(dist)]
    env = Environment(clone)
    for project in [*clone.glob("*/pyproject.toml"), clone / "pyproject.toml"]:
        env.run(shlex.join([*build, str(project.parent)]))
    return {wheel.name.split("-")[0]: wheel for wheel in dist.glob("*.whl")}


def path(clone: Path) -> None:
    """The README's first command, as typed."""
    env = Environment(clone, pip=True)
    command = readme_block(clone, "sh").splitlines()[0]
    env.run(f"cd {shlex.quote(str(clone))} && {command}", "Backend: cpu")
    env.check_readme("reference", "cpu")


def git_pip(clone: Path) -> None:
    """pip, from a git URL, with extras."""
    env = Environment(clone, pip=True)
    url = clone.as_uri().replace("file://", "file://localhost")  # An old pip wants a host.
    env.run(f"python -m pip install --no-compile 'vyre[opencl,dask] @ git+{url}'")
    env.check_readme("reference", "cpu", "opencl", "dask:inner=reference")


def git_uv(clone: Path) -> None:
    """uv, from a git URL, with extras."""
    env = Environment(clone)
    env.install(f"vyre[cuda13,opencl,dask] @ git+{clone.as_uri()}")
    env.run("python -c 'import vyre_cuda.driver'")
    env.check_readme("reference", "cpu", "opencl", "dask:inner=reference")


def wheels(clone: Path) -> None:
    """pip, from wheels that have their licence and their marker for type checkers."""
    for package, wheel in built(clone).items():
        with zipfile.ZipFile(wheel) as archive:
            names = {Path(name).name for name in archive.namelist()}
        wanted = {"LICENSE"} if package == "vyre" else {"LICENSE", "py.typed"}
        if missing := wanted - names:
            raise click.ClickException(f"{wheel.name} lacks {sorted(missing)}.")
    env = Environment(clone, pip=True)
    files = [str(wheel) for package, wheel in built(clone).items() if package != "vyre_cuda"]
    env.run(f"python -m pip install --no-compile {shlex.join(files)}")
    env.check_readme("reference", "cpu", "opencl", "dask:inner=reference")


def members_needed(wheel: Path, wheels: dict[str, Path]) -> list[Path]:
    """The wheels of Vyre that one requires. Left to its name, each would be sought on the index."""
    (distribution,) = metadata.distributions(path=[str(wheel)])
    names = re.findall(r"^vyre-(\w+)==[^;\n]*$", "\n".join(distribution.requires or ()), re.M)
    return [wheels[f"vyre_{name}"] for name in names]


def alone(clone: Path) -> None:
    """Each member with only what it declares."""
    wheel = built(clone)
    checks = {
        "vyre_core": ("vyre demo", "in a clone of Vyre", 2),
        "vyre_reference": ("vyre demo", "OK: all", 0),
        "vyre_cpu": ("vyre demo", "Backend: cpu", 0),
        "vyre_cuda": ("vyre backends", "vyre-cuda", 0),
        "vyre_opencl": ("vyre demo --backend opencl", "OK: all", 0),
        "vyre_dask": ("vyre backends", "dask", 0),
        "vyre_algorithms": ("vyre graph --help", "components", 0),
        "vyre_autodiff": ("python -c 'import vyre_autodiff as a; print(a.__all__)'", "to_jax", 0),
        "vyre_conformance": (
            "vyre conform --backend reference -k names --html r.html",
            "passes",
            0,
        ),
    }
    for package, check in checks.items():
        env = Environment(clone)
        extra = "[cuda12]" if package == "vyre_cuda" else ""
        env.install(f"{wheel[package]}{extra}", *members_needed(wheel[package], wheel))
        env.run(shlex.join(["python", "-c", IMPORT_ALL, package]))
        env.run(*check)


def pocl(clone: Path) -> None:
    """A CPU driver from a wheel, with the system's drivers hidden."""
    env = Environment(clone)
    env.install(f"{clone}[opencl]")
    (env.folder / "no-drivers").mkdir()
    demo = "OCL_ICD_VENDORS=no-drivers vyre demo --backend opencl"
    env.run(demo, "BackendUnavailable", status=2)
    env.install("pyopencl[pocl]")
    env.run(demo, "OK: all")


def template(clone: Path) -> None:
    """The template backend in a folder of its own, tested by the commands of its guide."""
    env = Environment(clone, pip=True)
    shutil.copytree(clone / "examples" / "vyre_c", env.folder / "backend")
    guide = (clone / "docs" / "plugins.md").read_text("utf-8")
    (commands,) = re.findall(r"```sh\n([^`]*VYRE_URL[^`]*)\n```", guide)
    script = commands.replace("/PATH", str(clone)).replace("\n", " && ")
    env.run(f"cd backend && {script} -k names", "passes")


ROUTES: dict[str, Callable[[Path], None]] = {
    route.__name__: route for route in (path, git_pip, git_uv, wheels, alone, pocl, template)
}


@click.command()
@click.argument("routes", nargs=-1, type=click.Choice(list(ROUTES)))
def main(routes: tuple[str, ...]) -> None:
    """Try those ways to install, or all of them."""
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder) / "vyre"
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        for route in routes or ROUTES:
            began = time.monotonic()
            ROUTES[route](clone)
            click.echo(f"{route}: OK in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
