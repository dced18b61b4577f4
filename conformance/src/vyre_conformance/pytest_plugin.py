"""The `--vyre-...` options and the `vyre_backend` fixture."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from vyre_conformance import defaults

if TYPE_CHECKING:
    from vyre_core import Backend


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--vyre-backend`, and the options of the suite."""
    add = parser.getgroup("vyre").addoption
    add(
        "--vyre-backend",
        default="reference",
        metavar="NAME",
        help="the backend of the conformance suite and of the vyre_backend fixture, such as "
        "cuda:device=1 (default: %(default)s)",
    )
    add(
        "--vyre-level",
        choices=defaults.LEVELS,
        default=defaults.LEVEL,
        help="how much of the conformance suite to run (default: %(default)s)",
    )
    add(
        "--vyre-seed",
        type=int,
        default=defaults.SEED,
        metavar="N",
        help="picks the suite's random programs (default: %(default)s)",
    )
    add("--vyre-xfail", type=Path, metavar="FILE", help="the cases that are expected to fail")
    add(
        "--vyre-timeout",
        type=float,
        default=defaults.TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="a case that takes longer fails (default: %(default)s)",
    )
    add(
        "--vyre-save-jobs",
        default=defaults.JOB_FOLDER,
        metavar="DIR",
        help="where the job files of failed cases go (default: %(default)s)",
    )


@pytest.fixture(scope="session")
def vyre_backend(pytestconfig: pytest.Config) -> Iterator[Backend]:
    """The backend that `--vyre-backend` names. If it cannot open, tests fail and do not skip.

    The default, the reference without options, checks for races.
    """
    # Every pytest run in the environment loads this module, so only users of the fixture pay.
    from vyre_core import BackendError, open_backend

    name = pytestconfig.getoption("--vyre-backend")
    try:
        backend = open_backend("reference:check=true" if name == "reference" else name)
    except BackendError as error:
        reason = f"--vyre-backend {name} cannot be opened. {error}"
        raise pytest.fail.Exception(reason, pytrace=False) from None
    with backend:
        yield backend
