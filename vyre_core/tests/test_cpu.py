"""The passes for CPUs, run as C that traps on undefined behaviour."""

import re
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_c.compiler import Compiler
from vyre_c.driver import CDriver
from vyre_conformance import assert_same
from vyre_conformance.build import GID, launch, mix, own, program, put, step, u32
from vyre_conformance.fuzz import check, random_grids, random_program, random_sequence
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl
from vyre_core.plan.device import CAPABILITIES
from vyre_core.plugin import Dialect, generate
from vyre_core.schedule import costs


class CpuDriver(CDriver):
    def __init__(self):
        super().__init__(Compiler("cc", sanitize=True))
        self.device = replace(self.device, capabilities=CAPABILITIES, cpu_cores=3, vector_bytes=16)

    def source(self, program):
        return generate(program, Dialect()).text


@pytest.fixture(scope="module")
def cpu():
    try:
        driver = CpuDriver()
    except vy.BackendUnavailable as error:
        pytest.skip(error.message)
    with vy.Backend(driver, optimize=True) as backend:
        yield backend


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 110))
def test_random_work_gives_the_references_bits(seed, cpu):
    check(random_program(seed, cpu.device), cpu)
    check(random_sequence(seed, cpu.device), cpu)
    check(random_grids(seed, cpu.device), cpu)


INDEX_TYPES = [vy.u8, vy.i8, vy.i16, vy.u32, vy.i32, vy.i32, vy.u64, vy.i64]
EXTREMES = [127, 255, 2**15, 2**31 - 9, 2**31, 2**32 - 9, 2**40, 2**42 + 3, 2**63 - 9, -(2**63)]


def random_index(rng, counter):
    """The counter, shifted, clamped, guarded and converted, by scalars that may wrap it around."""
    index, dtype = counter, vy.i32
    for _ in range(rng.integers(1, 5)):
        fixed = Expr.cast(Expr.scalar(rng.choice(["a", "b", "c"])), dtype)
        pair = (index, fixed) if rng.random() < 0.6 else (fixed, index)
        op = rng.choice(["add", "sub", "min", "max", "cast", "lt", "le", "gt", "ge"])
        if op == "cast":
            dtype = INDEX_TYPES[rng.integers(len(INDEX_TYPES))]
            index = Expr.cast(index, dtype)
        elif op in ("lt", "le", "gt", "ge"):
            holds = getattr(Expr, op)(*pair)
            if rng.random() < 0.5:
                holds = Expr.and_(Expr.gt(Expr.scalar("c"), Expr.i64(0)), holds)
            index = Expr.select(holds, index, Expr.literal(3, dtype))
        else:
            index = getattr(Expr, op)(*pair)
    return index


def chosen_indices(k):
    """One that wraps back into the buffer, one behind a fixed condition, and one that is fixed."""
    a, b, c = (Expr.cast(Expr.scalar(name), vy.i32) for name in "abc")
    wrapped = Expr.sub(Expr.cast(Expr.cast(Expr.add(k, a), vy.i8), vy.i32), b)
    return [(wrapped, k), (Expr.select(Expr.gt(c, Expr.i32(0)), k, Expr.i32(3)), k), (c, k)]


@pytest.mark.parametrize("seed", range(3))
def test_a_loop_without_checks_reaches_the_same_elements_as_one_with_them(seed, cpu):
    rng, k = np.random.default_rng(seed), Expr.var("k")
    pairs = [(random_index(rng, k), random_index(rng, k) if n % 3 == 0 else k) for n in range(24)]
    body = [Node.let("sum", Expr.u32(0))]
    for loaded, stored in pairs + chosen_indices(k):
        mixed = Expr.add(Expr.mul(Expr.var("sum"), Expr.u32(31)), Expr.load("x", loaded))
        turn = [Node.assign("sum", mixed), Node.store("y", stored, Expr.var("sum"))]
        body.append(Node.loop("k", Expr.i32(-3), Expr.i32(32), turn))
    body.append(Node.store("total", Expr.u32(0), Expr.var("sum")))
    buffers = [BufferDecl.read_write(name, n, vy.u32) for n, name in enumerate(["x", "y", "total"])]
    code = Program.wrapped(buffers, 1, body, [ScalarDecl(name, vy.i64) for name in "abc"])
    values = [[int(rng.choice([*range(-4, 11), *EXTREMES])) for _ in "abc"] for _ in range(12)]
    values += [[125, 125, 8], [1, 1, -1]]

    def run(backend):
        # The buffers lie between other elements, which an access that strayed would meet.
        rows = backend.array(np.arange(1, 1 + 64 * len(values), dtype=np.uint32).reshape(-1, 64))
        for place, scalars in enumerate(values):
            row = rows[place : place + 1].reshape(-1)
            resources = [row[16:24], row[40:49], row[:1]]
            backend.run([vy.ResidentDispatchStep(code, resources, scalars=scalars, lanes=1)])
        return rows

    assert_same(run, cpu)


@vy.kernel
def spread(old: vy.Read2[vy.u32], new: vy.Write2[vy.u32], moved: vy.Write[vy.u32]):
    x, y = vy.gid_x(), vy.gid_y()
    most = max(old[y, x], max(old[y, max(x - 1, 0)], vy.padded(old)[y - 1, x]))
    new[y, x] = most
    if most != old[y, x]:
        moved[0] = 1


def spreading(backend, shape, times):
    start = np.zeros(shape, np.uint32)
    start[0, 0] = 7
    a, b, words = backend.array(start), backend.array(start), backend.zeros(2, vy.u32)
    sweeps = [spread.step(a, b, words[:1], over=a), spread.step(b, a, words[:1], over=a)]
    return [vy.repeat(sweeps, times, while_set=words[:1], rounds=words[1:])], [a, words]


@pytest.mark.parametrize("slice_cost", [1, 100_000, 1 << 29])
@pytest.mark.parametrize(("times", "words"), [(100, [0, 8]), (8, [0, 8]), (7, [1, 7]), (1, [1, 1])])
def test_a_small_loop_runs_on_one_core_however_it_is_cut(
    times, words, slice_cost, cpu, monkeypatch
):
    monkeypatch.setattr(costs, "CORE_SLICE_NODES", slice_cost)
    steps, read = spreading(cpu, (5, 11), times)
    assert "on one core" in cpu.explain(steps)
    plate, found = cpu.run(steps, read)
    assert found.tolist() == words
    assert np.array_equal(plate, 7 * (np.indices((5, 11)).sum(0) <= 2 * times))


def test_a_large_loop_is_shared_among_the_cores(cpu):
    steps, read = spreading(cpu, (700, 1001), 3)
    assert "on one core" not in cpu.explain(steps)
    plate, words = cpu.run(steps, read)
    assert words.tolist() == [1, 3]
    assert np.array_equal(plate, 7 * (np.indices(plate.shape).sum(0) <= 6))


@vy.kernel
def triple(x: vy.ReadWrite[vy.u32]):
    x[vy.gid_x()] *= 3


def test_the_rounds_of_a_repeat_go_outside_the_loop_over_lanes(cpu):
    x = cpu.array(np.arange(5000, dtype=np.uint32))
    steps = [triple.step(x), vy.repeat([triple.step(x)], 4), triple.step(x)]
    assert re.search(r"\n    for \S*round.*\n        for lane_x ", cpu.explain(steps, after="rows"))
    assert np.array_equal(cpu.run(steps, [x])[0], np.arange(5000) * 3**6)


def on_x(body, **options):
    return program(body, writes={"x": vy.u32}, **options)


def test_more_returns_than_python_has_frames_do_not_stop_the_optimiser(cpu):
    leave = Node.if_then(Expr.eq(GID, u32(1)), [Node.return_()])
    code = on_x([*[leave] * 1100, put("x", u32(7))])
    assert launch(cpu, code, [np.zeros(3, np.uint32)])[0].tolist() == [7, 0, 7]


def test_many_clamps_stay_within_the_brackets_that_clang_nests(cpu):
    code = on_x([Node.store("x", Expr.min(GID, u32(n)), u32(n)) for n in range(300)])
    brackets = re.findall("[()]", cpu.explain([step(code, cpu.zeros(3, vy.u32))], source=True))
    assert np.cumsum([1 if bracket == "(" else -1 for bracket in brackets]).max() < 256


def test_a_repeat_of_large_programs_is_not_compiled_as_one(cpu):
    x = cpu.zeros(4, vy.u32)
    large = step(on_x([Node.atomic("add", "x", GID, u32(n)) for n in range(100)]), x)
    assert "on one core" in cpu.explain([vy.repeat([large], 3)])
    assert "on one core" not in cpu.explain([vy.repeat([large] * 16, 3)])


def keeping(variables, barriers, workgroup):
    lets = [Node.let(f"v{n}", Expr.load("x", u32(n))) for n in range(variables)]
    stores = [Node.store("x", u32(n), Expr.var(f"v{n}")) for n in range(variables)]
    return on_x([*lets, *[Node.barrier()] * barriers, *stores], workgroup=workgroup)


def test_code_does_not_grow_as_variables_times_barriers(cpu):
    source = cpu.explain([step(keeping(200, 200, 64), cpu.zeros(200, vy.u32))], source=True)
    assert source.count("\n") < 20 * (200 + 200)


def test_variables_keep_their_values_in_a_loop_of_barriers(cpu):
    """`late` may take the slot of `early`, but not that of `first`, which is read again."""
    first, early, late = map(Expr.var, ("first", "early", "late"))
    turn = [
        *[Node.let("early", Expr.cast(first, vy.f64)), Node.barrier()],
        *[put("x", mix(own("x"), Expr.cast(early, vy.u32))), Node.barrier()],
        *[Node.let("late", Expr.cast(GID, vy.u8)), Node.barrier()],
        put("x", mix(own("x"), Expr.cast(late, vy.u32))),
    ]
    code = on_x([Node.let("first", own("x")), Node.loop("k", u32(0), u32(2), turn)], workgroup=4)
    x, lane = np.arange(300, 308, dtype=np.uint32), np.arange(8)
    assert np.array_equal(launch(cpu, code, [x])[0], (81 + 27 + 3) * x + (9 + 1) * lane)


def test_a_workgroup_that_keeps_too_much_across_a_barrier_is_refused(cpu):
    with pytest.raises(vy.Unsupported, match="across a barrier"):
        cpu.run([step(keeping(400, 1, 1024), cpu.zeros(400, vy.u32))])
