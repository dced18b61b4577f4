"""The primitives' own memory shows nothing of its last owner's."""

from zipfile import ZipFile

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms import primitives
from vyre_reference.driver import ReferenceDriver


def test_a_job_of_a_sort_holds_only_the_keys(vyre_backend, tmp_path):
    for secret in [vyre_backend.array(np.full(5000, 0x5EC2E7, np.uint32)) for _ in range(8)]:
        secret.free()
    keys = vyre_backend.array(np.ones(5000, np.uint32))
    vy.Job.capture(vyre_backend, primitives.sort_steps(keys, keys)).save(tmp_path / "sort.job")
    with ZipFile(tmp_path / "sort.job") as archive:
        saved = b"".join(archive.read(name) for name in archive.namelist() if ".bin" in name)
    assert len(saved) > 2 * keys.nbytes
    assert np.frombuffer(saved, np.uint32).sum() == 5000


def test_the_rest_of_the_memory_of_a_compaction_is_zero(vyre_backend):
    kept = primitives.compact(*[vyre_backend.array([0, 4, 0], vy.u32)] * 2)
    assert np.frombuffer(vyre_backend.download_resident(kept.handle), "<u4").tolist() == [4, 0, 0]


@pytest.mark.parametrize("length", [5, 9000])
def test_sort_scan_and_reduce_spend_no_time_on_clearing(monkeypatch, length):
    monkeypatch.setattr(ReferenceDriver, "clear", lambda self, memory, nbytes: 1 / (nbytes == 0))
    host = np.arange(length, dtype=np.uint32)
    with vy.open_backend("reference") as backend:
        x = backend.array(host[::-1])
        assert np.array_equal(primitives.sort(x).numpy(), host)
        assert np.array_equal(primitives.sort(x, x)[1].numpy(), host)
        assert np.array_equal(primitives.scan(x).numpy(), host[::-1].cumsum())
        assert primitives.reduce(x) == host.sum()
