"""The maths functions give the reference's bits on the GPU."""

import numpy as np
import pytest

import vyre_core as vy

FIRST = ["exp", "log", "sin", "cos", "tanh", "pow"]
FURTHER = ["tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "exp2", "expm1", "log2", "log10"]
FURTHER += ["log1p", "erf", "erfc", "hypot", "cbrt", "rsqrt", "sign", "mod", "floordiv"]
BINARY = {"pow", "atan2", "hypot", "mod", "floordiv"}


@vy.func
def mod(x: float, y: float) -> float:
    return x % y


@vy.func
def floordiv(x: float, y: float) -> float:
    return x // y


def kernel_of(name, real):
    function = {"mod": mod, "floordiv": floordiv}.get(name) or getattr(vy, name)

    def unary(x: vy.Read[real], out: vy.Write[real]):
        i = vy.gid_x()
        out[i] = function(x[i])

    def binary(x: vy.Read[real], y: vy.Read[real], out: vy.Write[real]):
        i = vy.gid_x()
        out[i] = function(x[i], y[i])

    return vy.kernel(binary if name in BINARY else unary)


def interesting(name, real, rng, count):
    """Arguments whose results are neither trivial nor, but for a few, out of range."""
    info = np.finfo(real.numpy)
    logs = rng.uniform(np.log(info.smallest_subnormal) - 1, np.log(info.max) + 1, count)
    sign = rng.choice([-1.0, 1.0], count)
    match name:
        case "exp":
            return [logs]
        case "log":
            return [2 ** rng.uniform(-4, 4, count)]
        case "sin" | "cos":
            return [sign * 2 ** rng.uniform(-4, info.nmant, count)]
        case "tanh":
            return [sign * 2 ** rng.uniform(-6, 5, count)]
        case "pow":
            base_logs = sign * 2 ** rng.uniform(-info.nmant, 4, count)
            x, y = np.exp(base_logs), logs / base_logs
            x[::8], y[::8] = -x[::8], np.rint(y[::8])
            return [x, y]
    return [*(sign * 2 ** rng.uniform(-8, 7, (1 + (name in BINARY), count)))]


def arguments_of(name, real):
    """Half arbitrary bit patterns, led by every pair of special values, and half interesting."""
    rng, half = np.random.default_rng(3), 1 << (23 if name in FIRST else 18)
    special = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan]
    arguments = []
    for values, lead in zip(
        interesting(name, real, rng, half), np.meshgrid(special, special), strict=False
    ):
        patterns = rng.integers(0, 1 << real.bits, half, real.unsigned.numpy).view(real.numpy)
        patterns[: lead.size] = lead.ravel()
        arguments.append(np.concatenate([patterns, values.astype(real.numpy)]))
    return arguments


def result_bits(backend, kernel, real, arguments):
    out = backend.zeros(len(arguments[0]), real)
    kernel(*map(backend.array, arguments), out)
    return out.numpy().view(real.unsigned.numpy)


@pytest.mark.parametrize("real", [vy.f32, vy.f64], ids=str)
@pytest.mark.parametrize("name", FIRST + FURTHER)
def test_the_gpu_gives_the_references_bits(gpu, name, real):
    kernel, arguments = kernel_of(name, real), arguments_of(name, real)
    got = result_bits(gpu, kernel, real, arguments)
    with vy.open_backend("reference") as reference:
        expected = result_bits(reference, kernel, real, arguments)
    wrong = np.flatnonzero(got != expected)
    assert not wrong.size, f"{wrong.size} differ, first at {[a[wrong[0]] for a in arguments]}"
