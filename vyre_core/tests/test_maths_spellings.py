"""`math`, NumPy's ufuncs and Python's operators on floats, against Python and NumPy themselves."""

import math

import numpy as np
import pytest

import vyre_core as vy

X = np.array([0.125, 0.5, 0.75, 0.9])
UNARY = [math.sqrt, math.exp, math.fabs, math.isnan, math.radians, np.sqrt, np.log, np.square]
UNARY += [np.abs, np.rint, np.floor, np.sign, np.negative, np.rad2deg, np.isfinite]
UNARY += [math.erf, math.asin, np.arccos, np.log1p]
BINARY = [np.arctan2, math.hypot]
BINARY += [math.pow, math.fmod, math.copysign, np.power, np.minimum, np.subtract, np.mod, np.less]


@pytest.mark.parametrize("function", UNARY + BINARY, ids=repr)
def test_a_function_of_math_or_numpy_has_its_own_meaning(function):
    @vy.func
    def called(*args):
        return function(*args)

    args = (X, X[::-1] - 2)[: 1 + (function in BINARY)]
    expected = [function(*row) for row in zip(*args, strict=True)]
    np.testing.assert_allclose(called(*args), expected, rtol=1e-15)


def test_roundings_give_integers_and_ufuncs_of_constants_are_plain():
    @vy.func
    def mixed(x):
        return math.floor(x), math.ceil(x), math.trunc(x), round(x), x * np.sqrt(2 * np.pi)

    *whole, scaled = mixed(np.float32(-2.5))
    assert whole == [-3, -2, -2, -2]
    assert {type(value) for value in whole} == {np.int64}
    assert scaled == np.float32(-2.5) * np.float32(math.sqrt(2 * math.pi))


def test_any_power_of_floats_works():
    @vy.func
    def powers(x, n):
        return x**0.5, x**-1.5, 2**x, x**n, n**0.5, x**300

    n = np.int32([3, 2, 1, 0])
    np.testing.assert_allclose(powers(X, n), powers.__wrapped__(X, n), rtol=1e-15)


@pytest.mark.parametrize("name", ["reference", "cpu"])
@pytest.mark.parametrize("real", [vy.f32, vy.f64], ids=str)
def test_remainders_and_floored_quotients_have_numpys_bits(real, name):
    @vy.kernel
    def divide(x: vy.Read[real], y: vy.Read[real], rest: vy.ReadWrite[real], times: vy.Write[real]):
        i = vy.index()
        rest[i] %= y[i]
        times[i] = x[i] // y[i]

    info, rng = np.finfo(real.numpy), np.random.default_rng(3)
    sizes = np.array([0, info.smallest_subnormal, 0.1, 0.5, 1, 4, 4.5, info.max, np.inf, np.nan])
    edges = np.reshape(np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2), (2, -1))
    anywhere = rng.integers(0, real.to_bits(np.inf), (2, 999), real.unsigned.numpy).view(real.numpy)
    near = rng.normal(size=(2, 2000)) * 2.0 ** rng.integers(0, 60, (2, 2000))
    x, y = np.hstack([edges, anywhere, near]).astype(real.numpy)
    with vy.open_backend(name) as backend, np.errstate(all="ignore"):
        rest, times = backend.array(x), backend.array(x)
        divide(backend.array(x), backend.array(y), rest, times)
        for got, expected in ((rest, x % y), (times, x // y)):
            assert list(map(repr, got.numpy())) == list(map(repr, expected))


@pytest.mark.parametrize("x", [np.int32([-7, 0, 1, 9]), np.float32([-np.inf, 0, 0.5, np.nan])])
def test_sign_and_clamp_keep_the_type(x):
    np.testing.assert_array_equal(vy.sign(x), np.sign(x), strict=True)
    np.testing.assert_array_equal(vy.clamp(x, -1, 2), np.clip(x, -1, 2), strict=True)


def test_lerp_is_exact_at_both_ends():
    @vy.func
    def between(t):
        return vy.lerp(1e20, 0.1, t), vy.lerp(2, 6, t)

    far, near = between(np.array([0, 1, 0.25]))
    assert far[:2].tolist() == [1e20, 0.1]
    assert near.tolist() == [2, 6, 3]


def test_math_takes_integers_as_in_python():
    @vy.func
    def of_integers(n):
        return math.sqrt(n), np.log2(n), math.floor(n)

    assert of_integers(np.int32(16)) == (4, 4, 16)
