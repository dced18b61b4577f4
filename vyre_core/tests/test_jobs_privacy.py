"""A job file is sent to strangers, so it holds the call and nothing else of the user's."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program


@pytest.fixture
def saved(tmp_path):
    def member(job, name):
        job.save(tmp_path / "call.job")
        with ZipFile(tmp_path / "call.job") as archive:
            return archive.read(name)

    return member


@vy.kernel
def increment(x: vy.ReadWrite[vy.u32]):
    x[vy.gid_x()] += 1


def test_only_the_bytes_of_steps_limits_flags_and_reads_are_saved(backend, saved):
    x = backend.array(range(1, 13), vy.u32)
    body = [increment.step(x[1:4], limit=x[5:6]), increment.step(x[2:3])]
    steps = [vy.repeat(body, 2, while_set=x[7:8])]
    job = vy.Job.capture(backend, steps, [x[1:3], vy.ResidentReadRange(x, 36, 1), x[11:11]])
    stored = np.frombuffer(saved(job, "memories/0.bin"), "<u4")
    assert stored.tolist() == [0, 2, 3, 4, 0, 6, 0, 8, 0, 10, 0, 0]
    assert [result.tolist() for result in job.run(backend)] == [[3, 5], [10], []]


def test_only_the_range_that_is_read_of_borrowed_memory_is_saved(backend, saved):
    job = vy.Job.capture(backend, [], [vy.ResidentReadRange(b"key=abc;key=def", 4, 3)])
    assert saved(job, "memories/0.bin") == bytes(4) + b"abc" + bytes(8)


def test_only_the_slices_of_shared_arrays_that_overlap_are_saved(backend, saved):
    host = np.arange(1, 7, dtype=np.uint64)
    head, tail = backend.from_dlpack(host[:4]), backend.from_dlpack(host[2:])
    job = vy.Job.capture(backend, [vy.copy(head[1:2], tail[1:2])])
    assert np.frombuffer(saved(job, "memories/0.bin"), "<u8").tolist() == [0, 2, 0, 4, 0, 0]


def test_a_kernels_file_is_named_without_its_folders(backend, saved):
    job = vy.Job.capture(backend, [increment.step(backend.zeros(1, vy.u32))])
    rows = json.loads(saved(job, "programs/0.json"))["nodes"]
    assert {row["file"] for row in rows if "file" in row} == {Path(__file__).name}


@pytest.mark.parametrize("file", ["/home/me/k.py", "../me/k.py", "C:\\Users\\me\\k.py"])
def test_a_built_programs_location_keeps_its_file_and_line(backend, saved, file):
    store = Node.store("x", Expr.u32(0), Expr.u32(1)).at(file, 7)
    program = Program.wrapped([BufferDecl.output("x", 0, vy.u32)], 1, [store])
    job = vy.Job.capture(backend, [vy.ResidentDispatchStep(program, [bytearray(4)])])
    loaded = Program.from_json(saved(job, "programs/0.json"))
    assert (loaded, str(loaded.body[0].location)) == (program, "k.py:7")


def test_a_programs_json_names_no_folders():
    rows = json.loads(increment.program.to_json())["nodes"]
    assert {row["file"] for row in rows if "file" in row} == {Path(__file__).name}
