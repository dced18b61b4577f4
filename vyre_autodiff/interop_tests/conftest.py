"""Each case is some steps, and the same sums written for NumPy, PyTorch or JAX."""

from collections import namedtuple

import numpy as np
import pytest

import vyre_core as vy

Case = namedtuple("Case", "steps inputs outputs values model")


@vy.kernel
def spread(old: vy.Read[vy.f64], new: vy.Write[vy.f64], k: vy.f64):
    i = vy.index()
    u = vy.wrapped(old)
    new[i] = old[i] + k * vy.sin(u[i - 1] - 2 * old[i] + u[i + 1])


@vy.kernel
def squares(u: vy.Read[vy.f64], total: vy.ReadWrite[vy.f64]):
    total[0] += u[vy.index()] ** 2


@vy.kernel
def turn(z: vy.ReadWrite[vy.c128], size: vy.Write[vy.f64], w: vy.c128):
    i = vy.index()
    z[i] = w * z[i] * z[i] + z[i].conjugate()
    size[i] = abs(z[i])


@vy.kernel
def pick(
    x: vy.Read[vy.f64],
    places: vy.Read[vy.i32],
    keep: vy.Read[vy.bool_],
    picked: vy.Write[vy.f32],
    is_large: vy.Write[vy.bool_],
    v: vy.vec3,
):
    i = vy.index()
    picked[i] = vy.f32(x[places[i]]) * v.y + v.z if keep[i] else 0.0
    is_large[i] = x[i] > 1


def diffusion(backend):
    """Its input is overwritten, and one output adds to what its array held."""
    u, spare = backend.zeros(5, vy.f64), backend.zeros(5, vy.f64)
    total, k, n = backend.array([10.0], vy.f64), vy.param("k"), vy.param("n")
    sweep = [spread.step(u, spare, k), vy.swap(u, spare), squares.step(u, total, shape=5)]
    steps = [vy.repeat(sweep, times=n)]

    def model(xp, u, k, n):
        total = 10.0
        for _ in range(3):
            u = u + k * xp.sin(xp.roll(u, 1) - 2 * u + xp.roll(u, -1))
            total = total + (u**2).sum()
        return u, total.reshape(1)

    return Case(steps, [u, k, n], [u, total], [np.linspace(0, 2, 5) ** 2, 0.2, 3], model)


def complexes(backend):
    z, size, w = backend.zeros(3, vy.c128), backend.zeros(3, vy.f64), vy.param("w")

    def model(xp, z, w):
        z = w * z * z + z.conj()
        return z, abs(z)

    values = [np.array([1 + 2j, -0.5j, 0.3 - 1j]), 0.5 - 0.7j]
    return Case([turn.step(z, size, w)], [z, w], [z, size], values, model)


def mixed(backend):
    """Slices of one array, integers, bools, a vector, and outputs of several types."""
    whole, places = backend.array(np.arange(7.0)), backend.zeros(4, vy.i32)
    keep, is_large = backend.zeros(4, vy.bool_), backend.zeros(4, vy.bool_)
    picked, v = backend.zeros(4, vy.f32), vy.param("v")
    steps = [
        pick.step(whole[3:], places, keep, picked, is_large, v),
        vy.copy(whole[1:3], whole[:2]),
    ]

    def model(xp, x, places, keep, v):
        both = xp.concatenate([x[:2], x[1:2]])
        return (x[2:][places] * v[1] + v[2]) * keep, x[2:] > 1, both

    values = [np.arange(6) / 2, np.int32([3, 0, 3, 1]), np.arange(4) != 1, np.float32([1, 2, 3])]
    return Case(steps, [whole[1:], places, keep, v], [picked, is_large, whole[:3]], values, model)


@pytest.fixture(scope="session")
def open_backend():
    opened = {}

    def get(name):
        if name not in opened:
            try:
                opened[name] = vy.open_backend(name)
            except vy.BackendUnavailable as error:
                pytest.skip(f"needs {name}: {error.message}")
        return opened[name]

    yield get
    for each in opened.values():
        each.close()


# The backend, and where the other library keeps its arrays. Dask's backend shares no memory.
@pytest.fixture(
    params=[
        ("cpu", "cpu"),
        ("dask:inner=reference", "cpu"),
        ("cuda", "cuda"),
        ("cuda", "cpu"),
        ("cpu", "cuda"),
    ],
    ids="-".join,
)
def pairing(request, open_backend):
    return open_backend(request.param[0]), request.param[1]


@pytest.fixture(params=[diffusion, complexes, mixed])
def make_case(request):
    return request.param


@pytest.fixture(name="diffusion")
def diffusion_fixture():
    return diffusion


@pytest.fixture
def case(diffusion, open_backend):
    return diffusion(open_backend("cpu"))


@pytest.fixture
def long_case(open_backend):
    """On a GPU, with arrays so long that the other library's work on them takes a while."""
    gpu = open_backend("cuda")
    u, spare = gpu.zeros(1 << 24, vy.f64), gpu.zeros(1 << 24, vy.f64)
    return gpu, [spread.step(u, spare, 0.0)], u, spare
