"""Vectors and matrices in kernels, in helpers and in arrays."""

import math
import os
import pickle

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.cases import more_types, vectors
from vyre_core.lower import interior, tiles

RANDOM = np.random.default_rng(0)
GRAVITY = vy.vec3(0, -10, 0)
DIRECTIONS = np.array([[1, 0], [0, 1], [-1, -1]])


@vy.kernel
def fall(x: vy.ReadWrite[vy.vec3], by: vy.vec3):
    x[vy.index()] += by


@pytest.mark.parametrize("case", vectors.AREA.cases + more_types.AREA.cases, ids=lambda c: c.id)
@pytest.mark.slow
def test_the_cases_hold_as_a_gpu_gets_them_with_the_race_checker(case):
    with vy.open_backend("reference", lower="gpu", check=True, optimize=True) as backend:
        case.check(backend)


def random_launch(seed):
    """A map or a stencil over two kinds of vector, on arrays that start anywhere."""
    random = np.random.default_rng(seed)
    types = [vy.f32, vy.f64, vy.u8, vy.i16, vy.f16]
    first, second = (vy.vec(random.integers(1, 7), types[random.integers(5)]) for _ in "ab")
    back, ahead, part, mode = random.integers(0, 3, 4).tolist()
    view = [vy.padded, vy.clamped, vy.wrapped][random.integers(3)]

    @vy.func
    def update(a, out, here, before, after):
        total = vy.f32(view(a)[before]) + 2 * vy.f32(view(a)[after].x)
        if mode == 0:
            out[here] = second([total[k % len(total)] for k in range(len(out[here]))])
        elif mode == 1:
            out[after] = second(vy.f32(out[after]) + total[-1])
        elif total.x > 60:
            out[here][part % len(second())] = second(total.x).x

    @vy.kernel(outside="zero")
    def line(a: vy.Read[first], out: vy.ReadWrite[second]):
        i = vy.index()
        update(a, out, i, i - back, i + ahead)

    @vy.kernel(outside="zero")
    def plane(a: vy.Read2[first], out: vy.ReadWrite2[second]):
        i, j = vy.index()
        update(a, out, (i, j), (i - part, j - back), (i, j + ahead))

    shape = [(203,), (128,), (17, 48), (9, 50)][random.integers(4)]
    starts = (random.integers(0, 5, 2) * random.integers(2)).tolist()

    def run(backend):
        arrays = []
        for vector, start in zip((first, second), starts, strict=True):
            values = np.arange(start + math.prod(shape) * vector.shape[0]) * 7 % 41
            whole = backend.array(values.astype(vector.dtype.numpy))
            arrays.append(whole[start:].reshape(*shape, -1))
        step = (line, plane)[len(shape) - 1].step(*arrays)
        return backend.run([step, step], [whole])[0].tobytes()

    return run


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("VYRE_SEQUENCES", "20"))))
def test_wide_accesses_to_vectors_change_no_bit(backend, monkeypatch, seed):
    monkeypatch.setattr(tiles, "_LEAST_THREADS", 1)
    monkeypatch.setattr(interior, "_FEW_THREADS", 0)
    run = random_launch(seed)
    with vy.open_backend("reference", lower="gpu", check=True, optimize=True) as lowered:
        assert run(lowered) == run(backend)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_matrix_functions_agree_with_numpy(size):
    matrix, vector = vy.mat(size, size, vy.f64), vy.vec(size, vy.f64)

    @vy.func
    def algebra(m: matrix, v: vector):
        return vy.det(m), vy.inverse(m), m @ m.T, m @ v, v @ m, vy.outer(v, m[0]), vy.length(v)

    m, v = RANDOM.normal(size=(9, size, size)) + 3 * np.eye(size), RANDOM.normal(size=size)
    wanted = np.linalg.det(m), np.linalg.inv(m), m @ m.transpose(0, 2, 1), m @ v, v @ m
    wanted += v[:, None] * m[:, None, 0], np.full(9, np.linalg.norm(v))
    for got, each in zip(algebra(m, v), wanted, strict=True):
        np.testing.assert_allclose(got, each, rtol=1e-12, atol=1e-14, strict=True)


def test_constructors_take_components_vectors_rows_or_one_number():
    @vy.func
    def made(n: vy.i32):
        v = vy.vec3(n, 2, 3.5)
        rows = vy.mat(2, 3, vy.f32)(v, (4, 5, 6))
        return vy.vec4(v, 1), vy.vec2(n), vy.vec2(), rows, vy.i32(v), rows[:, 1], v[1:]

    got = [each.tolist() for each in made(1)]
    rows = [[1, 2, 3.5], [4, 5, 6]]
    assert got == [[1, 2, 3.5, 1], [1, 1], [0, 0], rows, [1, 2, 3], [2, 5], [2, 3.5]]


def test_operators_and_functions_work_on_each_component():
    @vy.func
    def each(v: vy.vec3):
        first = -v * v / 2 + (1, 2, 3), v % 2, v**2, abs(v), min(v, 0), vy.clamp(v, -1, 1)
        return *first, np.floor(v), vy.lerp(v, GRAVITY, 0.5), vy.select(v.x < 0, v, 0), vy.exp(v)

    v = np.float32([-2.5, 0.5, 3])
    wanted = -v * v / 2 + [1, 2, 3], v % 2, v**2, abs(v), np.minimum(v, 0), v.clip(-1, 1)
    wanted += np.floor(v), (v + GRAVITY) / 2, v, np.exp(v)
    np.testing.assert_allclose(each(v), wanted, rtol=2e-7)


def test_a_vector_is_a_sequence_of_its_components():
    @vy.func
    def read(v: vy.vec3, k: vy.i32):
        x, y, z = v
        lengths = math.hypot(x, y), np.linalg.norm(v), vy.dot(DIRECTIONS[k], v[:2])
        return z, v[k], v[-1], len(v), sum(v), max(v), v == (3, 4, 12), v != v, *lengths

    assert read((3, 4, 12), np.int32(-2)) == (12, 4, 12, 3, 19, 12, True, False, 5, 13, 4)


def test_assigning_a_component_changes_only_that_variable():
    @vy.func
    def changed(v: vy.vec3, k: vy.i32):
        before, m = v, vy.mat2()
        v.x, v.y = v.y, v.x
        for _ in range(2):
            v[k] += 10
        m[k, 0] = 7
        m[0] = v[:2]
        m[0].y *= 2
        return before, v, m

    before, v, m = changed((1, 2, 3), np.int32(-1))
    assert (before.tolist(), v.tolist(), m.tolist()) == ([1, 2, 3], [2, 1, 23], [[2, 2], [7, 0]])


def test_vectors_pass_through_branches_returns_and_sums():
    @vy.func
    def pulled(v: vy.vec2, n: vy.i32) -> vy.vec2:
        if n < 0:
            return (0, 1)
        total = sum((v * float(k) for k in range(n)), vy.vec2())
        return total if n > 2 else sum([v, v])

    assert pulled((1, 2), np.int32([-1, 2, 4])).tolist() == [[0, 1], [2, 4], [6, 12]]


def test_a_vector_of_length_zero_stays_as_it_is_when_normalized():
    @vy.func
    def unit(v: vy.vec2):
        return vy.normalize(v), vy.cross(v, (1, 0))

    units, areas = unit(np.float32([[0, 0], [0, 4]]))
    assert (units.tolist(), areas.tolist()) == ([[0, 0], [0, 1]], [0, -4])


def test_a_parameter_takes_a_tuple_an_array_a_device_vector_or_a_param(backend):
    x = backend.zeros(2, vy.vec3)
    for by in (1, 2, 3), [1, 2, 3], np.arange(1.0, 4), backend.array([[1, 2, 3]], vy.vec3):
        fall(x, by)
        pickle.loads(pickle.dumps(fall))(x, by=by)
    steps = [fall.step(x, vy.param("by"))]
    (from_job,) = vy.Job.capture(backend, steps, [x], params={"by": GRAVITY}).run(backend)
    assert backend.prepare(steps, [x])(by=GRAVITY)[0].tolist() == [[8, 6, 24]] * 2
    assert from_job.tolist() == [[8, 6, 24]] * 2


def test_sizes_count_whole_elements(backend, capsys):
    @vy.kernel
    def show(a: vy.Read2[vy.mat2], b: vy.Read[vy.vec2]):
        i = vy.index()
        print(len(a), a.shape, a.dtype, a[0, i], f"{b[i]:.1f}")

    a, b = backend.full((3, 5), vy.mat2(1, 2, 3, 4), vy.mat2), backend.full(1, (5, 6), vy.vec2)
    assert (a.shape, a.dtype) == ((3, 5, 2, 2), vy.f32)
    show(a, b, over=b)
    assert capsys.readouterr().out == "3 (3, 5) mat2 ((1.0, 2.0), (3.0, 4.0)) (5.0, 6.0)\n"


def test_the_shape_of_an_array_of_vectors_gives_a_lane_to_each(backend):
    x = backend.zeros(2, vy.vec3)
    for size in {}, {"shape": 2}, {"shape": x.shape}, {"over": x}, {"over": np.zeros((2, 3))}:
        fall(x, (1, 2, 3), **size)
    assert x.numpy().tolist() == [[5, 10, 15]] * 2


def test_lanes_may_use_different_components_of_one_element():
    @vy.kernel
    def halves(a: vy.ReadWrite[vy.vec2]):
        i = vy.index()
        a[i].x = a[1 - i].y

    with vy.open_backend("reference", check=True) as backend:
        halves(a := backend.array([[1, 2], [3, 4]], vy.vec2))
        assert a.numpy().tolist() == [[4, 2], [2, 4]]


def test_a_component_that_is_not_there_is_out_of_bounds(backend):
    @vy.kernel
    def poke(a: vy.Write[vy.vec3], k: int):
        a[vy.index()][k] = 1

    poke(a := backend.zeros(1, vy.vec3), -3)
    assert a.numpy().tolist() == [[1, 0, 0]]
    with pytest.raises(vy.OutOfBounds, match="Index 3 is outside"):
        backend.run([poke.step(a, 3)], [a])


@pytest.mark.parametrize(("size", "wide"), [(2, 2), (3, 0), (4, 2)])
def test_launches_over_vectors_are_fused_and_take_wide_accesses_that_adjoin(size, wide):
    vector = vy.vec(size, vy.f32)

    @vy.kernel
    def double(x: vy.ReadWrite[vector]):
        x[vy.index()] *= 2

    with vy.open_backend("reference", lower="gpu", optimize=True) as backend:
        text = backend.explain([double.step(backend.zeros(1000, vector))] * 2, after="widen")
    assert "fused" in text
    assert text.count(":+4]") == wide


@pytest.mark.parametrize(
    ("given", "error", "said"),
    [
        (lambda b: fall(b.zeros((5, 4), vy.f32), GRAVITY), vy.InvalidResource, r"\(n, 3\)"),
        (lambda b: fall(b.zeros((5, 3), vy.f64), GRAVITY), vy.InvalidResource, "is f64"),
        (lambda b: fall(b.zeros(5, vy.vec3), (1, 2)), vy.InvalidLaunch, "'by' is a vec3"),
        (lambda b: fall(b.zeros(5, vy.vec3), 1.0), vy.InvalidLaunch, "'by' is a vec3"),
        (lambda b: fall(b.zeros(5, vy.vec3), (1, 2, "3")), vy.InvalidLaunch, r"by\[2\]"),
        (lambda b: b.array(np.zeros((3, 2)), vy.vec3), vy.InvalidInput, "not an array of vec3"),
        (lambda b: b.full(3, (1, 2), vy.vec3), vy.InvalidLaunch, "is a vec3"),
        (lambda b: vy.vec(10**9, vy.f32), vy.InvalidInput, "1 to 64 components"),
        (lambda b: vy.vec(2, vy.c64), vy.InvalidInput, "cannot hold c64"),
        (lambda b: vy.vec3(1, 2), vy.InvalidInput, "has 3 components"),
    ],
)
def test_a_wrong_argument_is_refused(backend, given, error, said):
    with pytest.raises(error, match=said):
        given(backend)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("v + vy.vec2()", "The shapes differ"),
        ("v + vy.f64(v)", "The types differ"),
        ("m * v", "matrix product in Warp"),
        ("m @ vy.vec2()", "cannot take a matrix of 3 x 3 and a vector of 2"),
        ("v.w", "has no .w"),
        ("v[3]", "out of range"),
        ("v[3] = 1", "out of range"),
        ("v < v", "have no order"),
        ("1 if v else 0", "A condition cannot be a vector"),
        ("vy.vec3(v, 1)", "is given 4"),
        ("vy.det(v)", "takes a matrix"),
        ("vy.inverse(vy.mat(5, 5, vy.f32)())", "up to 4 rows"),
        ("a[0] = vy.vec2()", "A vec3 is needed here"),
        ("vy.atomic_exchange(a, 0, v)", "does not work on vec3"),
        ("GRAVITY.x = 1", "can be assigned"),
        ("v if v.x else vy.vec2()", "cannot choose between"),
    ],
)
def test_a_wrong_use_is_refused(tmp_path, line, said):
    text = f"def wrong(a: vy.ReadWrite[vy.vec3], v: vy.vec3, m: vy.mat3):\n    {line}\n"
    (file := tmp_path / "wrong.py").write_text(text)
    exec(compile(text, str(file), "exec"), names := {"vy": vy, "GRAVITY": GRAVITY})
    with pytest.raises(vy.InvalidProgram, match=said):
        vy.kernel(names["wrong"])
