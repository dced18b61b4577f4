"""Every pass's output, run on the reference with the race checker, against the steps as written."""

import os
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.fuzz import check, random_grids, random_program, random_sequence
from vyre_conformance.recording import WrappedReference
from vyre_core import BufferDecl, Expr, Node
from vyre_core.ir.program import changed
from vyre_core.lower import flags, interior, passes, tiles
from vyre_core.lower.team import as_team, can_join_a_team, needs_a_workgroup
from vyre_core.plugin import LANE_VALUES, OPERATORS, dispatches, statements
from vyre_core.runtime import planned

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "12"))

GPU = ["simplify", "orient", "widen", "flags", "interior", "inline", "turns", "sums"]
GPU += ["records", "expand", "guard", "flatten"]
CPU = [
    "simplify",
    "orient",
    "short_rows",
    "rows",
    "flags",
    "inline",
    "spans",
    "batches",
    "sums",
    "records",
    "barriers",
    "expand",
    "guard",
    "reloads",
    "flatten",
]
STAGES = (
    [("gpu", name) for name in GPU] + [("cpu", name) for name in [*CPU, None]] + [("plain", None)]
)


@pytest.fixture
def small_tiles(monkeypatch):
    """Small grids get what only large ones would: several rows a thread, and an interior."""
    monkeypatch.setattr(tiles, "_LEAST_THREADS", 1)
    monkeypatch.setattr(tiles, "_LANES_TO_WIDEN_LOOPS", 64)
    monkeypatch.setattr(interior, "_TOGETHER", 2)
    monkeypatch.setattr(interior, "_FEW_THREADS", 0)
    monkeypatch.setattr(flags, "_FEW_THREADS", 64)


def lowering(monkeypatch, lower):
    """Have every plan go through `lower`, and validate what that makes. Gives the launches."""
    seen = []

    def validated(plan, device, runs):
        made = lower(plan, device, runs)
        for step in dispatches(made.steps):
            assert replace(step.program) == step.program
            seen.append(step)
        return made

    monkeypatch.setattr(planned, "lower", validated)
    return seen


def test_the_lists_here_are_the_devices_passes():
    for kind, names in (("gpu", GPU), ("cpu", CPU)):
        with vy.open_backend("reference", lower=kind) as backend:
            assert [*passes.passes(backend.device)] == names


@pytest.mark.slow
@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(("kind", "until"), STAGES)
def test_random_work_gives_the_same_bits_after_each_pass(kind, until, monkeypatch):
    lowering(monkeypatch, partial(passes.lower, until=until))
    first = 1000 * STAGES.index((kind, until))
    with vy.open_backend("reference", lower=kind, optimize=True, check=True) as backend:
        for seed in range(first, first + TRIALS):
            # As loops, a CPU's lanes run one at a time here.
            check(random_grids(seed, backend.device, 150 if kind == "cpu" else 3000), backend)
            if kind != "cpu" or seed % 4 == 0:
                check(random_program(seed, backend.device), backend)
            if kind != "cpu" and seed % 3 == 0:
                check(random_sequence(seed, backend.device), backend)


@pytest.mark.slow
@pytest.mark.usefixtures("small_tiles")
def test_the_random_grids_reach_every_kind_of_fast_code(monkeypatch):
    seen = lowering(monkeypatch, passes.lower)
    with vy.open_backend("reference", lower="gpu", optimize=True, check=True) as backend:
        for seed in range(60, 140):
            check(random_grids(seed, backend.device, 3000), backend)
    notes = {note for step in seen for note in step.notes}
    assert notes >= {
        "fused",
        "x exchanged with y",
        "no checks in the interior",
        "4 x 2 a thread",
        "1 x 4 a thread",
    }
    forms = {(node.op, node.mode) for step in seen for node in statements(step.program.body)}
    assert forms >= {
        (op, mode) for op in ("vector_load", "vector_store") for mode in ("", "aligned")
    }
    assert any("in registers" in step.label for step in seen)


@pytest.mark.slow
@pytest.mark.parametrize("workgroups", [1, 3])
def test_a_team_gives_the_bits_of_separate_launches(workgroups, monkeypatch):
    teams = []

    def as_one(plan, device, runs):
        made = passes.lower(plan, device, runs)
        steps = list(dispatches(made.steps))
        sizes = {np.prod(s.program.workgroup) for s in steps if needs_a_workgroup(s.program)} or {
            64
        }
        if not steps or len(sizes) > 1 or min(sizes) % 32 or not all(map(can_join_a_team, steps)):
            return made
        teams.append(as_team(made.steps, int(min(sizes)), workgroups))
        return replace(made, steps=(teams[-1],))

    lowering(monkeypatch, as_one)
    with vy.open_backend("reference", lower="gpu", optimize=True, check=True) as backend:
        for seed in range(100 * workgroups, 100 * workgroups + TRIALS):
            check(random_grids(seed, backend.device, 1000), backend)
            check(random_program(seed, backend.device), backend)
            check(random_sequence(seed, backend.device), backend)
    assert {"next_round", "grid_barrier", "barrier"} <= {
        op for team in teams for op in team.program.ops
    }


@vy.kernel
def smooth(a: vy.Read2[vy.f32], b: vy.Write2[vy.f32]):
    x, y = vy.gid_x(), vy.gid_y()
    tile = vy.local(vy.f32, (2, 2))
    tile[x % 2, y // 9] = vy.exp(a[y, (x + 1) % a.shape[1]])
    b[y, x] = tile[1, 0]


def test_a_driver_of_seven_methods_gets_only_what_the_first_release_had(mock, driver):
    a, b = mock.zeros((3, 5), vy.f32), mock.zeros((3, 5), vy.f32)
    smooth(a, b)
    (launch,) = driver.calls("launch")
    known = {
        "let",
        "assign",
        "store",
        "if",
        "literal",
        "var",
        "scalar",
        "load",
        *OPERATORS,
        *LANE_VALUES,
    }
    assert launch.program.ops <= known
    assert {buffer.rank for buffer in launch.program.buffers} == {1}
    assert [int(size) for size in launch.scalars] == [3, 5, 3, 5]
    assert '"version":1' in launch.program.to_json()
    assert vy.Program.from_json(launch.program.to_json()) == launch.program


def test_the_limits_on_a_program_do_not_bind_its_lowered_form():
    arrays = [BufferDecl.read_write(f"a{k}", k, vy.u32).with_rank(3) for k in range(32)]
    place = (Expr.gid_z(), Expr.gid_y(), Expr.gid_x())
    body = [
        Node.store(f"a{k}", place, Expr.add(Expr.load(f"a{k - 1}", place), Expr.u32(k)))
        for k in range(1, 32)
    ]
    program = vy.Program.wrapped(arrays, 8, body)

    class Remote(WrappedReference):
        def compile(self, program):
            assert len(program.scalars) == 96
            return super().compile(pickle.loads(pickle.dumps(program)))

    with vy.Backend(Remote()) as backend:
        grids = [backend.zeros((2, 3, 4), vy.u32) for _ in arrays]
        step = vy.ResidentDispatchStep(program, grids, lanes=(4, 3, 2))
        assert np.array_equal(backend.run([step], grids[-1:])[0], np.full((2, 3, 4), 31 * 16))


@pytest.mark.parametrize(
    ("node", "fault"),
    [
        (Node("store", "x", (Expr.u32(8), Expr.u32(1)), mode="unchecked"), "lies outside"),
        (Node.let("v", Expr("masked_load", (Expr.i32(-1), Expr.bool(True)), "x")), "lies outside"),
        (
            Node("vector_load", "x", (Expr.u32(6), Expr.bool(True)), result="v", width=4),
            "lies outside",
        ),
        (Node("vector_store", "x", (Expr.u32(1),) * 3, mode="aligned", width=2), "is not aligned"),
    ],
)
def test_the_reference_traps_an_unchecked_access_that_strays(backend, node, fault):
    empty = vy.Program.wrapped([BufferDecl.read_write("x", 0, vy.u32)], 1, [])
    with pytest.raises(vy.InvalidProgram):
        replace(empty, body=(node,))
    step = vy.ResidentDispatchStep(
        replace(changed(empty), body=(node,)), [backend.zeros(8, vy.u32)], lanes=1
    )
    with pytest.raises(vy.CheckFailed, match=fault):
        backend.run([step])


def test_a_team_counts_the_rounds_of_a_repeat_without_steps(monkeypatch):
    lowering(monkeypatch, lambda plan, *_: replace(plan, steps=(as_team(plan.steps, 32),)))
    with vy.open_backend("reference", lower="gpu") as backend:
        flag, rounds = backend.array([1], vy.u32), backend.zeros(1, vy.u32)
        steps = [vy.repeat([], 5, while_set=flag, rounds=rounds)]
        assert [word[0] for word in backend.run(steps, [flag, rounds])] == [0, 1]


@vy.kernel
def stride_on(a: vy.Read[vy.u32], at: vy.ReadWrite[vy.u32], moved: vy.Write[vy.u32]):
    i = vy.index()
    vy.atomic_add(at, i, 1 + a[at[i]])
    moved[0] = 1


@pytest.mark.parametrize("kind", ["plain", "flagged", "nested"])
def test_a_team_ends_an_endless_repeat_after_a_failure(kind, monkeypatch):
    def as_one(plan, device, runs):
        return replace(plan, steps=(as_team(passes.lower(plan, device, runs).steps, 32, 2),))

    lowering(monkeypatch, as_one)
    with vy.open_backend("reference", lower="gpu") as backend:
        a, at, moved = (backend.zeros(length, vy.u32) for length in (70, 3, 1))
        body = [stride_on.step(a, at, moved, over=at)]
        body = [vy.repeat(body, 127)] if kind == "nested" else body
        endless = vy.repeat(body, 2**32 - 1, moved if kind == "flagged" else None)
        with pytest.raises(vy.OutOfBounds, match=r"(?s)a\[70\].*round 70"):
            backend.run([endless], read=[at])
