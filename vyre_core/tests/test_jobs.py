"""Capturing a call, and running it again from a file."""

import pickle
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl
from vyre_core.cli import main


@pytest.fixture
def replayed(tmp_path):
    """Saves a job, and runs the file on a fresh backend."""

    def run(job):
        job.save(tmp_path / "call.job")
        with vy.open_backend("reference") as fresh:
            results = vy.Job.load(tmp_path / "call.job").run(fresh)
            assert fresh.stats().live_bytes == 0
            return results

    return run


def lists(arrays):
    return [array.tolist() for array in arrays]


def storing(value, dtype, scalars=()):
    body = [Node.store("out", Expr.gid_x(), value)]
    return Program.wrapped([BufferDecl.output("out", 0, dtype)], 4, body, scalars)


def test_capture_runs_nothing_and_keeps_the_data_of_that_moment(backend, add, replayed):
    x, host = backend.array([1, 2, 3], vy.u32), np.array([5, 6, 7], np.uint32)
    job = vy.Job.capture(backend, [add(x, x, 10), add(host, host, 1)], [x])
    assert (x.numpy().tolist(), host.tolist(), backend.stats().compiles) == (
        [1, 2, 3],
        [5, 6, 7],
        0,
    )
    x.free()
    host[:] = 0
    assert lists(replayed(job)) == lists(job.run(backend)) == [[11, 12, 13], [6, 7, 8]]
    assert job.programs == (add.program,)


def test_slices_views_handles_and_ranges_of_one_allocation_stay_one(backend, add, replayed):
    x = backend.array([1, 2, 3, 4], vy.u32)
    steps = [add(x[:2], x[2:], 256), vy.fill(x.view(vy.u8)[1:2], 2), add(x.handle, x.handle)]
    reads = [x.reshape(2, 2), x[3], vy.ResidentReadRange(x[2:], 1, 4), x[:0], x.handle]
    results = replayed(vy.Job.capture(backend, steps, reads))
    whole = list(np.array([514, 3, 258, 259], "<u4").tobytes())
    assert lists(results) == [[[514, 3], [258, 259]], 259, [1, 0, 0, 3], [], whole]
    assert [result.dtype.name for result in results[1:3]] == ["uint32", "uint8"]


def test_shared_memory_that_overlaps_still_overlaps(backend, add, replayed):
    host = np.arange(6, dtype=np.uint32)
    odd, tail = backend.from_dlpack(host.view(np.uint8)[5:13]), backend.from_dlpack(host[2:])
    steps = [add(tail.handle, tail.handle, 16), vy.fill(odd[4:5], 1)]
    results = replayed(vy.Job.capture(backend, steps, [odd, tail]))
    assert lists(results) == [[0, 0, 0, 18, 1, 0, 0, 19], [274, 19, 20, 21]]


def test_written_borrowed_memory_follows_the_reads_by_value(backend, add, replayed):
    strided, flags, raw = np.zeros((2, 4), ">u4")[:, ::2], np.zeros(2, bool), bytearray(3)
    source = np.arange(4, dtype="<u4").tobytes()
    steps = [add(source, strided, 5), vy.fill(flags, True), vy.copy(b"abc", raw)]
    results = replayed(vy.Job.capture(backend, steps, [vy.ResidentReadRange(raw, 1, 1)]))
    assert lists(results) == [[98], [[5, 6], [7, 8]], [True, True], [97, 98, 99]]
    assert results[2].dtype == bool


def test_repeats_limits_and_launch_sizes_are_kept(backend, add, replayed):
    x, flag, rounds = (backend.zeros(count, vy.u32) for count in (8, 1, 1))
    limit = backend.array([2], vy.u32)
    steps = [
        vy.repeat([vy.repeat([add(x, x, 1, lanes=5)], 2), vy.fill(flag, 1)], 3, flag, rounds),
        vy.repeat([add(x, x, 10, limit=limit)], 9, while_set=flag),
        add(x, x, 100, grid_override=2, workgroup_override=3),
    ]
    results = replayed(vy.Job.capture(backend, steps, [x, rounds]))
    assert lists(results) == [[116, 116, 106, 106, 106, 100, 0, 0], [3]]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (vy.u64, 2**64 - 1),
        (vy.i8, -128),
        (vy.bool_, True),
        (vy.f32, -0.0),
        (vy.f32, 1e-45),
        (vy.f32, np.nan),
        (vy.f64, 0.1),
        (vy.f64, -np.inf),
    ],
)
def test_scalars_keep_their_bits(backend, replayed, dtype, value):
    out = backend.zeros(2, dtype)
    program = storing(Expr.scalar("s"), dtype, [ScalarDecl("s", dtype)])
    steps = [vy.ResidentDispatchStep(program, [out[:1]], scalars=[value]), vy.fill(out[1:], value)]
    (result,) = replayed(vy.Job.capture(backend, steps, [out]))
    assert result.tobytes() == np.full(2, value, dtype.numpy).tobytes()


def test_parameters_take_the_values_given(backend, add):
    x = backend.zeros(1, vy.u32)
    steps = [add(x, x, vy.param("by"))]
    assert lists(vy.Job.capture(backend, steps, [x], params={"by": 7}).run(backend)) == [[7]]
    with pytest.raises(vy.InvalidLaunch, match="by"):
        vy.Job.capture(backend, steps, [x])


def test_read_all_shows_memory_outside_the_slices(backend):
    x = backend.array([1, 2, 3], vy.i16)
    job = vy.Job.capture(backend, [vy.fill(x[1:2], -1)], read_all=True)
    assert lists(job.run(backend)) == [[1, -1, 3]]


def test_a_call_that_run_would_refuse_is_not_captured(mock, driver, add):
    with pytest.raises(vy.InvalidResource, match="f32"):
        vy.Job.capture(mock, [add(bytes(4), np.zeros(1, np.float32))])
    assert not driver.live


def test_a_program_that_does_not_compile_is_captured_and_leaks_nothing(mock, driver, add):
    driver.fail("compile", RuntimeError("no"))
    job = vy.Job.capture(mock, [add(bytes(4), bytearray(4))])
    with pytest.raises(vy.CompileFailed):
        job.run(mock)
    assert not driver.live


def test_expected_results_must_fit_the_reads_and_travel_with_the_job(backend):
    job = vy.Job.capture(backend, [], [backend.zeros(2, vy.bool_)])
    for wrong in ([], [[True]], [np.zeros(2, np.uint32)]):
        with pytest.raises(vy.InvalidInput):
            job.expecting(wrong)
    sent = pickle.loads(pickle.dumps(job.expecting([[True, False]]).with_note("why")))
    assert (lists(sent.expected), sent.note, job.expected) == ([[True, False]], "why", None)


@pytest.fixture
def command(tmp_path):
    def invoke(job, *options, backend="reference"):
        job.save(tmp_path / "call.job")
        arguments = ["run", str(tmp_path / "call.job"), "--backend", backend, *options]
        return CliRunner().invoke(main, arguments)

    return invoke


def test_the_command_prints_results_and_a_note_that_cannot_steer_the_terminal(backend, command):
    job = vy.Job.capture(backend, [], [backend.array(range(9), vy.u8)]).with_note(
        "a\x1b[2J\xa0\ud800"
    )
    result = command(job, "--compare", "reference")
    assert result.exit_code == 0
    for line in (
        "Note: a\\x1b[2J\xa0\\ud800",
        "u8[9] 0 1 2 3 4 5 ...",
        "OK: all 9 values match reference",
    ):
        assert line in result.output


def test_the_command_shows_the_first_difference_from_what_is_expected(backend, command):
    job = vy.Job.capture(backend, [], [backend.zeros(1, vy.u8), backend.zeros((2, 2), vy.f32)])
    result = command(job.expecting([[0], [[0, 0], [-0.0, 1]]]))
    assert result.exit_code == 1
    assert result.output.splitlines()[-4:] == [
        "FAILED: 2 of 5 values differ from the job's expected results.",
        "The first is element [1, 0] of result 1:",
        "  got      0x00000000 (0.0)",
        "  expected 0x80000000 (-0.0)",
    ]


def test_the_command_fails_a_backend_that_differs_from_the_reference(
    backend, mock, command, monkeypatch
):
    def open_backend(name, **options):
        return mock if name == "idle" else vy.open_backend(name, **options)

    monkeypatch.setattr(sys.modules["vyre_core.cli.run"], "open_backend", open_backend)
    job = vy.Job.capture(backend, [vy.fill(bytearray(1), 7)])
    result = command(job, "--compare", "reference", backend="idle")
    assert (result.exit_code, result.output.splitlines()[-1]) == (1, "  expected 0x07 (7)")


def test_the_command_never_compares_across_subgroup_sizes(backend, command):
    out = backend.zeros(1, vy.u32)
    step = vy.ResidentDispatchStep(storing(Expr.subgroup_size(), vy.u32), [out])
    job = vy.Job.capture(backend, [step], [out]).expecting([[backend.device.subgroup_size]])
    narrow = "reference:subgroup_size=2"
    assert command(job).exit_code == 0
    assert command(job, backend=narrow).exit_code == 2
    assert command(job, "--compare", narrow).exit_code == 2
    assert "OK" in command(job, "--compare", "reference", backend=narrow).output


def test_the_command_does_not_pass_a_comparison_of_nothing(backend, command):
    result = command(vy.Job.capture(backend, []), "--compare", "reference")
    assert result.exit_code == 2
    assert "nothing to compare" in result.output
