"""Job files: the old ones, the damaged ones, and how they are written."""

import io
import json
import os
import random
import struct
import tracemalloc
from contextlib import suppress
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile

import pytest

import vyre_core as vy

# Saved by the first release. It must load for good, so never write it again.
VERSION_1 = Path(__file__).parent / "data" / "job_v1.job"
RESULTS = [[131, 132, 103, 131], 3, [0, 132], [[-1.5, -1.5]]]

with ZipFile(VERSION_1) as sample:
    MEMBERS = {name: sample.read(name) for name in sample.namelist()}


def zipped(changes, method=ZIP_STORED):
    file = io.BytesIO()
    with ZipFile(file, "w", method) as archive:
        for name, data in (MEMBERS | changes).items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()


def edited(path, value):
    manifest = holder = json.loads(MEMBERS["job.json"])
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return zipped({"job.json": json.dumps(manifest)})


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from paths(item, (*path, key))


@pytest.fixture
def load(tmp_path):
    def from_bytes(data):
        (tmp_path / "some.job").write_bytes(data)
        return vy.Job.load(tmp_path / "some.job")

    return from_bytes


def test_a_version_1_file_loads_and_runs(backend):
    job = vy.Job.load(VERSION_1)
    assert [result.tolist() for result in job.run(backend)] == RESULTS
    assert [result.tolist() for result in job.expected] == RESULTS
    assert job.note == "Every kind of step."


def test_a_job_that_was_edited_on_windows_and_zipped_again_loads(load, backend):
    text = json.dumps(json.loads(MEMBERS["job.json"]), indent=2).replace("\n", "\r\n")
    job = load(zipped({"job.json": text.encode("utf-8-sig"), "Thumbs.db": b"x"}, ZIP_DEFLATED))
    assert [result.tolist() for result in job.run(backend)] == RESULTS


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["version"], 5, "in a newer clone"),
        (["format"], "other", "vyre-job"),
        (["programs"], 2**62, "no programs/1.json"),
        (["memories", 0], 2**62, "has 16 bytes"),
        (["reads", 0, "shape"], [2**40], "has 16 bytes"),
        (["reads", 0, "memory"], 3, "memory 3 of 3"),
        (["steps", 1, "program"], 1, "program 1 of 1"),
        (["steps", 1, "scalars"], [], "gives 2 and 0"),
        (["steps", 1, "scalars"], ["0x100000000"], "do not fit u32"),
        (["steps", 2, "dst", "offset"], 16, "inside memory 0"),
        (["steps", 2, "dst", "offset"], 1, "aligned"),
        (["steps", 2, "dst", "shape"], [0, 2**62], "too large"),
        (["steps", 2, "stride"], 1, "stride"),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_cause(load, path, value, cause):
    with pytest.raises(vy.InvalidInput, match=cause):
        load(edited(path, value))


@pytest.mark.parametrize("depth", [17, 300, 100_000])
def test_repeats_nested_too_deeply_are_refused(load, depth):
    nest = '[{"kind": "repeat", "times": 1, "steps": ' * depth + "[]" + "}]" * depth
    manifest = json.dumps(json.loads(MEMBERS["job.json"]) | {"steps": "@"}).replace('"@"', nest)
    with pytest.raises(vy.InvalidInput):
        load(zipped({"job.json": manifest}))


def test_a_bomb_is_refused_in_little_memory_whatever_size_it_admits_to(load):
    padded = {"job.json": MEMBERS["job.json"] + b" " * (16 << 20)}
    honest = zipped(padded, ZIP_DEFLATED)
    lying = honest.replace(struct.pack("<I", len(padded["job.json"])), struct.pack("<I", 2000))
    for data, cause in ((honest, "unpack"), (lying, "CRC"), (zipped({}, ZIP_BZIP2), "method")):
        tracemalloc.start()
        try:
            with pytest.raises(vy.InvalidInput, match=cause):
                load(data)
            assert tracemalloc.get_traced_memory()[1] < 1 << 20
        finally:
            tracemalloc.stop()


def test_missing_parts_and_other_files_are_refused(load, tmp_path):
    whole = VERSION_1.read_bytes()
    for data in (b"", b"{}", whole[:-30], *(zipped({name: None}) for name in MEMBERS)):
        with pytest.raises(vy.InvalidInput):
            load(data)
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "absent", tmp_path / "pipe", "/dev/zero", "a\0b", 3):
        with pytest.raises(vy.InvalidInput):
            vy.Job.load(path)


@pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED])
def test_changed_bytes_are_refused_or_harmless(load, backend, method):
    rng, whole, refusals = random.Random(method), zipped({}, method), 0
    for _ in range(500):
        data = bytearray(whole)
        # The directory at the end is what no checksum covers.
        place = rng.randrange(rng.choice([0, len(data) - 600]), len(data))
        data[place : place + rng.choice([1, 1, 4])] = rng.randbytes(rng.choice([0, 1, 1, 4]))
        try:
            job = load(data)
        except vy.InvalidInput:
            refusals += 1
        else:
            assert [result.tolist() for result in job.run(backend)] == RESULTS
    assert 200 < refusals < 500


def test_any_changed_field_gives_a_job_or_a_backend_error(load, backend):
    rng, runs = random.Random(1), 0
    values = [0, 1, 2, 4, -1, 2**63 - 1, 10**30, 1.5, True, None, "u8", "f64", "0x0", [], [0], {}]
    for path in paths(json.loads(MEMBERS["job.json"])):
        for value in rng.sample(values, 6):
            with suppress(vy.BackendError):
                load(edited(path, value)).run(backend)
                runs += 1
    assert runs > 20
    assert backend.stats().live_bytes == 0


def test_a_save_that_fails_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "kept.job").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(vy.InvalidInput, match="No space"):
        vy.Job.load(VERSION_1).save(tmp_path / "kept.job")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (tmp_path / "mine.job").touch(0o600)
    vy.Job.load(VERSION_1).save(tmp_path / "mine.job")
    assert (tmp_path / "mine.job").stat().st_mode & 0o777 == 0o600


def test_saving_writes_through_a_link_and_never_replaces_a_pipe(tmp_path):
    job = vy.Job.load(VERSION_1)
    (tmp_path / "link").symlink_to(tmp_path / "real.job")
    job.save(tmp_path / "link")
    assert vy.Job.load(tmp_path / "real.job").note == job.note
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(vy.InvalidInput, match="regular"):
        job.save(tmp_path / "pipe")
