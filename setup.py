"""Points the metapackage at its members, which are on no index. The rest is in pyproject.toml."""

import tomllib
from pathlib import Path

from setuptools import setup

ROOT = Path(__file__).resolve().parent
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]


def member(requirement: str, folder: str) -> str:
    """The member's folder if it is here, or else (as in an sdist) its wheel of this version."""
    path = ROOT / folder
    if not (path / "pyproject.toml").is_file():
        return f"{requirement}=={VERSION}"
    # setuptools packs whatever an earlier build left here, even modules deleted since.
    # The others must stay, because uv may be building the member at this moment.
    built = path / "build" / "lib"
    for module in built.rglob("*.py"):
        if not (path / "src" / module.relative_to(built)).exists():
            module.unlink(missing_ok=True)
    return f"{requirement} @ {path.as_uri()}"


setup(
    install_requires=[
        member("vyre-core", "vyre_core"),
        member("vyre-reference", "vyre_reference"),
        member("vyre-cpu", "vyre_cpu"),
        member("vyre-conformance", "conformance"),
        member("vyre-algorithms", "vyre_algorithms"),
        member("vyre-autodiff", "vyre_autodiff"),
    ],
    extras_require={
        "cuda": [member("vyre-cuda[cuda12]", "vyre_cuda")],
        "cuda13": [member("vyre-cuda[cuda13]", "vyre_cuda")],
        "opencl": [member("vyre-opencl", "vyre_opencl")],
        "dask": [member("vyre-dask", "vyre_dask")],
    },
)
