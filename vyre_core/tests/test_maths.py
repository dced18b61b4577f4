"""The maths functions on the reference: accuracy against mpmath, special values against C99."""

import math
import os
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np
import pytest
from mpmath import libmp
from scipy import special

import vyre_core as vy

SAMPLES = 100_000
UNARY = ["exp", "log", "sin", "cos", "tanh"]
ALL = [*UNARY, "pow"]
# For each further function: the interval in which its method changes course.
FURTHER = {
    **dict.fromkeys(
        ["tan", "atan", "sinh", "cosh", "exp2", "expm1", "cbrt", "erf", "erfc"], (-4, 4)
    ),
    **dict.fromkeys(["asin", "acos", "log1p"], (-1, 1)),
    **dict.fromkeys(["log2", "log10", "rsqrt"], (0, 4)),
}
BINARY = ["pow", "atan2", "hypot"]
FURTHER_SAMPLES = int(os.environ.get("VYRE_SAMPLES", "500"))
INF, NAN = math.inf, math.nan

both_types = pytest.mark.parametrize("real", [vy.f32, vy.f64], ids=str)


@cache
def kernel_of(name, real):
    function = getattr(vy, name)

    def unary(x: vy.Read[real], out: vy.Write[real]):
        i = vy.gid_x()
        out[i] = function(x[i])

    def binary(x: vy.Read[real], y: vy.Read[real], out: vy.Write[real]):
        i = vy.gid_x()
        out[i] = function(x[i], y[i])

    return vy.kernel(binary if name in BINARY else unary)


def evaluate(name, real, *arguments, on="reference"):
    with vy.open_backend(on) as backend:
        inputs = [backend.array(np.array(values, real.numpy)) for values in arguments]
        out = backend.zeros(len(arguments[0]), real)
        kernel_of(name, real)(*inputs, out)
        return out.numpy()


def oracle_of(name):
    """mpmath's function on raw numbers. Those that it has only on its own numbers are wrapped."""
    function = {
        "exp2": lambda x: 2**x,
        "expm1": mpmath.expm1,
        "log1p": mpmath.log1p,
        "log2": lambda x: mpmath.log(x, 2),
        "log10": mpmath.log10,
        "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
        "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    }.get(name)

    def wrapped(x, precision):
        with mpmath.workprec(precision):
            return function(mpmath.mpf(x))._mpf_

    return wrapped if function else getattr(libmp, f"mpf_{name}")


def ulp_errors(name, real, *arguments):
    """How far each result is from mpmath's, in steps of the type at mpmath's value.

    Infinity stands for the power of two after the largest float, and for all beyond it.
    mpmath's functions are called on raw numbers, which is several times faster.
    """
    info, oracle = np.finfo(real.numpy), oracle_of(name)
    fraction_bits, lowest, highest = int(info.nmant), int(info.minexp), int(info.maxexp)
    overflow = libmp.from_man_exp(1, highest)
    # mpmath's pow loses as many bits as a half-integer exponent has.
    precision = fraction_bits * (2 if name == "pow" else 1) + 16
    results = evaluate(name, real, *arguments)
    assert not np.isnan(results).any()
    errors = []
    for result, *values in zip(results.tolist(), *(a.tolist() for a in arguments), strict=True):
        exact = oracle(*map(libmp.from_float, values), precision)
        sign, mantissa, exponent, length = exact
        binade = max(exponent + length - 1, lowest) if mantissa else lowest
        if binade >= highest:
            exact, binade = (sign, *overflow[1:]), highest - 1
        got = (int(result < 0), *overflow[1:]) if math.isinf(result) else libmp.from_float(result)
        steps = libmp.mpf_shift(libmp.mpf_sub(got, exact, 30), fraction_bits - binade)
        errors.append(abs(libmp.to_float(steps)))
    return np.array(errors)


def require_accuracy(name, real, *arguments):
    errors = ulp_errors(name, real, *arguments)
    worst = errors.argmax()
    finding = f"{name} {real}: {errors[worst]:.3f} ULP at {[float(a[worst]) for a in arguments]}"
    print(finding)
    assert errors[worst] <= (4 if name in ("pow", "erfc") else 2), finding


def positive(rng, real, count):
    """Spread evenly over the bit patterns, so over every exponent, subnormals included."""
    words = rng.integers(1, real.to_bits(INF), count, real.unsigned.numpy)
    return words.view(real.numpy)


def signed(rng, values):
    return values * rng.choice([-1, 1], len(values))


def spread(rng, low, high, count):
    """Sizes between 2^low and 2^high, of either sign."""
    return signed(rng, 2 ** rng.uniform(low, high, count))


def log_range(real):
    """The logarithms of the least subnormal, the least normal and the largest float."""
    info = np.finfo(real.numpy)
    return [math.log(x) for x in (info.smallest_subnormal, info.smallest_normal, info.max)]


def seeded_arguments(name, real):
    rng, n = np.random.default_rng(1), SAMPLES // 4
    digits, (least, normal, most) = np.finfo(real.numpy).nmant, log_range(real)
    match name:
        case "exp":
            parts = [
                rng.uniform(least - 1, most + 1, 2 * n),
                rng.uniform(least, normal, n // 2),
                spread(rng, -digits - 4, 4, n + n // 2),
            ]
        case "log":
            parts = [positive(rng, real, n), 1 + spread(rng, -digits, -1, n)]
            parts.append(rng.uniform(0.25, 4, 2 * n))
        case "tanh":
            parts = [spread(rng, -digits, 6, n), rng.uniform(-1.5, 1.5, 2 * n)]
            parts.append(rng.uniform(-21, 21, n))
        case "sin" | "cos":
            parts = [signed(rng, positive(rng, real, n)), rng.uniform(-10, 10, n)]
            parts += [spread(rng, -2, digits, n), np.rint(spread(rng, 0, digits, n)) * np.pi / 2]
    return np.concatenate(parts).astype(real.numpy)


def seeded_powers(real):
    """Bases of every kind, each with an exponent that aims the result at a chosen size."""
    rng, n = np.random.default_rng(2), SAMPLES // 5
    digits, (least, normal, most) = np.finfo(real.numpy).nmant, log_range(real)
    bases = [positive(rng, real, n), 1 + spread(rng, -digits, -1, n), rng.uniform(0.5, 2, 2 * n)]
    x = np.concatenate(bases).astype(real.numpy)
    x[x == 1] = 2
    aims = [(least, most), (-2, 2), (most - 3, most + 0.5), (least - 2, normal + 3)]
    logs = rng.permutation(np.concatenate([rng.uniform(*aim, n) for aim in aims]))
    y = logs / np.log(x, dtype=np.float64)
    x = np.concatenate([x, -rng.uniform(0.1, 10, n)])
    y = np.concatenate([y, rng.integers(-40, 40, n)])
    return x.astype(real.numpy), y.astype(real.numpy)


def with_neighbours(real, values):
    """The positive floats within two steps of each value."""
    words = np.array(values, real.numpy).view(real.unsigned.numpy).astype(np.int64)
    around = (words[:, None] + np.arange(-2, 3)).ravel()
    around = around[(around > 0) & (around < real.to_bits(INF))]
    return around.astype(real.unsigned.numpy).view(real.numpy)


def edge_values(real):
    """Every power of two, the ends of the type, and where an algorithm changes course."""
    info = np.finfo(real.numpy)
    powers = [2.0**e for e in range(info.minexp - info.nmant, info.maxexp)]
    limits = [abs(limit) for limit in log_range(real)]
    turns = [k * unit for k in range(1, 9) for unit in (np.pi / 4, np.log(2) / 2, 0.5**0.5)]
    others = [info.max, limits[0] + np.log(2), 0.75, 10, 20, 105, 746]
    return with_neighbours(real, powers + limits + turns + others)


def nearest_to_right_angles(real):
    """For each exponent, the float that comes closest to a multiple of pi/2."""
    info = np.finfo(real.numpy)
    with mpmath.workprec(1400):
        two_over_pi = Fraction(int(mpmath.ldexp(2 / mpmath.pi, 1300)), 1 << 1300)
    found = []
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        # The best multipliers of a number are the denominators of its continued fraction.
        numerator, denominator = (two_over_pi * Fraction(2) ** exponent % 1).as_integer_ratio()
        best, following = 0, 1
        while following < 2 << info.nmant:
            term, rest = divmod(denominator, numerator)
            numerator, denominator = rest, numerator
            best, following = following, term * following + best
        found.append(math.ldexp(best, exponent))
    return np.array(found, real.numpy)


def assert_same(results, expected):
    """Equal, down to the sign of zero."""
    assert [repr(value) for value in results.tolist()] == [repr(float(e)) for e in expected]


@pytest.mark.slow
@both_types
@pytest.mark.parametrize("name", UNARY)
def test_seeded_arguments_are_within_2_ulp(name, real):
    require_accuracy(name, real, seeded_arguments(name, real))


@pytest.mark.slow
@both_types
def test_seeded_powers_are_within_4_ulp(real):
    require_accuracy("pow", real, *seeded_powers(real))


@both_types
@pytest.mark.parametrize("name", UNARY)
def test_edge_values_are_within_2_ulp(name, real):
    x = edge_values(real)
    if name in ("exp", "tanh"):
        x = x[x < 2.0**64]  # mpmath would compute every digit of the result's exponent.
    require_accuracy(name, real, x if name == "log" else np.concatenate([x, -x]))


@both_types
def test_powers_of_edge_values_are_within_4_ulp(real):
    info = np.finfo(real.numpy)
    ends = [info.smallest_subnormal, info.smallest_normal, info.max]
    bases = with_neighbours(real, [*ends, 0.5, 0.5**0.5, 1, 2**0.5, 2, 10])
    sizes = [0.5, 1, 2, 3, info.maxexp, info.nmant - info.minexp, 2.0**info.nmant, 2.0**62]
    exponents = with_neighbours(real, [*ends[:2], *sizes])
    x, y = np.meshgrid(bases, np.concatenate([exponents, -exponents]))
    require_accuracy("pow", real, x.ravel(), y.ravel())


@both_types
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_floats_nearest_to_right_angles_are_within_2_ulp(name, real):
    x = nearest_to_right_angles(real)
    assert np.abs(np.cos(x, dtype=np.float64)).min() < 2.0 ** -(np.finfo(real.numpy).nmant + 5)
    require_accuracy(name, real, np.concatenate([x, -x]))


@both_types
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", [1, 1, INF, 0, NAN]),
        ("log", [-INF, -INF, INF, NAN, NAN]),
        ("sin", [0, -0.0, NAN, NAN, NAN]),
        ("cos", [1, 1, NAN, NAN, NAN]),
        ("tanh", [0, -0.0, 1, -1, NAN]),
    ],
)
def test_zeros_infinities_and_nan_give_c99s_results(name, expected, real):
    assert_same(evaluate(name, real, [0.0, -0.0, INF, -INF, NAN]), expected)


@both_types
def test_the_ends_of_each_domain_give_exact_results(real):
    info = np.finfo(real.numpy)
    least, most = info.smallest_subnormal, info.max
    assert_same(evaluate("exp", real, [most, -most, least]), [INF, 0, 1])
    assert_same(evaluate("log", real, [1, -least, -1, -most]), [0, NAN, NAN, NAN])
    assert_same(evaluate("sin", real, [least, -least]), [least, -least])
    assert_same(evaluate("tanh", real, [most, -most, least, -least]), [1, -1, least, -least])


@both_types
def test_pow_has_c99s_special_cases(real):
    info = np.finfo(real.numpy)
    last_odd, last_half = 2.0 ** (info.nmant + 1) - 1, 2.0**info.nmant - 0.5
    sizes = [0, info.smallest_subnormal, 0.5, 1, 2, 3, last_half, last_odd, last_odd + 1, info.max]
    values = np.array([*sizes, INF, NAN], real.numpy)
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([values, -values])] * 2))
    with np.errstate(all="ignore"):
        # A NumPy scalar's power is the C library's.
        expected = np.array([a**b for a, b in zip(x, y, strict=True)])
    is_special = np.isnan(expected) | np.isin(np.abs(expected), [0, 1, INF])
    results = evaluate("pow", real, x, y)
    assert_same(results[is_special], expected[is_special])
    require_accuracy("pow", real, x[~is_special], y[~is_special])


@both_types
@pytest.mark.parametrize("name", ALL)
def test_a_function_stays_a_call_in_the_program_and_in_its_json(name, real):
    program = kernel_of(name, real).program
    assert f"= {name}_{real}(" in str(program)
    assert vy.Program.from_json(program.to_json()) == program


@pytest.mark.parametrize("name", ALL)
def test_only_the_f64_functions_need_f64(name):
    assert "f64" in kernel_of(name, vy.f64).program.capabilities
    assert "f64" not in kernel_of(name, vy.f32).program.capabilities


@pytest.mark.parametrize("name", ALL)
def test_integers_are_refused(name):
    with pytest.raises(vy.InvalidProgram, match=name):
        _ = kernel_of(name, vy.i32).program


@both_types
def test_a_literal_takes_the_type_of_the_other_argument(real):
    @vy.kernel
    def literals(x: vy.ReadWrite[real]):
        x[0], x[1], x[2] = vy.pow(x[0], 2), vy.pow(0.1, x[1]), vy.exp(real(1))

    with vy.open_backend("reference") as backend:
        x = backend.array(np.array([-3, 2, 0], real.numpy))
        literals(x, lanes=1)
        tolerance = 4 * np.finfo(real.numpy).eps
        np.testing.assert_allclose(x.numpy(), [9, 0.01, math.e], rtol=tolerance)


def further_arguments(name, real):
    """Seeded arguments in the function's domain: of every size, near 1, and up to overflow."""
    rng, n = np.random.default_rng(4), FURTHER_SAMPLES
    digits, least = np.finfo(real.numpy).nmant, log_range(real)[0]
    anywhere = signed(rng, positive(rng, real, n))
    if name in BINARY:
        x = np.concatenate([anywhere, anywhere, rng.normal(size=3 * n)])
        y = np.concatenate([anywhere[::-1], anywhere * rng.random(n), rng.normal(size=3 * n)])
        return x.astype(real.numpy), y.astype(real.numpy)
    reach = (-least) ** 0.5 + 2 if name in ("erf", "erfc") else -1.5 * least
    parts = [anywhere, rng.uniform(*FURTHER[name], 3 * n), rng.uniform(-reach, reach, n)]
    parts += [spread(rng, -digits - 4, 6, n), signed(rng, 1 + spread(rng, -digits, -1, n))]
    edges = edge_values(real)[:: max(1, 5000 // n)]
    x = np.concatenate([*parts, edges, -edges]).astype(real.numpy)
    if name in ("asin", "acos"):
        return (x[abs(x) <= 1],)
    if name in ("log1p", "log2", "log10", "rsqrt"):
        return (x[x > FURTHER[name][0]],)
    return (x if name in ("tan", "atan", "cbrt") else x[abs(x) <= reach],)


@both_types
@pytest.mark.parametrize("name", [*FURTHER, "atan2", "hypot"])
def test_further_functions_are_within_their_bounds_with_the_same_bits_on_a_cpu(name, real):
    arguments = further_arguments(name, real)
    require_accuracy(name, real, *arguments)
    on_cpu = evaluate(name, real, *arguments, on="cpu")
    assert on_cpu.tobytes() == evaluate(name, real, *arguments).tobytes()


@both_types
@pytest.mark.parametrize("name", [*FURTHER, "atan2", "hypot"])
def test_further_functions_have_the_special_values_of_the_c_library(name, real):
    info = np.finfo(real.numpy)
    sizes = np.array([0, 1, 2, info.max, INF, NAN], real.numpy)
    values = np.concatenate([sizes, -sizes])
    arguments = [grid.ravel() for grid in np.meshgrid(*[values] * (1 + (name in BINARY)))]
    in_c = {"erf": special.erf, "erfc": special.erfc, "rsqrt": lambda x: 1 / np.sqrt(x)}.get(name)
    in_c = in_c or getattr(np, "arc" + name[1:] if name[0] == "a" else name)
    with np.errstate(all="ignore"):
        expected = in_c(*(a.astype(float) for a in arguments)).astype(real.numpy)
    is_special = ~np.isfinite(expected) | (expected == 0)
    is_special |= np.any([~np.isfinite(a) | (a == 0) for a in arguments], axis=0)
    results = evaluate(name, real, *arguments)
    assert_same(results[is_special], expected[is_special])
    np.testing.assert_allclose(results, expected, 8 * info.eps)


@both_types
def test_powers_and_cubes_give_exact_results(real):
    info = np.finfo(real.numpy)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same(evaluate("exp2", real, n), np.ldexp(1.0, n))
    assert_same(evaluate("log2", real, np.ldexp(1.0, n)), n)
    assert_same(evaluate("log10", real, [10**k for k in range(11)]), range(11))
    assert_same(evaluate("cbrt", real, np.arange(-255, 256) ** 3), range(-255, 256))
