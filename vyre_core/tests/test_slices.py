"""Slices whose elements are not one run of memory."""

import random
import zipfile

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.runtime import transfers

HOST = np.arange(120, dtype=np.int16).reshape(4, 5, 6)


@vy.kernel
def double(x: vy.ReadWrite[vy.i16]):
    x[vy.index()] *= 2


def random_index(rng, shape):
    def part(n):
        if n and rng.random() < 0.25:
            return rng.randrange(-n, n)
        ends = [rng.choice([None, None, None, rng.randint(-n - 1, n + 1)]) for _ in "ab"]
        return slice(*ends, rng.choice([None, 1, 2, 3, -1, -2, 10**30]))

    parts = [part(n) for n in shape]
    first = rng.randint(0, len(parts))
    parts[first : first + rng.randint(0, 1)] = [...]
    parts.insert(rng.randint(0, len(parts)), None)
    return tuple(parts)


@pytest.mark.parametrize("longest", [1 << 31, 7])
def test_slices_of_slices_are_read_and_uploaded_as_in_numpy(backend, monkeypatch, longest):
    monkeypatch.setattr(transfers, "_LONGEST", longest)
    rng = random.Random(longest)
    for _ in range(60):
        host = HOST.copy()
        array = backend.array(host)
        ours, theirs = array[1:], host[1:]
        for _ in range(rng.randint(1, 2)):
            index = random_index(rng, theirs.shape)
            ours, theirs = ours[index], theirs[index]
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)
        theirs[...] = ~theirs
        ours.upload(theirs)
        np.testing.assert_array_equal(array.numpy(), host)


def test_only_the_chosen_elements_travel(backend):
    column = backend.zeros((100, 1000), vy.f32)[:, 3]
    column.upload(np.ones(100, np.float32))
    assert column.numpy().sum() == 100
    stats = backend.stats()
    assert (stats.bytes_uploaded, stats.bytes_downloaded, stats.live_bytes) == (400, 400, 400_000)


def test_runs_prepared_sequences_and_jobs_read_slices_after_their_steps(backend, tmp_path):
    array = backend.array(HOST)
    call = [double.step(array.reshape(-1))], [array[::2, 1:-1], array[0], array[..., ::-1]]
    vy.Job.capture(backend, *call).save(tmp_path / "job")
    prepared = backend.prepare(*call)
    results = vy.Job.load(tmp_path / "job").run(backend), backend.run(*call), prepared(), prepared()
    for got, factor in zip(results, (2, 2, 4, 8), strict=True):
        for each, host in zip(got, (HOST[::2, 1:-1], HOST[0], HOST[..., ::-1]), strict=True):
            np.testing.assert_array_equal(each, factor * host, strict=True)
    assert "gather_slice" in backend.explain(*call)
    assert [len(span) for span in backend.footprints([], [array[0, :, 0]])[0].reads] == [50]


@pytest.mark.parametrize(
    "misuse",
    [
        double,
        lambda part: part.backend.run([vy.fill(part, 0)]),
        lambda part: part.backend.run([], [vy.ResidentReadRange(part, 0, 2)]),
        lambda part: part.reshape(-1),
        lambda part: part.view(vy.u16),
        np.from_dlpack,
    ],
)
def test_what_needs_one_run_of_memory_refuses_a_slice_with_gaps(backend, misuse):
    array = backend.array(HOST)
    double(array[0, 0, :4])
    with pytest.raises(vy.InvalidResource, match=r"not one run(.|\n)*\.copy\(\)"):
        misuse(array[:, 0, 0])


def test_a_job_holds_a_slices_elements_but_not_its_gaps(backend, tmp_path):
    rows = np.frombuffer(b"a secret" * 3 + b"b secret", np.uint8).reshape(4, 8)
    vy.Job.capture(backend, [], [backend.array(rows)[1:][::-1, 0]]).save(tmp_path / "job")
    assert vy.Job.load(tmp_path / "job").run(backend)[0].tobytes() == b"baa"
    with zipfile.ZipFile(tmp_path / "job") as archive:
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())


def test_the_fix_for_a_kernel_works(backend):
    a = backend.array([[1, 2], [3, 4]], vy.i16)
    part = a[:, 0].copy()
    double(part)
    a[:, 0].upload(part)
    double(a[1, ...])
    assert a.numpy().tolist() == [[2, 2], [12, 8]]


@pytest.mark.parametrize(
    "index", [[0, 1], np.array([0]), True, 1.0, (0, 5), (0, 0, 0, 0), (..., ...), np.s_[:, ::0]]
)
def test_other_indices_are_refused(mock, index):
    with pytest.raises(vy.InvalidResource, match="cannot be indexed"):
        mock.array(HOST)[index]
