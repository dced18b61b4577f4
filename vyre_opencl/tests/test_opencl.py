"""What is particular to this backend. `vyre conform` and the algorithms' tests do the rest."""

import errno
import io
import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import vyre_core as vy
from vyre_opencl import compiler, devices, driver


@pytest.fixture(scope="module")
def backend():
    try:
        opened = vy.open_backend("opencl")
    except vy.BackendUnavailable as error:
        pytest.skip(error.message)
    with opened:
        yield opened


@vy.kernel
def scale(x: vy.ReadWrite[vy.f32], factor: vy.f32):
    x[vy.gid_x()] *= factor


def fake_device(name, kind=cl.device_type.CPU, **changes):
    everything = devices._EXACT_F32
    fields = {
        "name": name,
        "type": kind,
        "endian_little": 1,
        "profile": "FULL_PROFILE",
        "extensions": "cl_khr_fp64 cl_khr_int64_base_atomics cl_khr_int64_extended_atomics",
        "single_fp_config": everything,
        "double_fp_config": everything,
        "max_work_item_sizes": [256] * 3,
        "max_work_group_size": 256,
        "native_vector_width_float": 8,
        "local_mem_size": 1 << 15,
        "max_mem_alloc_size": 1 << 30,
        "max_compute_units": 4,
    }
    return SimpleNamespace(**fields | changes)


@pytest.fixture
def two_platforms(monkeypatch):
    gpus = [fake_device(f"Radeon {model}", cl.device_type.GPU) for model in ("A", "B")]
    platforms = [
        SimpleNamespace(name="PoCL", get_devices=lambda: [fake_device("Any CPU")]),
        SimpleNamespace(name="AMD Parallel", get_devices=lambda: gpus),
    ]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)


@pytest.mark.usefixtures("two_platforms")
@pytest.mark.parametrize(
    ("platform", "device", "name"),
    [
        (None, None, "Radeon A"),
        ("pocl", None, "Any CPU"),
        ("0", None, "Any CPU"),
        (1, 1, "Radeon B"),
        (None, "radeon b", "Radeon B"),
    ],
)
def test_options_choose_by_number_or_name_and_prefer_a_gpu(platform, device, name):
    assert devices.choose_device(platform, device).name == name


def test_a_cpu_with_exact_floats_comes_before_a_gpu_without_unless_that_is_named(monkeypatch):
    flushing = devices._EXACT_F32 & ~cl.device_fp_config.DENORM
    found = [
        fake_device("Iris", cl.device_type.GPU, single_fp_config=flushing),
        fake_device("Xeon"),
    ]
    platform = SimpleNamespace(name="Intel", get_devices=lambda: found)
    monkeypatch.setattr(cl, "get_platforms", lambda: [platform])
    assert devices.choose_device(None, None).name == "Xeon"
    assert devices.choose_device(None, "iris").name == "Iris"


@pytest.mark.usefixtures("two_platforms")
def test_a_device_that_is_not_there_is_refused_with_those_that_are():
    with pytest.raises(vy.BackendUnavailable, match="0 is 'Radeon A', 1 is 'Radeon B'"):
        vy.open_backend("opencl:platform=amd,device=2")


def test_a_machine_without_opencl_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr(cl, "get_platforms", list)
    with pytest.raises(vy.BackendUnavailable, match="pocl-opencl-icd"):
        vy.open_backend("opencl")


@pytest.mark.parametrize(
    ("change", "missing"),
    [
        ({"single_fp_config": devices._EXACT_F32 & ~cl.device_fp_config.DENORM}, {"exact_floats"}),
        ({"single_fp_config": devices._EXACT_F64}, {"exact_floats"}),
        ({"double_fp_config": 0}, {"f64"}),
        ({"extensions": ""}, {"f64", "atomics64"}),
    ],
)
def test_a_device_declares_what_it_cannot_do_exactly(change, missing):
    everything = {"barriers", "exact_floats", "f64", "atomics64"}
    assert devices.describe(fake_device("GPU", **change)).capabilities == everything - missing


def open_as(monkeypatch, **changes):
    monkeypatch.setattr(driver, "describe", lambda d: replace(devices.describe(d), **changes))
    return vy.open_backend("opencl")


@pytest.mark.usefixtures("backend")
def test_floats_are_refused_where_they_would_not_be_exact(monkeypatch):
    inexact = open_as(monkeypatch, capabilities=frozenset())
    with inexact, pytest.raises(vy.Unsupported, match="exact_floats"):
        scale(inexact.zeros(4, vy.f32), 2.0)


@vy.kernel(workgroup=64)
def reverse_tiles(x: vy.ReadWrite[vy.f32]):
    tile = vy.shared(vy.f32, 64)
    tile[vy.local_id_x()] = x[vy.gid_x()]
    vy.barrier()
    x[vy.gid_x()] = tile[63 - vy.local_id_x()]


@pytest.mark.usefixtures("backend")
def test_the_code_for_gpus_runs(monkeypatch):
    with open_as(monkeypatch, cpu_cores=0) as gpu:
        x = gpu.array(np.arange(1025, dtype=np.float32))[1:]
        steps = [vy.repeat([scale.step(x, 2.0)], 3), reverse_tiles.step(x)]
        assert "in registers" in gpu.explain(steps)
        (found,) = gpu.run(steps, read=[x])
    assert np.array_equal(found.reshape(-1, 64)[:, ::-1].ravel(), 8 * np.arange(1, 1025))


@pytest.mark.usefixtures("backend")
def test_a_second_backend_takes_its_programs_from_the_disk(monkeypatch, tmp_path):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        with vy.open_backend("opencl") as fresh:
            x = fresh.array([1.5], vy.f32)
            assert fresh.run([scale.step(x, 2.0)], read=[x])[0] == 3.0
        monkeypatch.setattr(compiler.Compiler, "_binary", None)


@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_named_and_the_call_works_once_there_is_room(backend, monkeypatch, cause):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(cause, os.strerror(cause))

    if backend._engine.driver._context.devices[0].platform.name != "Portable Computing Language":
        pytest.skip("Only PoCL is known to need room on the disk.")
    with vy.open_backend("opencl") as fresh:
        x = fresh.array([1.5], vy.f32)
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "TemporaryFile", lambda dir: Full())
            with pytest.raises(vy.CompileFailed, match=r"(?s)disk is full.*POCL_CACHE_DIR"):
                scale(x, 2.0)
        assert fresh.run([scale.step(x, 2.0)], read=[x])[0] == 3.0


@pytest.mark.parametrize("length", [16, 1 << 22])
def test_ctrl_c_ends_a_repeat_that_would_take_hours(backend, length):
    x = backend.zeros(length, vy.f32)
    endless = backend.prepare([vy.repeat([vy.repeat([scale.step(x, 1.0)], 2**31)], 99)], [x])
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless()
    assert backend.run([vy.fill(x, 4.0)], read=[x[:1]])[0] == 4.0


SHORT_OF_MEMORY = """
import pathlib, resource, vyre_core as vy
with vy.open_backend("opencl") as backend:
    used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20),) * 2)
    for allocate in (backend.zeros, backend.empty):
        try:
            allocate(400 << 20, vy.u8)
        except vy.OutOfMemory:
            print("refused")
"""


def test_memory_that_the_system_refuses_is_an_error_and_not_an_abort(backend):
    if sys.platform != "linux" or not backend.device.cpu_cores:
        pytest.skip("It limits the address space of a CPU under Linux.")
    output = subprocess.check_output([sys.executable, "-c", SHORT_OF_MEMORY], text=True)
    assert output.split() == ["refused"] * 2


CHURN = """
import resource, vyre_core as vy
resource.setrlimit(resource.RLIMIT_AS, (8 << 30,) * 2)
with vy.open_backend("opencl") as backend:
    for _ in range(200):
        backend.zeros(16_000_000, vy.f32)
    print(backend.stats().live_bytes, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""


def test_dropped_arrays_do_not_pile_up_behind_queued_work(backend):
    if sys.platform != "linux" or not backend.device.cpu_cores:
        pytest.skip("It limits the address space of a CPU under Linux.")
    live, mebibytes = map(int, subprocess.check_output([sys.executable, "-c", CHURN]).split())
    assert live == 0
    assert mebibytes < 1024


FORK = """
import os, vyre_core as vy
backend = vy.open_backend("opencl")
x = backend.array([1], vy.u32)
if os.fork() == 0:
    for attempt in (x.numpy, lambda: vy.open_backend("opencl")):
        try:
            attempt()
        except vy.BackendUnavailable as error:
            print(error.fix, flush=True)
    backend.close()
    os._exit(0)
os.wait()
print(x.numpy())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.usefixtures("backend")
def test_a_forked_child_is_told_to_spawn():
    output = subprocess.check_output([sys.executable, "-c", FORK], text=True, timeout=60)
    assert (output.count("spawn"), output.split()[-1]) == (2, "[1]")
