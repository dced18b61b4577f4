"""Vyre's maths functions beside CuPy's, over 2^26 f32. Needs a GPU with 2 GiB free."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from timing import race, report, require

COUNT = 1 << 26


def map_step(function: Callable[[float], float], x: vy.Array, out: vy.Array) -> vy.Step:
    """`out[i] = function(x[i])`."""

    @vy.kernel
    def apply(x: vy.Read[vy.f32], out: vy.Write[vy.f32]) -> None:
        i = vy.gid_x()
        out[i] = function(x[i])

    return apply.step(x, out)


@vy.kernel
def power(x: vy.Read[vy.f32], y: vy.Read[vy.f32], out: vy.Write[vy.f32]) -> None:
    """`out[i] = pow(x[i], y[i])`."""
    i = vy.gid_x()
    out[i] = vy.pow(x[i], y[i])


def compare(
    backend: vy.Backend, step: vy.Step, out: vy.Array, ufunc: Any, hosts: Sequence[NDArray[Any]]
) -> None:
    """Time a step that writes `out` beside CuPy's ufunc, and check both against f64."""
    inputs, peer_out = [cupy.asarray(host) for host in hosts], cupy.zeros(COUNT, "f4")
    stream = cupy.cuda.get_current_stream()

    def peer() -> None:
        ufunc(*inputs, out=peer_out)
        stream.synchronize()

    def vyre() -> None:
        backend.run([step])
        backend.synchronize()

    times = race({"CuPy": peer, "Vyre": vyre}, rounds=50)
    # A prime stride visits every position in a vector, and keeps the check short.
    sample = slice(None, None, 61)
    exact = getattr(np, ufunc.name.removeprefix("cupy_"))(*(h[sample].astype("f8") for h in hosts))
    for name, got in (("CuPy", peer_out.get()), ("Vyre", out.numpy())):
        require(np.allclose(got[sample], exact, rtol=1e-6, atol=0), f"{name}'s {ufunc.name}")
    report(f"{ufunc.name.removeprefix('cupy_')} over 2^26 f32", times, "CuPy")


def main() -> None:
    """Run every benchmark."""
    unit = np.random.default_rng(0).random(COUNT, np.float32)
    positive, around_zero = 100 * unit + 0.001, 20 * unit[::-1] - 10
    with vy.open_backend("cuda") as backend:
        print(f"{backend.device.name}, CuPy {cupy.__version__}; median wall times")
        out = backend.zeros(COUNT, vy.f32)
        for function, ufunc, host in (
            (vy.exp, cupy.exp, around_zero),
            (vy.log, cupy.log, positive),
            (vy.sin, cupy.sin, around_zero),
            (vy.cos, cupy.cos, around_zero),
            (vy.tanh, cupy.tanh, around_zero),
        ):
            compare(backend, map_step(function, backend.array(host), out), out, ufunc, [host])
        step = power.step(backend.array(positive), backend.array(around_zero), out)
        compare(backend, step, out, cupy.power, [positive, around_zero])


if __name__ == "__main__":
    main()
