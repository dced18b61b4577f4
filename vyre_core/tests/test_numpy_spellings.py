"""NumPy's functions on vectors and constants, and records' own methods, give what Python gives."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import vyre_core as vy

vec, mat = vy.vec(3, vy.f64), vy.mat(3, 3, vy.f64)
V = np.array([[1, -2, 3], [4, 4, -1], [0.5, np.nan, 7], [-0.25, -3, -3]])
M = np.random.default_rng(0).normal(size=(4, 3, 3))
W = np.array([[1.0, 2, 3], [4, 5, 7]])
SETTINGS = {"dt": 0.5, "weights": W}


def defined(tmp_path, body, **outer):
    path = tmp_path / "user.py"
    path.write_text(f"@vy.func\ndef f(v: vec, m: mat, i: vy.i32):\n    x = v[0]\n    {body}\n")
    names = globals() | {"math": math} | outer
    exec(compile(path.read_text(), path, "exec"), names)
    return names["f"]


@pytest.mark.parametrize(
    "expression",
    [
        "v.sum() + np.sum(m) + np.prod(v) + m.mean() + np.mean((i, 2))",
        "v.max() - np.min(m) + np.amax(W[i % 2])",
        "10 * v.argmax() + np.argmin(v) + 100 * m.argmin()",
        "np.isnan(v).any() or np.all(np.greater(v, -2.5))",
        "m.trace() + np.diag(m) + np.diag(v) @ v.copy() + m.transpose().dot(v)",
        "np.linalg.norm(m) + np.linalg.norm(v)",
        "np.where(np.equal(v, 4), 0, v) + np.where(x > 0, x, -1.0)",
        "np.where(x > 0, x * 1j, 2) + np.mean((x, 1j))",
        "np.array([[x, 1], [2, x]]) @ np.array([x, 3]) * 2",
        "np.zeros_like(v) + np.ones_like(v) + np.round(v)",
        "m.astype(np.float32).astype(np.float64)",
        "m - x * np.eye(3) + W.sum() / W.max()",
        "W[0] * x + W[i % 2] + np.sqrt(W[i % 2]) + -W[1 - i % 2]",
        "(W[i % 2] + W[1 - i % 2]).sum() + W.sum(axis=0)[i % 3] + np.linspace(0, 1, 5)[i]",
        "np.exp(2j * np.pi * np.arange(4) / 4)[i] + np.sqrt((1j, 2j))[1] + np.sum((1j, 2))",
        "SETTINGS['dt'] * x + SETTINGS['weights'][1, i % 3] + np.finfo(np.float32).eps",
        "pow(x, 3) + divmod(x, 0.75)[1] + float(divmod(i - 2, 3)[0]) + pow(3, 4, 5)",
    ],
)
def test_an_expression_has_numpys_value(tmp_path, expression):
    f = defined(tmp_path, f"return {expression}")
    expected = [f.__wrapped__(V[i], M[i], i) for i in range(4)]
    np.testing.assert_allclose(f(V, M, np.arange(4, dtype=np.int32)), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("np.any(v == m[0])", r"vy\.eq\(u, v\)"),
        ("np.where(v == m[0], v, 0)", "if condition else"),
        ("m.sum(axis=0)", "each row"),
        ("np.max(v, 0)", "each row"),
        ("np.trace(v)", "takes a matrix"),
        ("np.add(W[0], 1, W[1])", "read-only"),
        ("W.cumsum(axis=0, out=W)", "read-only"),
        ("W.fill(0)", "cannot be called"),
        ("np.random.rand()", r"vy\.rand\(seed"),
        ("np.empty(3)", r"vy\.vec3\(\)"),
        ("t = np.zeros(3)\n    for k in range(i):\n        t += v", r"vy\.vec3\(\)"),
        ("t = 0.0\n    if x > 0:\n        t = v\n    return t", r"vy\.vec3\(\)"),
        ("m[:, 0] = v", "slice cannot be assigned"),
        ("v[0] += x", "copy of a vector"),
        ("v *= x", "copy of a vector"),
        ("p = vy.local(vec, 2)[i]\n    if p[0] > 1:\n        p[0] = p[0] - 1", "copy of a vector"),
        ("for p in vy.local(vec, 2):\n        p += v", "copy of a vector"),
        ("v[3]", "use 0 to 2"),
        ("vy.local(vec, 2)[0, 1]", r"a\[i\]\[k\]"),
        ("vy.determinant(m)", r"vy\.det\(m\)"),
        ("vy.normalise(v)", "did you mean normalize"),
        ("Plain(x).double", "between @property"),
        ("Plain(x).halved()", "mark the method"),
        ("Plain(x) + Plain(x)", "mark the method"),
        ("Plain(x).y", "fields: x"),
    ],
)
def test_a_refusal_names_what_to_write(tmp_path, body, cause):
    with pytest.raises(vy.InvalidProgram, match=cause):
        defined(tmp_path, body)(V, M, 0)
    assert W.tolist() == [[1, 2, 3], [4, 5, 7]]


@pytest.mark.parametrize(
    "expression", ["t.sum()", "np.sum(a=t)", "np.stack((t, t))[0, 0]", "d['t'][0]"]
)
def test_a_table_that_changes_after_numpy_has_read_it_is_noticed(tmp_path, mock, expression):
    table = np.ones(3)
    f = defined(tmp_path, f"return {expression}", t=table, d={"t": table})

    @vy.kernel
    def store(out: vy.Write[vy.f64]):
        out[0] = f(vec(), mat(), 0)

    store(out := mock.zeros(1, vy.f64))
    table[0] = 2
    with pytest.raises(vy.InvalidLaunch, match="was compiled when"):
        store(out)


def test_an_update_is_kept_if_the_next_iteration_reads_it(tmp_path):
    body = "for k in range(i):\n        x += v[1]\n        v[1] += 1\n    return x"
    found = defined(tmp_path, body)(V[0], M[0], np.int32(3))
    assert found == 1 + (-2 - 1 + 0)


def test_a_loop_runs_over_an_array_as_it_is_at_each_turn():
    @vy.func
    def total(a: vy.ReadWrite[vec]):
        found = vec()
        for v in a:
            if v[0] < 0:
                break
            a[1][0] = 10
            found += v
        return found

    expected = V[:3].copy()
    expected[1, 0] = 10
    np.testing.assert_array_equal(total(V.copy()), expected.sum(axis=0))


@dataclass
class Plain:
    x: float

    @property
    def double(self):
        return 2 * self.x

    def halved(self):
        return self.x / 2

    def __add__(self, other):
        return Plain(self.x + other.x)


class Dual(NamedTuple):
    value: float
    slope: float

    @vy.func
    def __add__(self, other):
        return Dual(self.value + other.value, self.slope + other.slope)

    @vy.func
    def __mul__(self, other):
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    @vy.func
    def __rmul__(self, factor):
        return Dual(factor * self.value, factor * self.slope)

    @vy.func
    def __neg__(self):
        return -1.0 * self

    @staticmethod
    @vy.func
    def variable(x):
        return Dual(x, 1.0)


def test_a_record_has_the_operators_of_its_class(tmp_path):
    lines = "d = Dual(0.0, 0.0).variable(x)", "e = d * d * d", "e += -(2.0 * d)", "return e.slope"
    f = defined(tmp_path, "\n    ".join(lines))
    assert f(V, M, 0).tolist() == (3 * V[:, 0] ** 2 - 2).tolist()


@dataclass
class Spring:
    stiffness: float
    mass: float
    SIGN = -1

    @property
    @vy.func
    def rate(self):
        return self.stiffness / self.mass

    @vy.func
    def pull(self, x):
        return self.SIGN * self.rate * x


def test_methods_and_properties_work_on_parameters_on_outer_objects_and_in_python(mock):
    outer = Spring(6.0, 2.0)

    @vy.kernel
    def both(x: vy.ReadWrite[vy.f32], given: Spring):
        x[0] = given.pull(x[0]) + outer.pull(x[0]) + outer.rate

    @vy.func
    def in_one_lane(x: vy.f32):
        return Spring(x, 4.0).pull(x) + outer.pull(x) + outer.rate

    assert (in_one_lane(2.0), outer.pull(2.0), outer.rate) == (-4, -6, 3)
    both(x := mock.zeros(1, vy.f32), Spring(1.0, 4.0))
    outer.mass = 3.0
    with pytest.raises(vy.InvalidLaunch, match=r"mass was 2\.0"):
        both(x, Spring(1.0, 4.0))


def test_python_calls_the_maths_functions_and_gets_a_kernels_bits():
    @vy.func
    def inside(x: vy.f32):
        return vy.atan2(vy.exp(x), vy.sqrt(x))

    x = np.linspace(0, 9, 50, dtype=np.float32)
    assert vy.atan2(vy.exp(x), x=vy.sqrt(x)).tobytes() == inside(x).tobytes()
    assert vy.exp(1.0) == pytest.approx(math.e, rel=1e-15)


def test_python_calls_the_functions_of_vectors():
    unit = vy.normalize(vy.vec3(0, 3, 4))
    assert (unit.dtype, unit.y, unit.z) == (np.float32, np.float32(0.6), np.float32(0.8))
    assert vy.cross([1, 0, 0], (0, 2, 0)).tolist() == [0, 0, 2]
    np.testing.assert_allclose(vy.inverse(M[0]), np.linalg.inv(M[0]), rtol=1e-12)
    assert vy.length(np.array([3.0, 4.0])) == 5
