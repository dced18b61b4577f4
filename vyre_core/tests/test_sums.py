"""Which additions are sums, what is refused, and how sums are scheduled.

The conformance suite has the values that every backend must give.
"""

import math
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.cases import sums as cases
from vyre_conformance.recording import WrappedReference
from vyre_core.plugin import statements

In, Out, Grid = vy.Read[vy.f32], vy.ReadWrite[vy.f32], vy.ReadWrite2[vy.f32]


def kinds(kernel):
    ops = ("store", "sum", "total", "atomic_add")
    return [node.op for node in statements(kernel.program.body) if node.op in ops]


def own(x: Out, v: In):
    i = vy.index()
    x[i] += v[i]


def own_with_an_offset(x: Out, n: int):
    at = vy.index() + n
    x[at - 1] -= 1.0


def own_run(x: Out):
    for c in range(3):
        x[3 * vy.index() + c] += 1.0


def own_row(x: Grid, k: vy.Read[vy.i32]):
    i = vy.index()
    x[i, k[i]] += 1.0


def also_read(x: Out, k: vy.Read[vy.i32]):
    i = vy.index()
    x[k[i]] += x[i]


def written_out(x: Out, k: vy.Read[vy.i32]):
    x[k[vy.index()]] = x[k[vy.index()]] + 1.0


def result_used(x: Out, v: Out):
    v[vy.index()] = vy.atomic_add(x, 0, 1.0)


def neighbours(x: Out):
    i = vy.index()
    x[i] += 1.0
    x[i + 1] -= 1.0


def runs_that_overlap(x: Out):
    for c in range(4):
        x[3 * vy.index() + c] += 1.0


def row_sums(x: Out, u: Grid):
    i, j = vy.index()
    x[i] += u[i, j]


def own_but_atomic(x: Out):
    vy.atomic_add(x, vy.index(), 1.0)


def fixed(x: Out, v: In, n: int):
    x[n + 1] += v[vy.index()]
    vy.atomic_add(x, vy.round_index(), 1.0)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        *((each, ["store"]) for each in (own, own_with_an_offset, own_run, own_row)),
        *((each, ["store"]) for each in (also_read, written_out)),
        (result_used, ["atomic_add", "store"]),
        (neighbours, ["sum", "sum"]),
        *((each, ["sum"]) for each in (runs_that_overlap, row_sums, own_but_atomic)),
        (fixed, ["total", "total"]),
    ],
)
def test_the_rule_that_tells_sums_from_plain_additions(function, expected):
    assert kinds(vy.kernel(function)) == expected


@pytest.fixture(params=[None, "plain", "gpu", "cpu"])
def any_backend(request):
    with vy.open_backend("reference", lower=request.param, optimize=True) as opened:
        yield opened


@vy.kernel
def add_up(v: In, total: Out):
    total[0] += v[vy.index()]


@vy.kernel
def double(v: Out):
    v[vy.index()] *= 2


def test_a_million_lanes_lose_no_update(any_backend):
    @vy.kernel
    def count(totals: vy.ReadWrite[vy.u32], by_bin: vy.ReadWrite[vy.u32]):
        totals[0] += 1
        by_bin[vy.index() % 4] += 1

    totals, by_bin = any_backend.zeros(1, vy.u32), any_backend.zeros(4, vy.u32)
    count(totals, by_bin, shape=1 << 20)
    assert (totals.numpy().tolist(), by_bin.numpy().tolist()) == ([1 << 20], [1 << 18] * 4)


def test_a_total_fuses_with_its_neighbours_but_not_with_its_readers(any_backend):
    v, total = any_backend.array(np.arange(1000, dtype=np.float32)), any_backend.zeros(1, vy.f32)
    steps = [double.step(v), add_up.step(v, total, over=v), double.step(v)]
    assert "step 0 (double) + step 1 (add_up) + step 2 (double)" in any_backend.explain(steps)
    assert any_backend.run([*steps, double.step(total)], [total])[0][0] == 4 * 499_500


def test_the_total_of_one_lane_is_whole_before_the_next_step_reads_it(any_backend):
    @vy.kernel
    def alone(v: In, total: Out):
        for k in range(len(v)):
            total[0] += v[k]

    v, total = any_backend.array([1e8, 1, -1e8], vy.f32), any_backend.zeros(1, vy.f32)
    steps = [alone.step(v, total, shape=1), double.step(total)]
    assert any_backend.run([vy.repeat(steps, 2)], [total])[0][0] == 6


def test_a_flat_index_that_is_a_lanes_own_costs_no_accumulator():
    @vy.kernel
    def heat(x: Out, w: int):
        i, j = vy.index()
        x[i * w + j] += 1.0

    with vy.open_backend("reference", lower="gpu") as backend:
        x = backend.zeros(48, vy.f32)
        assert kinds(heat) == ["sum"]
        assert "the sum into" not in backend.explain([heat.step(x, 8, shape=(6, 8))])
        assert backend.run([heat.step(x, 4, shape=(2, 8))], [x[:13]])[0].tolist() == (
            [1] * 4 + [2] * 4 + [1] * 4 + [0]
        )


def test_a_summed_array_that_overlaps_another_is_refused(any_backend):
    v = any_backend.zeros(8, vy.f32)
    with pytest.raises(vy.InvalidResource, match="add into 'total', which overlaps"):
        add_up(v, v[3:4], over=v)


def scaled(x: Out, v: In):
    x[0] *= v[vy.index()]


def greatest(x: Out, v: In):
    x[0] = max(x[0], v[vy.index()])


def greatest_by_branch(x: Out, v: In):
    if v[vy.index()] > x[0]:
        x[0] = v[vy.index()]


def spelled_out(x: Out, v: In):
    x[0] = x[0] + v[vy.index()]


def by_pairs(x: Out, v: In):
    x[vy.index() // 2] = x[vy.index() // 2] + v[vy.index()]


def by_turns(x: Out, v: In):
    at = vy.index() % len(x)
    x[at] = x[at] + v[vy.index()]


@pytest.mark.parametrize(
    "function", [scaled, greatest, greatest_by_branch, spelled_out, by_pairs, by_turns]
)
def test_updates_that_lanes_would_lose_are_refused(function, any_backend):
    x, v = any_backend.array([2], vy.f32), any_backend.array([3, 5], vy.f32)
    with pytest.raises(vy.InvalidLaunch, match=r"lanes read, change and write one element"):
        vy.kernel(function)(x, v, over=v)
    vy.kernel(function)(x, v, shape=1)
    assert x.numpy()[0] > 2


def test_one_lane_may_update_behind_a_guard(any_backend):
    @vy.kernel
    def first_only(x: Out):
        if vy.index() == 0:
            x[0] *= 3

    x = any_backend.array([2], vy.f32)
    first_only(x, shape=100)
    assert x.numpy()[0] == 6


def test_a_built_program_can_sum_and_keeps_that_in_its_json(any_backend):
    term = vy.Expr.load("v", vy.Expr.gid_x())
    buffers = [vy.BufferDecl.read("v", 0, vy.f32), vy.BufferDecl.read_write("x", 1, vy.f32)]
    built = vy.Program.wrapped(buffers, 64, [vy.Node.sum("x", vy.Expr.u32(0), term)])
    stored = vy.Program.from_json(built.to_json())
    v, x = any_backend.array([1e8, 1, -1e8], vy.f32), any_backend.zeros(1, vy.f32)
    assert any_backend.run([vy.ResidentDispatchStep(stored, [v, x], lanes=3)], [x])[0][0] == 1
    with pytest.raises(vy.InvalidProgram, match="has a sum, and also a store"):
        replace(built, body=(*built.body, vy.Node.store("x", vy.Expr.u32(1), term)))


class Narrow(WrappedReference):
    def __init__(self):
        super().__init__(subgroup_size=1)
        self.device = replace(self.device, capabilities=frozenset({"f64", "exact_floats"}))

    def compile(self, program):
        assert program.capabilities <= self.device.capabilities
        assert program.ops.isdisjoint({"sum", "total"})
        return super().compile(program)


@pytest.mark.parametrize("kind", ["cancelling", "special"])
def test_a_driver_without_wide_atomics_or_barriers_gives_the_same_sums(kind):
    with vy.Backend(Narrow()) as backend:
        cases.a_total_is_exact_and_rounded_once(backend, vy.f64, kind)
        cases.each_cell_of_a_scatter_is_a_sum(backend, vy.f32, kind)
        cases.integers_wrap_and_lose_nothing(backend, vy.u8)
        with pytest.raises(vy.Unsupported, match="atomics64"):
            cases.each_cell_of_a_scatter_is_a_sum(backend, vy.f64, kind)


class Interrupted(WrappedReference):
    is_armed = True

    def launch(self, kernel, launch):
        if launch.program.name == "finish_sums" and self.is_armed:
            self.is_armed = False
            raise KeyboardInterrupt
        super().launch(kernel, launch)


def test_a_run_that_was_cut_short_leaves_no_term_for_the_next():
    with vy.Backend(Interrupted()) as backend:
        v, total = backend.array([1, 2], vy.f32), backend.zeros(1, vy.f32)
        prepared = backend.prepare([add_up.step(v, total, over=v)], [total])
        with pytest.raises(KeyboardInterrupt):
            prepared()
        assert prepared()[0][0] == 3


class Metered(WrappedReference):
    largest = 0

    def allocate(self, nbytes):
        self.largest = max(self.largest, nbytes)
        return super().allocate(nbytes)


@pytest.mark.parametrize("dtype", [vy.f32, vy.f64])
@pytest.mark.parametrize("cells", [1, 1000, 1 << 20])
def test_scratch_is_at_most_80_bytes_a_cell_and_16_mib(dtype, cells):
    @vy.kernel
    def scatter(x: vy.ReadWrite[dtype]):
        x[vy.index() % cells] += 1.0

    with vy.Backend(driver := Metered()) as backend:
        backend.prepare([scatter.step(backend.zeros(cells, dtype), shape=1 << 30)])
    assert 64 * cells < driver.largest <= 80 * cells + (16 << 20)


def test_a_few_terms_for_a_large_array_need_little_scratch():
    @vy.kernel
    def sources(u: Grid, places: vy.Read2[vy.i32]):
        for k in range(len(places)):
            u[places[k, 0], places[k, 1]] += 1.5

    with vy.Backend(driver := Metered()) as backend:
        u = backend.zeros((1000, 1000), vy.f32)
        places, driver.largest = backend.array([[3, 4], [999, 0], [3, 4]], vy.i32), 0
        (found,) = backend.run([vy.repeat([sources.step(u, places, shape=1)], 2)], [u])
    assert (found[3, 4], found[999, 0], found.sum()) == (6, 3, 9)
    assert driver.largest < 1000


def test_terms_of_very_different_sizes_give_what_fsum_does(any_backend):
    @vy.kernel
    def energy(u: vy.Read2[vy.f64], total: vy.ReadWrite[vy.f64]):
        i, j = vy.index()
        total[0] += u[i, j]

    y, x = np.ogrid[-25:25:60j, -25:25:68j]
    bump, total = np.exp(-x * x - y * y) * np.sin(x + 1), any_backend.zeros(1, vy.f64)
    energy(any_backend.array(bump), total, shape=bump.shape)
    assert total.numpy()[0] == math.fsum(bump.ravel())


def test_the_nan_check_names_a_sum_in_which_infinities_meet():
    with vy.open_backend("reference:nan=true") as backend:
        v, total = backend.array([np.inf, 1, -np.inf], vy.f32), backend.zeros(1, vy.f32)
        assert backend.run([add_up.step(v, total, shape=2)], [total])[0][0] == np.inf
        with pytest.raises(vy.CheckFailed, match=r"(?s)inf \+ -inf gives NaN.*total\[0\] \+="):
            backend.run([add_up.step(v, total, over=v)], [total])


def test_a_total_that_is_declared_as_a_scalar_is_refused(backend):
    with pytest.raises(vy.InvalidProgram, match=r"copy of 'total'.*\n(.*\n)*.*total\[0\] \+= x"):

        @vy.kernel
        def lost(a: vy.Read[vy.f32], total: vy.f32):
            total += a[vy.index()]

    @vy.kernel
    def kept(a: vy.ReadWrite[vy.f32], by: vy.f32):
        by += 1
        a[vy.index()] *= by

    kept(a := backend.array([2], vy.f32), 2)
    assert float(a) == 6


@pytest.mark.parametrize(("component", "is_sum"), [(1, True), (2, False)])
def test_components_get_plain_additions_unless_one_gets_two_terms(component, is_sum):
    @vy.kernel
    def push(v: vy.ReadWrite[vy.vec3]):
        v[4].x += 1
        v[4].y += 2.0**-24
        v[4][component] += 2.0**-24

    with vy.open_backend("reference:lower=gpu,optimize=true") as backend:
        v = backend.array(np.ones((6, 3)), vy.vec3)
        assert ("the sum into" in backend.explain([push.step(v, shape=1)])) == is_sum
        push(v, shape=1)
        assert v.numpy()[4].tolist() == [2, 1 + 2.0**-23 * is_sum, 1]
