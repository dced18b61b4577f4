"""Complex numbers, 16-bit floats, bools of one byte, records, and four axes."""

from __future__ import annotations

import cmath
import dataclasses
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import vyre_core as vy

RANDOM = np.random.default_rng(0)
ENCODED = [vy.f16, vy.bf16, vy.c64, vy.c128, vy.bool8]


@pytest.mark.parametrize(
    "name", ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "abs", "angle"]
)
@pytest.mark.parametrize(
    "dtype", [np.complex64, pytest.param(np.complex128, marks=pytest.mark.slow)]
)
def test_a_complex_function_agrees_with_numpy(name, dtype):
    function = getattr(np, name)

    @vy.func
    def apply(z):
        return function(z)

    z = RANDOM.normal(size=400).view(complex) * 10 ** RANDOM.uniform(-3, 1, 200)
    z = np.append(z, [1, -1, complex(-4, -0.0), 1j, np.exp(0.3j)]).astype(dtype)
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(
        apply(z), function(z.astype(complex)), rtol=4 * eps, atol=eps * eps**0.1
    )


def test_complex_operators_mean_what_pythons_do():
    def mixed(z: vy.c128, x: vy.f64):
        total = 0j
        for _ in range(2):
            total += z * (1 - 2j)
        powers = z**3, z**-2, z**0.5, 2**z, cmath.exp(1j * x), cmath.rect(x, 0.5)
        chosen = z if z else 1, z.conjugate() - x, complex(x, z.imag), sum([z, 1j, x])
        return total, x - z, -z / x, x / z, *powers, *chosen, z == 3 + 4j, z != x, abs(z)

    np.testing.assert_allclose(vy.func(mixed)(3 + 4j, 2.0), mixed(3 + 4j, 2.0), rtol=1e-15)


def test_quotients_and_roots_neither_overflow_nor_underflow_early():
    @vy.func
    def apply(z):
        return z / z, vy.sqrt(z)

    z = np.complex64([1e38 + 1e38j, -3e38 + 1j, 1e-45j, 1e-30 - 1e-30j])
    ones, roots = apply(z)
    np.testing.assert_allclose(ones, 1, rtol=2e-7)
    np.testing.assert_allclose(roots, np.sqrt(z.astype(complex)), rtol=2e-7)
    assert apply(np.complex64(0))[1] == 0


def test_a_kernel_updates_prints_and_indexes_complex_elements(backend, capsys):
    @vy.kernel
    def update(z: vy.ReadWrite[vy.c64], total: vy.ReadWrite[vy.c64], by: complex):
        i = vy.index()
        z[i].imag += 1
        z[i] *= by
        total[0] += z[i].real
        print(z[i])

    z, total = np.complex64([1, 2j]), np.complex64([1j])
    backend.run([update.step(z, total, 1j, over=z)])
    assert (z.tolist(), total.tolist()) == ([-1 + 1j, -3], [-4 + 1j])
    assert capsys.readouterr().out == "(-1.0+1.0j)\n(-3.0+0.0j)\n"
    with pytest.raises(vy.OutOfBounds, match=r"z\[2\] is outside 'z', whose shape is \(2,\)"):
        backend.run([update.step(z, total, 1, shape=3)])


@pytest.mark.parametrize("half", [vy.f16, vy.bf16], ids=str)
def test_any_f32_rounds_as_numpy_or_ml_dtypes_rounds_it(backend, half):
    given = RANDOM.integers(0, 1 << 32, 50_000, np.uint32).view(np.float32)
    given = given[~np.isnan(given)]
    with np.errstate(over="ignore"):
        assert (
            backend.array(given).astype(half).numpy().tobytes()
            == given.astype(half.numpy).tobytes()
        )


def test_wide_numbers_round_once_on_their_way_to_bf16(backend):
    above_a_tie = 2**60 + 2**52 + 1
    wanted = [2.0**60 + 2.0**53, -(2.0**60) - 2.0**53, 0, -(2.0**63)]
    given = np.int64([above_a_tie, -above_a_tie, 0, -(2**63)])
    assert backend.array(given).astype(vy.bf16).numpy().tolist() == wanted
    assert backend.array(np.uint64([2**64 - 1])).astype(vy.bf16).numpy().tolist() == [2.0**64]
    assert backend.array(given.tolist(), vy.bf16).numpy().tolist() == wanted
    near = np.array([1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40])
    assert backend.array(near, vy.bf16).numpy().tolist() == [1 + 2**-7] * 2
    assert vy.bf16(near[0]) == 1 + 2**-7


def test_halves_load_as_f32_and_round_when_stored(backend):
    @vy.kernel
    def scale(x: vy.ReadWrite[vy.vec(2, vy.f16)], y: vy.Write[vy.f32], a: float):
        i = vy.index()
        y[i] = vy.f16(x[i].x * a) + vy.padded(x, 0.5)[i + 1].y
        x[i].x += 0.1

    x, y = np.float16([[1, 2], [3, 4]]), np.zeros(2, np.float32)
    wanted = (x[:, 0] * np.float32(1 / 3)).astype("f2") + np.float32([4, 0.5])
    backend.run([scale.step(x, y, 1 / 3)])
    assert (y.tolist(), x.tolist()) == (wanted.tolist(), np.float16([[1.1, 2], [3.1, 4]]).tolist())


def test_a_sum_into_halves_and_a_half_parameter_are_refused():
    def count(at: vy.Read[vy.i32], bins: vy.ReadWrite[vy.f16]):
        bins[at[vy.index()]] += 1

    def given(x: vy.bf16):
        pass

    with pytest.raises(vy.InvalidProgram, match="make the sum in an array of f32"):
        vy.kernel(count)
    with pytest.raises(vy.InvalidProgram, match="only for the elements of arrays"):
        vy.kernel(given)


@pytest.mark.parametrize("dtype", ENCODED, ids=str)
def test_arrays_of_each_type_are_made_moved_sliced_and_shown(backend, dtype):
    host = (np.arange(12).reshape(3, 4) % 5 * (1 - 2j if dtype.is_complex else 1)).astype(
        dtype.numpy
    )
    a, b = backend.array(host, dtype), backend.full((3, 4), 1, dtype)
    assert (a.dtype, a.nbytes, repr(a).partition("\n")[2]) == (dtype, host.nbytes, str(host))
    backend.run([vy.swap(a, b), vy.fill(a[0], b[0, 2])])
    a[1:, ::3].upload(b[:2, 1:3].copy().numpy())
    wanted = np.ones_like(host)
    wanted[0], wanted[1:, ::3] = host[0, 2], host[:2, 1:3]
    np.testing.assert_array_equal(a.numpy(), wanted, strict=True)
    np.testing.assert_array_equal(b.astype(vy.c128).numpy(), host.astype(complex), strict=True)


@pytest.mark.parametrize("dtype", ENCODED, ids=str)
def test_a_job_keeps_each_type(backend, dtype, tmp_path):
    @vy.kernel
    def flip(a: vy.Read[dtype], out: vy.Write[dtype]):
        i = vy.index()
        out[i] = a[2 - i]

    a, out = backend.array([0, 1, 1], dtype), backend.zeros(3, dtype)
    steps = [flip.step(a, out), vy.fill(a, 1)]
    vy.Job.capture(backend, steps, [out, a[::2]]).save(tmp_path / "flip.job")
    got, filled = vy.Job.load(tmp_path / "flip.job").run(backend)
    assert (got.dtype, got.tolist(), filled.tolist()) == (dtype.numpy, [1, 1, 0], [1, 1])


@pytest.mark.parametrize("dtype", [*ENCODED, vy.bool_], ids=str)
def test_each_type_shares_its_memory(backend, dtype):
    a = backend.array([[0, 1], [0, 0]], dtype)
    if dtype is vy.bool_:
        shared = np.from_dlpack(a)
        backend.run([vy.fill(a[1], 1)])
    else:
        with vy.open_backend("reference") as other:
            theirs = other.from_dlpack(a)
            backend.run([vy.fill(a[1], 1)])
            shared = theirs.numpy()
    assert (shared.dtype, shared.tolist()) == (dtype.numpy, [[0, 1], [1, 1]])


def test_a_kernel_writes_numpys_own_bools_and_bfloats(backend):
    @vy.kernel
    def mark(x: vy.ReadWrite[vy.bf16], is_large: vy.Write[vy.bool_]):
        i = vy.index()
        is_large[i] = x[i] > 1
        x[i] /= 2

    x, is_large = np.array([1, 3], ml_dtypes.bfloat16), np.array([True, False])
    mark(backend.from_dlpack(x), backend.from_dlpack(is_large))
    assert (x.tolist(), is_large.tolist()) == ([0.5, 1.5], [False, True])
    with pytest.raises(vy.InvalidResource, match="takes arrays of bf16, but was given u16"):
        mark.step(x.view(np.uint16), is_large)


def test_backends_and_built_programs_meet_only_the_first_releases_types(backend):
    assert " ".join(map(str, vy.DataType)) == "bool u8 i8 u16 i16 u32 i32 u64 i64 f32 f64"
    with pytest.raises(vy.InvalidProgram, match="not of a built program"):
        vy.BufferDecl.read("x", 0, vy.f16)
    with pytest.raises(vy.InvalidInput, match="lose the imaginary parts"):
        backend.zeros(1, vy.c64).astype(vy.f32)


class Body(NamedTuple):
    place: vy.vec2
    mass: vy.f32 = 1.0

    @vy.func
    def moment(self):
        return self.mass * self.place


@dataclasses.dataclass(frozen=True)
class World:
    places: vy.ReadWrite[vy.vec2]
    sun: Body
    steps: int = 2


@vy.func
def heavier(body: Body) -> Body:
    if body.mass > 100:
        return body
    return body._replace(mass=2 * body.mass)


@vy.func
def pull(world: World, i):
    world = dataclasses.replace(world, sun=heavier(world.sun))
    world.places[i] += world.sun.moment() + Body(world.places[i]).moment()


@vy.kernel
def advance(world: World):
    for _ in range(world.steps):
        pull(world, vy.index())


def test_records_nest_and_pass_through_kernels_and_helpers(backend):
    places = backend.array([[0, 0], [1, 1]], vy.vec2)
    advance(World(places, Body((1, 2), 5)))
    advance(world=World(places, Body((0, 1), 200), steps=1))
    assert places.numpy().tolist() == [[60, 320], [68, 328]]


def test_python_passes_records_to_a_helper_and_gets_them_back():
    body = heavier(Body((1, 2), np.float32([3, 300])))
    assert (type(body), body.place.tolist(), body.mass.tolist()) == (Body, [[1, 2]] * 2, [6, 300])
    pull(world := World(np.zeros((1, 2), np.float32), Body((1, 2))), 0)
    assert world.places.tolist() == [[2, 4]]


def test_messages_name_the_field(backend):
    places = backend.zeros(1, vy.vec2)
    with pytest.raises(vy.InvalidLaunch, match=r"takes world\.sun\.place, but 'world' is"):
        advance(World(places, (1, 2)))
    with pytest.raises(vy.InvalidLaunch, match=r"'world\.steps'"):
        advance(World(places, Body((1, 2)), 0.5))
    with pytest.raises(vy.OutOfBounds, match=r"world\.places\[1\] is outside"):
        backend.run([advance.step(World(places, Body((1, 2))), shape=2)], [places])


@vy.kernel
def number(a: vy.ReadWrite4[vy.i32]):
    i, j, k, m = vy.index()
    a[i, j, k, m] += 1000 * i + 100 * j + 10 * k + m


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (3, 2, 4, 5), (1, 1, 1, 2), (2, 0, 2, 2)])
def test_each_lane_of_four_axes_owns_its_element(backend, shape):
    a = backend.zeros(shape, vy.i32)
    number(a)
    number(a)
    assert (
        a.numpy().tolist() == (2 * np.tensordot([1000, 100, 10, 1], np.indices(shape), 1)).tolist()
    )
    assert "sum" not in number.program.ops


def test_a_launch_of_four_axes_needs_an_index_of_four(backend):
    with pytest.raises(vy.InvalidLaunch, match="takes `i, j, k, l = "):
        number(backend.zeros((2, 2, 2, 2), vy.i32), shape=(4, 2, 2))


def test_launches_of_four_axes_are_fused_only_where_they_part_the_lanes_alike():
    with vy.open_backend("reference", lower="gpu", optimize=True, check=True) as backend:
        a = backend.zeros((4, 4, 3, 8), vy.i32)
        assert "fused," in backend.explain([number.step(a), number.step(a)])
        steps = [number.step(a, shape=(2, 4, 3, 8)), number.step(a, shape=(4, 2, 3, 8))]
        assert "not fused" in backend.explain(steps)
        (got,) = backend.run([number.step(a), number.step(a)], [a])
    assert got[3, 2, 1].tolist() == [2 * (3210 + m) for m in range(8)]
