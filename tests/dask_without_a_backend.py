"""tox runs this where core and the Dask plugin are all that is installed."""

import pytest

import vyre_core as vy


def test_dask_is_listed_but_never_chosen():
    assert "dask" in [status.name for status in vy.list_backends() if status.available]
    with pytest.raises(vy.BackendUnavailable, match="in a clone of Vyre"):
        vy.open_backend()


def test_a_worker_without_a_backend_says_what_to_install():
    with pytest.raises(vy.BackendUnavailable, match="in a clone of Vyre"):
        vy.open_backend("dask")
