"""Dispatches and their sizes, scalars and parameters; repeat, fill and copy."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ResidentDispatchStep, ScalarDecl
from vyre_core.plan.device import CAPABILITIES
from vyre_core.plugin import Limits

ZERO, ONE = Expr.u32(0), Expr.u32(1)


def on_word(*body):
    return Program.wrapped([BufferDecl.read_write("x", 0, vy.u32)], 1, body)


def test_resources_bind_by_number_and_not_by_declaration(backend):
    program = Program.wrapped(
        [BufferDecl.output("dst", 9, vy.u32), BufferDecl.read("src", 2, vy.u32).with_count(3)],
        1,
        [Node.store("dst", ZERO, Expr.buffer_len("src"))],
    )
    src, dst = backend.zeros(8, vy.u32), backend.zeros(1, vy.u32)
    assert backend.run([ResidentDispatchStep(program, [src, dst], lanes=1)], [dst])[0] == [3]
    with pytest.raises(vy.InvalidResource, match="12 bytes"):
        backend.run([ResidentDispatchStep(program, [src[:2], dst])])


@pytest.mark.parametrize(
    ("count", "text"), [(1, "2 resources.*given 1.*slot 1"), (3, "given 3.*slot 2")]
)
def test_a_wrong_count_of_resources_names_the_slot_and_both_counts(mock, add, count, text):
    step = ResidentDispatchStep(add.program, [mock.allocate_resident(4)] * count, scalars=[1])
    with pytest.raises(vy.InvalidProgram, match=text):
        mock.run([step])


@pytest.mark.parametrize(
    ("sizes", "grid", "lanes"),
    [
        ({}, (3, 1, 1), (192, 1, 1)),
        ({"lanes": 65}, (2, 1, 1), (65, 1, 1)),
        ({"lanes": [5, np.int8(3)]}, (1, 3, 1), (5, 3, 1)),
        ({"lanes": 2**32 - 1}, (2**26, 1, 1), (2**32 - 1, 1, 1)),
        ({"grid_override": (2, 3, 4)}, (2, 3, 4), (128, 3, 4)),
        ({"workgroup_override": 100}, (2, 1, 1), (200, 1, 1)),
        ({"workgroup_override": (4, 4), "lanes": (9, 5)}, (3, 2, 1), (9, 5, 1)),
    ],
)
def test_a_launch_has_the_size_asked_for(mock, driver, add, sizes, grid, lanes):
    mock.run([add(mock.allocate_resident(4 * 129 + 3), mock.zeros(1, vy.u32), **sizes)])
    (launch,) = driver.calls("launch")
    assert (launch.grid, launch.lanes, launch.bindings[0].length) == (grid, lanes, 129)


@pytest.mark.parametrize("sizes", [{}, {"lanes": 0}, {"grid_override": (4, 0)}])
def test_a_launch_without_lanes_runs_nothing(mock, driver, add, sizes):
    mock.run([add(b"", mock.zeros(0, vy.u32), **sizes)])
    assert not driver.calls("launch")


@pytest.mark.parametrize(
    "sizes",
    [
        {"lanes": 1, "grid_override": 1},
        {"lanes": 2**32},
        {"lanes": -1},
        {"lanes": (1, 1, 1, 1)},
        {"grid_override": 2**26},
        {"grid_override": (1, 65_536)},
        {"workgroup_override": 0},
        {"workgroup_override": (8, 8)},
        {"workgroup_override": (32, 33), "lanes": 1},
        {"workgroup_override": (1, 1, 65), "lanes": 1},
    ],
)
def test_an_impossible_launch_is_refused_and_never_resized(make_driver, add, sizes):
    limits = Limits(max_workgroup=(1024, 1024, 64), max_grid=(2**31 - 1, 65_535, 65_535))
    with pytest.raises(vy.InvalidLaunch):
        vy.Backend(make_driver(limits=limits)).run([add(bytes(4), bytearray(4), **sizes)])


@pytest.mark.parametrize(
    ("buffers", "workgroup", "body", "cause"),
    [
        ([BufferDecl.workgroup("w", 4097, vy.u32)], 1, [], "16,384"),
        ([], 48, [Node.let("v", Expr.subgroup_add(ONE))], "multiple of 32"),
        ([], 64, [Node.barrier()], r"2\^32"),
    ],
)
def test_lanes_that_work_together_must_fit_the_device(make_driver, buffers, workgroup, body, cause):
    step = ResidentDispatchStep(Program.wrapped(buffers, workgroup, body), [], lanes=2**32 - 1)
    with pytest.raises(vy.InvalidLaunch, match=cause):
        vy.Backend(make_driver(subgroup_size=32)).run([step])


@pytest.mark.parametrize(
    ("missing", "dtype", "node"),
    [
        ("barriers", vy.u32, Node.barrier()),
        ("f64", vy.u32, Node.let("v", Expr.cast(ONE, vy.f64))),
        ("atomics64", vy.i64, Node.atomic("load", "x", ZERO)),
        ("exact_floats", vy.f32, Node.return_()),
    ],
)
def test_a_missing_capability_is_unsupported(make_driver, missing, dtype, node):
    program = Program.wrapped([BufferDecl.read("x", 0, dtype)], 1, [node])
    backend = vy.Backend(make_driver(capabilities=CAPABILITIES - {missing}))
    with pytest.raises(vy.Unsupported, match=missing):
        backend.run([ResidentDispatchStep(program, [bytes(8)])])


def taking(dtype, value):
    program = Program.wrapped([], 1, [], [ScalarDecl("s", dtype)])
    return ResidentDispatchStep(program, [], scalars=[value], lanes=1)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (vy.f32, 5.0, np.float32(5)),
        (vy.f32, 0.1, np.float32(0.1)),
        (vy.f64, 3, np.float64(3)),
        (vy.i8, -128, np.int8(-128)),
        (vy.u64, 2**64 - 1, np.uint64(2**64 - 1)),
        (vy.u16, np.int64(9), np.uint16(9)),
        (vy.bool_, True, np.True_),
    ],
)
def test_a_scalar_arrives_in_its_declared_type(mock, driver, dtype, value, expected):
    mock.run([taking(dtype, value)])
    mock.prepare([taking(dtype, vy.param("p"))])(p=value)
    arrived = [launch.scalars[0] for launch in driver.calls("launch")]
    assert [(type(scalar), scalar) for scalar in arrived] == [(type(expected), expected)] * 2


@pytest.mark.parametrize("value", [2**32 + 5, -1, 0.5, "1", None, vy.param("p")])
def test_a_scalar_that_does_not_fit_is_refused(mock, driver, value):
    with pytest.raises(vy.InvalidLaunch):
        mock.run([taking(vy.u32, value)])
    with pytest.raises(vy.InvalidLaunch):
        mock.prepare([taking(vy.u32, vy.param("p"))])(p=value)
    assert not driver.calls("launch")


@pytest.mark.parametrize("given", [{}, {"t": 1}, {"dt": 1, "t": 1}])
def test_a_prepared_sequence_takes_exactly_its_parameters(mock, given):
    with pytest.raises(vy.InvalidLaunch, match="dt"):
        mock.prepare([taking(vy.f32, vy.param("dt"))])(**given)


def test_each_scalar_reaches_its_own_step_past_steps_that_do_not_run(backend, add):
    x, real, p = backend.zeros(1, vy.u32), backend.zeros(1, vy.f32), vy.param("self")
    skipped = [vy.repeat([add(x, x, 1000)], 0), add(x, x, p, lanes=0), vy.fill(x[:0], 7)]
    steps = [vy.fill(x, 100), *skipped, vy.repeat([add(x, x, p), add(x, x, 10)], 2)]
    prepared = backend.prepare([*steps, vy.fill(real, p)], [x, real])
    assert [result[0] for result in prepared(self=1)] == [122, 1.0]
    assert [result[0] for result in prepared(self=3)] == [126, 3.0]


@pytest.mark.parametrize("times", [0, 1, 5])
def test_the_prefix_runs_once_and_the_rest_as_often_as_asked(backend, add, times):
    x, output = backend.allocate_resident(4), bytearray()
    backend.dispatch_resident_repeated_sequence_read_ranges_into(
        [add(x, x, 100)], [add(x, x)], times, [vy.ResidentReadRange(x, 0, 1)], [output]
    )
    assert list(output) == [100 + times]


def test_round_index_belongs_to_the_innermost_repeat(mock, driver):
    step = taking(vy.u8, 0)
    mock.run([vy.repeat([vy.repeat([step], 3), step], 2), step])
    assert [launch.round_index for launch in driver.calls("launch")] == [0, 1, 2, 0, 0, 1, 2, 1, 0]


@pytest.mark.parametrize(
    ("times", "rounds", "still_set"), [(1, 1, 1), (3, 3, 1), (4, 4, 0), (99, 4, 0)]
)
def test_while_set_ends_after_a_round_that_leaves_the_flag_clear(backend, times, rounds, still_set):
    flag, count = backend.zeros(1, vy.u32), backend.zeros(1, vy.u32)
    early = Expr.lt(Expr.round_index(), Expr.u32(3))
    step = ResidentDispatchStep(on_word(Node.if_then(early, [Node.store("x", ZERO, ONE)])), [flag])
    results = backend.run([vy.repeat([step], times, while_set=flag, rounds=count)], [count, flag])
    assert [result[0] for result in results] == [rounds, still_set]


@pytest.mark.parametrize("times", [0, 7, 2**32 - 1])
def test_rounds_are_counted_even_when_there_is_nothing_to_run(backend, times):
    count = np.array([99], np.uint32)
    backend.run([vy.repeat([], times, rounds=count)])
    assert count[0] == times


@pytest.mark.parametrize(
    ("times", "flag"), [(-1, None), (2**32, None), (2.0, None), (0, bytearray(4))]
)
def test_a_bad_repeat_count_is_refused(mock, times, flag):
    with pytest.raises(vy.InvalidLaunch, match="repeat count"):
        mock.run([vy.repeat([], times, while_set=flag)])


@pytest.mark.parametrize(("length", "dtype"), [(2, vy.u32), (0, vy.u32), (1, vy.i32)])
def test_a_flag_a_counter_or_a_limit_is_one_u32(mock, add, length, dtype):
    x, bad = mock.zeros(1, vy.u32), mock.zeros(length, dtype)
    for step in (vy.repeat([], 1, bad), vy.repeat([], 1, None, bad), add(x, x, limit=bad)):
        with pytest.raises(vy.InvalidResource):
            mock.run([step])


def test_exponentially_shared_repeats_are_refused_without_being_expanded(mock):
    large = vy.repeat([vy.repeat([taking(vy.u8, 0)] * 900, 1)] * 900, 1)
    with pytest.raises(vy.InvalidLaunch, match="1,000,000 steps"):
        mock.run([large] * 100_000)
    with pytest.raises(vy.InvalidLaunch, match="1,000,000 steps"):
        vy.repeat([large] * 2, 1)


@pytest.mark.parametrize(("limit", "ran"), [(0, 0), (2, 2), (2**32 - 1, 3)])
def test_a_limit_lowers_the_lanes_to_its_value_as_the_step_starts(backend, add, limit, ran):
    x, count = backend.zeros(4, vy.u32), backend.zeros(1, vy.u32)
    (result,) = backend.run([vy.fill(count, limit), add(x, x, lanes=3, limit=count)], [x])
    assert result.tolist() == [1] * ran + [0] * (4 - ran)


def test_a_step_may_write_its_own_limit(backend, add):
    x = backend.array([1, 0, 0, 0, 0], vy.u32)
    (result,) = backend.run([vy.repeat([add(x, x, limit=x[:1])], 3)], [x])
    assert result.tolist() == [4, 2, 1, 0, 0]


@pytest.mark.parametrize(
    ("dtype", "value"), [(vy.i8, -3), (vy.u64, 2**63 + 1), (vy.f32, -0.0), (vy.bool_, True)]
)
def test_fill_sets_its_slice_and_no_more(backend, dtype, value):
    x, expected = backend.zeros(5, dtype), np.zeros(5, dtype.numpy)
    expected[1:4] = value
    assert backend.run([vy.fill(x[1:4], value)], [x])[0].tobytes() == expected.tobytes()


@pytest.mark.parametrize(("src", "dst"), [(0, 1), (1, 0), (0, 0), (0, 600)])
def test_copy_gives_what_the_source_held_before_bit_for_bit(backend, src, dst):
    bits = np.arange(1200, dtype=np.uint32) + 0xFF800001
    x = backend.array(bits.view(np.float32))
    bits[dst : dst + 600] = bits[src : src + 600].copy()
    (result,) = backend.run([vy.copy(x[src : src + 600], x[dst : dst + 600])], [x])
    assert result.tobytes() == bits.tobytes()


def test_fill_and_copy_treat_a_handle_as_bytes(backend):
    a, b = backend.allocate_resident(3), backend.allocate_resident(3)
    assert backend.run([vy.fill(a, 7), vy.copy(a, b)], [b])[0].tolist() == [7, 7, 7]


@pytest.mark.parametrize(("length", "dtype"), [(3, vy.u32), (2, vy.f32)])
def test_copy_needs_one_size_and_type(mock, length, dtype):
    with pytest.raises(vy.InvalidResource, match="Cannot copy"):
        mock.run([vy.copy(mock.zeros(2, vy.u32), mock.zeros(length, dtype))])


def test_fill_is_split_to_suit_a_device_with_a_small_grid(make_driver):
    driver = make_driver(limits=Limits(max_grid=(65_535,) * 3))
    backend = vy.Backend(driver)
    most = 65_535 * 256
    backend.run([vy.fill(backend.zeros(most + 76, vy.u16), 1)])
    pieces = [(run.bindings[0].byte_offset, run.lanes[0]) for run in driver.calls("launch")]
    assert pieces == [(0, most), (2 * most, 76)]


@pytest.mark.parametrize("shape", [(20_000_000,), (600_000, 32)])
def test_a_cpu_with_a_small_grid_takes_any_lanes_that_become_loops(make_driver, shape):
    @vy.kernel
    def idle():
        pass

    @vy.kernel(workgroup=256)
    def together():
        vy.barrier()

    driver = make_driver(limits=Limits(max_grid=(65_535,) * 3), cpu_cores=2)
    backend = vy.Backend(driver)
    backend.run([idle.step(shape=shape)])
    (run,) = driver.calls("launch")
    assert max(run.grid) <= 65_535
    with pytest.raises(vy.InvalidLaunch, match=r"(?s)\(together\).*give each lane more work"):
        backend.run([together.step(shape=20_000_000)])
