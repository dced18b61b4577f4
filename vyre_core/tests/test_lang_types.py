"""A number whose type the user never wrote gives Python's answer, or is refused."""

import math
import re
import runpy
import textwrap

import numpy as np
import pytest

import vyre_core as vy
from vyre_c.compiler import Compiler
from vyre_c.driver import CDriver

F32 = np.float32

PRELUDE = """\
import math
import vyre_core as vy

@vy.func
def square(n: int) -> int:
    return n * n

@vy.func
def halve(x: float) -> float:
    return x / 2

@vy.func
def first_or(x, otherwise):
    if x < 0:
        return otherwise
    return x

@vy.kernel
def kernel(out: vy.Write[vy.{result}], pixels: vy.Read[vy.u8]{parameters}):
    i, u, wide = vy.gid_x() + 3, vy.u32(vy.gid_x() + 5), vy.i64(vy.gid_x() + 7)
    x, y = vy.f32(vy.gid_x()) + 1.5, vy.f64(vy.gid_x()) + 2.5
"""


@pytest.fixture
def define(tmp_path_factory):
    """Compiles a body in which `i` is 3, `u` 5, `wide` 7, `x` 1.5 (f32) and `y` 2.5 (f64)."""

    def define(body, result="f64", parameters=""):
        path = tmp_path_factory.mktemp("kernel") / "user.py"
        head = PRELUDE.format(result=result, parameters=parameters and f", {parameters}")
        path.write_text(head + textwrap.indent(body, "    ") + "\n")
        return runpy.run_path(str(path))["kernel"]

    return define


def answer(backend, kernel, *arguments):
    out = backend.zeros(1, kernel.program.buffers[0].dtype)
    kernel(out, backend.array([10, 30], vy.u8), *arguments, lanes=1)
    return out.numpy().item()


def loop(times, *lines):
    return f"\nfor k in range({times}):\n" + "".join(f"    {line}\n" for line in lines)


# A body, the type of `out`, and what Python gives.
RIGHT = [
    ("dt = 0.1\nout[0] = vy.f64(dt)", "f64", 0.1),
    ("dt = 0.1\nz = x * dt\nout[0] = vy.f64(dt)", "f64", 0.1),
    ("dt = 0.1\nz = x * (dt * dt)\nout[0] = y * (dt * dt)", "f64", 2.5 * (0.1 * 0.1)),
    ("dt = 0.1\nz = y * dt\nout[0] = x * dt", "f32", F32(1.5) * F32(0.1)),
    ("out[0] = vy.f64(vy.sqrt(2))", "f64", math.sqrt(2)),
    ("out[0] = vy.f64(0.1 if i else 0.2)", "f64", 0.1),
    ("out[0] = i * 0.1", "f64", 3 * 0.1),
    ("out[0] = i * 0.1", "f32", F32(3) * F32(0.1)),
    ("out[0] = 1 if i * 0.1 > 0.3 else 0", "i32", int(3 * 0.1 > 0.3)),
    ("out[0] = float(i + 2**24)", "f64", 2**24 + 3),
    ("out[0] = float(x) / 7", "f64", 1.5 / 7),
    ("out[0] = i / 7", "f64", 3 / 7),
    ("out[0] = halve(i)", "f64", 1.5),
    ("out[0] = vy.f64(halve(0.1))", "f64", 0.05),
    ("out[0] = vy.f64(halve(x))", "f64", 0.75),
    ("t: float = 1\nout[0] = t / 3", "f64", 1 / 3),
    ("t = 0" + loop(3, "t += 0.1") + "out[0] = vy.f64(t)", "f64", 0.1 + 0.1 + 0.1),
    ("t = 0" + loop(3, "t += i", "t += 0.5") + "out[0] = t", "f64", 10.5),
    ("a, b = 0, 0" + loop(3, "a = b", "b = b + x") + "out[0] = a", "f32", 3.0),
    ("out[0] = first_or(x - 2.0, 7)", "f32", 7.0),
    # Integers stay integers.
    ("n = 2**24" + loop(6, "n += 1") + "out[0] = x / n", "f32", F32(1.5) / F32(2**24 + 6)),
    ("n = 2**24" + loop(5, "n += 1", "m = n", "m += x") + "out[0] = n", "f64", 2**24 + 5),
    ("n = 2**24\nn += 1\nz = x * n\nout[0] = n % 2", "i32", 1),
    # They are never made unsigned where it would show.
    ("d = 0\nd -= 1\nout[0] = 1 if d < 1 else 0\nz = d < u", "i32", 1),
    ("d = 0\nd -= 1\nout[0] = 1 if d < u else 0", "i32", 1),
    ("d = 0" + loop(3, "d -= 7") + "z = u + d\nout[0] = d // 2", "f64", -21 // 2),
    ("d = 0\nd -= 1\nz = u + d\nout[0] = vy.i64(d)", "i64", -1),
    ("d = 1\nz = u + d\nout[0] = d - 2", "f64", -1),
    ("d = 0\nd -= 1\nout[0] = u + d", "u32", 4),
    # They are as wide as their values need.
    ("n = 100000\nout[0] = vy.i64(n * n)", "i64", 10**10),
    ("n = 100000\nz = i < n\nout[0] = vy.i64(n * n)", "i64", 10**10),
    ("n = 100000\nz = i < n\nout[0] = vy.f64(n * n)", "f64", 10**10),
    ("n = 65536\nout[0] = 1 if i < n * n else 0", "i32", 1),
    ("n = 100000\nout[0] = n * n // 1000", "i32", 10**7),
    ("n = 100000\nout[0] = square(n)", "f64", 10**10),
    ("n: int = 3" + loop(30, "n *= 3") + "out[0] = n", "f64", 3**31),
    ("n = 0" + loop(5, "n += 10**9") + "out[0] = 1 if n > 2**32 else 0", "i32", 1),
    ("n = 2**31 - 2" + loop(5, "n += 1") + "out[0] = vy.i64(n)", "i64", 2**31 + 3),
    ("h = 7" + loop(4, "h = h * 999983 % 1000003") + "out[0] = h", "i32", 7 * 999983**4 % 1000003),
    ("out[0] = 1 << (i + 37)", "f64", 2**40),
    ("out[0] = int(-y)", "i32", -2),
    ("out[0] = int(y * 1e12)", "f64", 25 * 10**11),
    ("out[0] = int(y * 1.5e9)", "u32", 3_750_000_000),
    ("out[0] = 1 if int(-x) < u else 0", "i32", 1),
    ("out[0] = 1 if i < int(wide << 32) + 1 else 0", "i32", 1),
    ("out[0] = int(i + (2**31 - 4)) + 1", "f64", 2**31),
    ("n = 2**31 - 2" + loop(5, "n += 1") + "out[0] = n", "f64", 2**31 + 3),
    (loop(7, "out[0] = vy.wrapped(pixels)[(k - 9) // 2 % 3 - 3]"), "u8", 10),
    ("out[0] = int(i << 20) * int(i << 20) // 2**30", "i32", 9 * 2**10),
    ("k = 4\nout[0] = vy.u32(~k // 2 + 9)", "u32", ~4 // 2 + 9),
    ("k = 1\nk += 1\nout[0] = vy.i64(vy.clz(k))", "i64", 30),
    ("k = 0\nk += 1\nz = u + k\nout[0] = (7, 8, 9)[k - 2]", "i32", 9),
    ("out[0] = vy.padded(pixels, 99)[int(wide << 32) + 1]", "u8", 99),
    ("out[0] = int(u) - 6", "f64", -1),
    ("out[0] = int(pixels[1]) * int(pixels[1])", "i32", 900),
    ("k = 0" + loop(300, "pass") + "out[0] = 1 if pixels[0] < k else 0", "i32", 1),
    # Products of lane values and lengths reach a plain float in full.
    ("n = len(pixels) * 35000\nout[0] = 1.0 / (n * n)", "f64", 1 / 70000**2),
    ("n = i * 30000\nm = n * n - 1\nout[0] = float(m // 7)", "f64", (90000**2 - 1) // 7),
    ("out[0] = (i << 30) * 0.5", "f64", 3 * 2**29),
    ("k = 10**9\nk += 1\nt = i * k\nk = 0\nout[0] = t / 1", "f64", 3 * (10**9 + 1)),
    ("t = i * 10**9\nout[0] = float(t if i > 0 else i) - vy.f64(t)", "f64", 2**32),
    (loop("i + 69998, i + 69999", "out[0] = 1 / (k * k)"), "f64", 1 / 70001**2),
    ("out[0] = y**-2 + i**-1", "f64", 1 / 2.5**2 + 1 / 3),
    # Only an access that Python would evaluate can fail.
    ("for d in (0, 1):\n    if i < 9 * d:\n        out[0] = pixels[d - 1]", "u8", 10),
    # What wraps by a type that the user did write still does.
    ("out[0] = vy.f64(i * 10**9)", "f64", 3 * 10**9 - 2**32),
    ("out[0] = float(vy.i32(i * 10**9))", "f64", 3 * 10**9 - 2**32),
    ("t: vy.i32 = i * 10**9\nout[0] = t / 1", "f64", 3 * 10**9 - 2**32),
    ("out[0] = float(vy.i32(pixels[0]) * 3 * 10**8)", "f64", 3 * 10**9 - 2**32),
    ("out[0] = u & ~(1 << (i - 1))", "u32", 1),
    ("out[0] = pixels[1] & ~(1 << i)", "u8", 22),
]


@pytest.mark.parametrize(("body", "result", "expected"), RIGHT, ids=[row[0] for row in RIGHT])
def test_a_plain_number_has_the_value_that_python_gives(backend, define, body, result, expected):
    assert answer(backend, define(body, result)) == expected


def test_a_plain_integer_that_meets_one_type_wraps_as_that_type(backend, define):
    state = 1
    for _ in range(9):
        state = (state * 69069 + 1) % 2**32
    body = "s = 1" + loop(9, "s = s * 69069 + 1") + "out[0] = s >> 8"
    assert answer(backend, define(body, "u32")) == state >> 8


def test_a_function_of_literals_is_as_precise_as_what_it_meets(backend, define):
    found = answer(backend, define("out[0] = vy.f64(vy.exp(1.0))"))
    assert abs(found - math.e) <= 2 * math.ulp(math.e)
    assert [each.name for each in define("out[0] = vy.exp(1.0)", "f32").program.functions] == [
        "exp_f32"
    ]


# A body, a part of its refusal's fix, the body once that is followed, `out`, and Python's answer.
MENDED = [
    (
        "out[0] = abs(pixels[0] - pixels[1])",
        "vy.i32(a) - vy.i32(b)",
        "out[0] = abs(vy.i32(pixels[0]) - vy.i32(pixels[1]))",
        "i32",
        20,
    ),
    (
        "d = u - 9\nout[0] = vy.abs(d)",
        "vy.i64(a) - vy.i64(b)",
        "d = vy.i64(u) - vy.i64(9)\nout[0] = vy.abs(d)",
        "i64",
        4,
    ),
    (
        "out[0] = abs(vy.u64(u) - 9)",
        "max(a, b) - min(a, b)",
        "out[0] = max(vy.u64(u), 9) - min(vy.u64(u), 9)",
        "u64",
        4,
    ),
    ("out[0] = max(u - 9, 0)", "vy.i64(a)", "out[0] = max(vy.i64(u) - 9, 0)", "i64", 0),
    ("z = x * 1e-50", "vy.f64(x)", "out[0] = vy.f64(x) * 1e-50", "f64", 1.5 * 1e-50),
    ("t = -1e-50\nz = x * t", "vy.f64(x)", "out[0] = vy.f64(x) * -1e-50", "f64", 1.5 * -1e-50),
    ("z = x * 1e50", "vy.f64(x)", "out[0] = vy.f64(x) * 1e50", "f64", 1.5 * 1e50),
    ("z = i + 2**40", "vy.i64(x)", "out[0] = vy.i64(i) + 2**40", "i64", 3 + 2**40),
    ("z = pixels[0] * -1", "vy.i32(x)", "out[0] = vy.i32(pixels[0]) * -1", "i32", -10),
    ("z = x + y", "vy.f64(x)", "out[0] = vy.f64(x) + (y + 1e-9)", "f64", 1.5 + (2.5 + 1e-9)),
    ("z = i * y", "the i32, as in float(x)", "out[0] = float(i) * y", "f64", 7.5),
    (
        "f = 1" + loop("1, i + 13", "f *= k") + "z: vy.f64 = f",
        "float(x)",
        "f = 1" + loop("1, i + 13", "f *= k") + "out[0] = float(f)",
        "f64",
        math.factorial(15),
    ),
    (
        "h = 1e-34\nm = 9e-31\nz = h * h / m * x",
        "vy.f64(x) for one of its operands",
        "h = 1e-34\nm = 9e-31\nout[0] = vy.f32(vy.f64(h) * h / m * vy.f64(x))",
        "f32",
        F32(1e-34 * 1e-34 / 9e-31 * 1.5),
    ),
    (
        "c = 3e20\nd = -c\nz = x / d**2",
        "compute in f64",
        "c = 3e20\nd = -c\nout[0] = vy.f64(x) / vy.f64(d) ** 2",
        "f64",
        1.5 / (3e20 * 3e20),
    ),
    (
        "z: vy.u8 = int(pixels[1] * 9.5)",
        "min(max(x, 0), 255)",
        "out[0] = min(max(int(pixels[1] * 9.5), 0), 255)",
        "u8",
        255,
    ),
    ("z = vy.index()[0]", "`i = vy.index()`", "z = vy.index()\nout[z] = 4", "i32", 4),
    ("z = i - wide", "the i32, as in vy.i64(x)", "out[0] = vy.i64(i) - wide", "i64", -4),
    ("z = i - u", "both, as in vy.i64(x)", "out[0] = vy.i64(i) - vy.i64(u)", "i64", -2),
    ("z = pixels[0] * i", "the u8, as in vy.i32(x)", "out[0] = vy.i32(pixels[0]) * i", "i32", 30),
    ("z = (i > 0) * 0.5", "float(x)", "out[0] = float(i > 0) * 0.5", "f64", 0.5),
    ("z = (i > 0) + 1", "int(x)", "out[0] = int(i > 0) + 1", "i32", 2),
    ("z = vy.sqrt(i)", "float(x)", "out[0] = vy.sqrt(float(i))", "f64", math.sqrt(3)),
    ("z = -i << 40", "vy.i64(x)", "out[0] = vy.i64(-i) << 40", "i64", -3 << 40),
    ("z = vy.popcount(int(wide))", "vy.i64(x)", "out[0] = vy.popcount(wide << 40)", "i64", 3),
    (
        "p = 1" + loop(70, "p *= 2") + "z = x / p",
        "1.0",
        "p = 1.0" + loop(70, "p *= 2") + "out[0] = x / p",
        "f32",
        1.5 / 2**70,
    ),
    ("z = square(y)", "int(x)", "out[0] = square(int(y))", "i32", 4),
    (
        "n = 100000\nout[0] = n * n",
        "a type that holds it",
        "n = 100000\nout[0] = n * n",
        "i64",
        1e10,
    ),
    (
        "n = 10**10\nz = x / (n * n)",
        "float(x)",
        "n = 10**10\nout[0] = y / (float(n) * n)",
        "f64",
        2.5 / 10**20,
    ),
    (
        "d = 0\nd -= 1\nz = min(u, d)",
        "the u32, as in vy.i64(x)",
        "d = 0\nd -= 1\nout[0] = min(vy.i64(u), d)",
        "i64",
        -1,
    ),
    (
        "t = 0" + loop(20, "t += pixels[1]"),
        "int(x)",
        "t = 0" + loop(20, "t += int(pixels[1])") + "out[0] = t",
        "i32",
        600,
    ),
    (
        loop(300, "z = pixels[0] + k"),
        "int(x) for the u8",
        loop(300, "out[0] = int(pixels[0]) + k"),
        "i32",
        309,
    ),
]


@pytest.mark.parametrize(
    ("wrong", "fix", "mended", "result", "expected"), MENDED, ids=[row[0] for row in MENDED]
)
def test_following_a_fix_gives_the_value_that_python_gives(
    backend, define, wrong, fix, mended, result, expected
):
    with pytest.raises(vy.InvalidProgram) as caught:
        define(wrong, "i32")
    assert fix in caught.value.fix
    assert answer(backend, define(mended, result)) == expected


@pytest.fixture(scope="module")
def compiled():
    """A backend that gets through millions of iterations."""
    try:
        driver = CDriver(Compiler("cc", sanitize=False))
    except vy.BackendUnavailable as error:
        pytest.skip(error.message)
    with vy.Backend(driver) as backend:
        yield backend


def test_a_clock_that_is_cast_to_f64_has_run_in_f64(compiled, define):
    expected = 0.0
    for _ in range(100_000):
        expected += 0.001
    body = "t = 0.0" + loop(100_000, "t += 0.001") + "out[0] = vy.f64(t)"
    assert answer(compiled, define(body)) == expected


def test_a_count_that_divides_an_f32_goes_past_what_f32_can_count(compiled, define):
    body = "n = 0" + loop(30_000_000, "n += 1") + "out[0] = x / n"
    assert answer(compiled, define(body, "f32")) == F32(1.5) / F32(30_000_000)


# Parameters, a body, the type of `out`, the arguments, the types that they take, and the answer.
PARAMETERS = [
    ("dt: float", "out[0] = x * dt", "f32", [0.1], "f32", F32(1.5) * F32(0.1)),
    ("dt: float", "out[0] = y * dt", "f64", [0.1], "f64", 0.25),
    ("dt: float", "z = x * dt\nout[0] = vy.f64(dt)", "f64", [0.1], "f64", 0.1),
    ("dt: float", "out[0] = 1 if dt > 0.1 else 0", "i32", [0.1 + 1e-12], "f64", 1),
    ("dt: float = 2", "out[0] = i * dt", "f32", [], "f32", 6),
    ("n: int", "out[0] = i + n", "i32", [-4], "i32", -1),
    ("n: int", "out[0] = u + n", "u32", [2**31], "u32", 2**31 + 5),
    ("n: int", "out[0] = vy.i64(n)", "i64", [2**40], "i64", 2**40),
    ("n: int", "out[0] = 1 if pixels[1] > n else 0", "i32", [20], "u8", 1),
    ("n: int", "z = i < n\nout[0] = vy.i64(n * n)", "i64", [100_000], "i32", 10**10),
    ("n: int", "z = i < n\nout[0] = 1 / (n * n)", "f64", [100_000], "i32", 1e-10),
    ("n: int", "out[0] = 1 if i < n * n else 0", "i32", [65536], "i32", 1),
    ("n: int", "out[0] = n * n % 1000003", "i32", [10**6], "i32", 10**12 % 1000003),
    ("n: int", "z = i < n\nout[0] = 1 if n < u else 0", "i32", [-1], "i32", 1),
    ("n: int", "out[0] = 9" + loop("n - 1", "out[0] = k"), "u32", [0], "u32", 9),
    ("n: int", "out[0] = (n * 48271 + i) % 2147483647", "i32", [123456], "i32", 1664377285),
    ("n: int", "out[0] = (n * i * n) // 10**6", "i32", [10**6], "i32", 3 * 10**6),
    ("t: float, dt: float", "z = x * dt\nout[0] = int(t / dt)", "i32", [0.3, 0.1], "f64 f64", 2),
    ("t: float", "out[0] = vy.f32(vy.f64(t - 1.7e9))", "f32", [1.7e9 + 1.5], "f64", 1.5),
    ("n: int, dt: float", "out[0] = x * (n * dt)", "f32", [3, 0.5], "i32 f32", 2.25),
]


@pytest.mark.parametrize(
    ("parameters", "body", "result", "arguments", "types", "expected"),
    PARAMETERS,
    ids=[row[1] for row in PARAMETERS],
)
def test_a_parameter_takes_the_type_that_it_meets(
    backend, define, parameters, body, result, arguments, types, expected
):
    kernel = define(body, result, parameters)
    assert [str(scalar.dtype) for scalar in kernel.program.scalars] == types.split()
    assert answer(backend, kernel, *arguments) == expected


@pytest.mark.parametrize(
    ("parameters", "body", "good", "bad", "cause"),
    [
        ("n: int", "z = i < n", 1, 2**31, "does not fit i32"),
        ("n: int", "z = u < n", 1, -1, "does not fit u32"),
        ("n: int", "z = pixels[0] < n", 1, 256, "does not fit u8"),
        ("n: int", "z = i < n\nz2 = wide < n", 1, 2**31, "does not fit i32"),
        ("n: int", "z = x * n", 1, 2**31, "does not fit i32"),
        ("n: int", "z = i < n", 1, 0.5, "needs an integer"),
        ("dt: float", "z = x * dt", 1e-45, 1e50, "too large for f32"),
        ("dt: float", "z = x * dt", 0.0, 1e-50, "too small for f32"),
        ("dt: vy.f32", "z = x * dt", -1e-45, -1e-50, "too small for f32"),
        ("dt: vy.f32", "z = x * dt", -0.0, np.float64(1e-50), "too small for f32"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused_even_after_one_that_did(
    backend, define, parameters, body, good, bad, cause
):
    kernel = define(body, "i32", parameters)
    arrays = backend.zeros(1, vy.i32), backend.zeros(1, vy.u8)
    for _ in range(2):
        kernel(*arrays, good)
    with pytest.raises(vy.InvalidLaunch, match=cause):
        kernel(*arrays, bad)


def test_a_number_that_f32_would_make_zero_is_refused_wherever_it_is_given(backend):
    array = backend.zeros(1, vy.f32)
    prepared = backend.prepare([vy.fill(array, vy.param("value"))])
    for give in [
        vy.f32,
        vy.Expr.f32,
        lambda value: backend.run([vy.fill(array, value)]),
        lambda value: prepared(value=value),
        lambda value: backend.array([value], vy.f32),
    ]:
        give(2.0**-150 * 1.001)
        with pytest.raises(vy.BackendError, match="too small for f32"):
            give(2.0**-150)


@pytest.mark.parametrize(
    "body",
    [
        "t = 0" + loop("n", "t += x * k * dt") + "out[0] = t / n",
        "t = 0.0\nwhile t < 10 * dt:\n    t += dt\nout[0] = vy.exp(-t * i) * x",
        "out[0] = vy.sin(float(i) * 0.1) + (i + 0.5) / (n - 1) + halve(n)",
        "k = 0\nwhile k < n - 1:\n    k += 1\nout[k * n + 1] = x * (1 if k % 2 else -1)",
        "cell = int(x * n)\nif 0 <= cell < len(out):\n    out[cell] = x - cell",
        "k = n\nwhile k > 0:\n    k -= 1\n    out[i // (n * n) + k] = dt",
        "cell = (i * n + 1) % len(out)\nout[cell] = dt if i * n % 2 else 0.0",
        "stride = 1\nwhile stride < n:\n    out[i + stride] = dt\n    stride *= 2",
    ],
)
def test_an_f32_kernel_gains_nothing_of_64_bits(define, body):
    program = define(body + "\nout[0] *= dt", "f32", "n: int, dt: float").program
    own = [line for line in str(program).splitlines() if not re.match(r"\s*(wide|y)\b", line)]
    assert [line for line in own if "64" in line] == []


def test_python_gets_all_of_a_plain_result_from_a_helper():
    @vy.func
    def power(times: int) -> int:
        product = 1
        for _ in range(times):
            product *= 10
        return product

    assert power(12) == 10**12


def test_a_range_fails_if_its_step_is_0(backend, define):
    kernel = define(loop("0, 5, n", "out[0] += 1"), "i32", "n: int")
    assert answer(backend, kernel, 2) == 3
    with pytest.raises(vy.CheckFailed, match=r"(?s)step of a range.*range\(0, 5, n\)"):
        answer(backend, kernel, 0)


@pytest.mark.parametrize("step", ["2", "vy.lanes_x()", "1 << i", "len(out)", "i + 1"])
def test_a_step_that_cannot_be_0_is_not_checked(backend, define, step):
    kernel = define(loop(f"0, 5, {step}", "out[0] += 1"), "i32")
    launch = kernel.step(backend.zeros(1, vy.i32), backend.zeros(1, vy.u8))
    assert "checked" not in backend.explain([launch])


def test_a_negative_argument_fails_only_where_a_helper_indexes_with_it():
    @vy.func
    def at(u: vy.Read[vy.f32], i: int, low: int) -> vy.f32:
        if i >= len(u) or i < low:
            return 0.0
        return u[i]

    assert at(np.ones(4, F32), -1, 0) == 0
    with pytest.raises(vy.OutOfBounds, match=r"u\[-1\]"):
        at(np.ones(4, F32), -1, -1)
