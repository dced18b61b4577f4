"""The `--vyre-backend` option and the `vyre_backend` fixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from vyre_core import Backend


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--vyre-backend`."""
    parser.getgroup("vyre").addoption(
        "--vyre-backend",
        default="reference",
        metavar="NAME",
        help="the backend behind the vyre_backend fixture, such as cuda:device=1 "
        "(default: reference)",
    )


@pytest.fixture(scope="session")
def vyre_backend(pytestconfig: pytest.Config) -> Iterator[Backend]:
    """The backend that `--vyre-backend` names. If it cannot open, tests fail and do not skip."""
    # Every pytest run in the environment loads this module, so only users of the fixture pay.
    from vyre_core import BackendError, open_backend

    name = pytestconfig.getoption("--vyre-backend")
    try:
        backend = open_backend(name)
    except BackendError as error:
        reason = f"--vyre-backend {name} cannot be opened. {error}"
        raise pytest.fail.Exception(reason, pytrace=False) from None
    with backend:
        yield backend
