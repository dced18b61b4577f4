"""GPUs that drive a display, or are old. The one at hand stands in, by changed attributes."""

from types import SimpleNamespace

import numpy as np
import pytest

import vyre_core as vy

pytest.importorskip("cupy")
from vyre_cuda import driver
from vyre_cuda.context import Context


@vy.kernel
def left_plus_one(old: vy.Read[vy.i32], new: vy.Write[vy.i32]):
    i = vy.gid_x()
    new[i] = old[max(i - 1, 0)] + 1


@vy.kernel
def replace_wide(total: vy.ReadWrite[vy.f64]):
    vy.atomic_exchange(total, 0, 1.0)


@pytest.mark.parametrize("strategy", ["auto", "block", "grid"])
@pytest.mark.parametrize(("times", "is_one_kernel"), [(100, True), (20_000, False)])
def test_under_a_watchdog_only_a_short_repeat_is_one_kernel(
    gpu, monkeypatch, strategy, times, is_one_kernel
):
    real = Context.attribute
    monkeypatch.setattr(
        Context, "attribute", lambda self, name: name == "KERNEL_EXEC_TIMEOUT" or real(self, name)
    )
    with vy.open_backend("cuda", strategy=strategy, tile=False) as backend:
        x, y = backend.zeros(500, vy.i32), backend.zeros(500, vy.i32)
        steps = [vy.repeat([left_plus_one.step(x, y), left_plus_one.step(y, x)], times)]
        assert backend.device.has_watchdog
        assert ("in the graph" not in backend.explain(steps)) == is_one_kernel
        assert np.array_equal(backend.prepare(steps, [x])()[0], np.full(500, 2 * times))


def test_a_gpu_without_an_atomic_refuses_it_as_unsupported(monkeypatch):
    monkeypatch.setattr(driver.cu, "cuDeviceGetName", lambda size, device: (0, b"GTX 980"))
    monkeypatch.setattr(driver.cu, "cuDeviceTotalMem", lambda device: (0, 4 << 30))

    def described(architecture):
        fields = {"device": 0, "has_watchdog": False, "attribute": lambda name: 1024}
        return driver._describe(SimpleNamespace(architecture=architecture, **fields))

    assert "atomics64" in described(60).capabilities
    old = SimpleNamespace(device=described(52), allocate=bytearray, free=len)
    backend = vy.Backend(old)
    with pytest.raises(vy.Unsupported, match="atomics64"):
        replace_wide(backend.zeros(1, vy.f64))
