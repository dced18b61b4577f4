"""Hand-written kernels on a GPU."""

import gc
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_cuda import LaunchConfig, cuda_export

cupy = pytest.importorskip("cupy")

N = 1000
ONE, ALL = LaunchConfig(1, 1), LaunchConfig.for_elements(N, 256)
SOURCE = """
extern "C" __global__ void __launch_bounds__(256)
saxpy(const float* x, float* y, float a, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
__global__ void stall(long long cycles) { for (long long t = clock64(); clock64() - t < cycles;); }
template <class T> __global__ void keep(char pad, T value, T* out) { *out = value; }
__global__ void reverse(unsigned* out, unsigned n) {
  extern __shared__ unsigned words[];
  for (unsigned k = threadIdx.x; k < n; k += blockDim.x) words[k] = k;
  __syncthreads();
  for (unsigned k = threadIdx.x; k < n; k += blockDim.x) out[k] = words[n - 1 - k];
}
"""
LONG = 400_000_000
C_TYPES = {
    "unsigned char": vy.u8,
    "signed char": vy.i8,
    "unsigned short": vy.u16,
    "short": vy.i16,
    "unsigned": vy.u32,
    "int": vy.i32,
    "unsigned long long": vy.u64,
    "long long": vy.i64,
    "size_t": vy.usize,
    "ptrdiff_t": vy.isize,
    "float": vy.f32,
    "double": vy.f64,
}


def saxpy(x: vy.Read[vy.f32], y: vy.ReadWrite[vy.f32], a: vy.f32, n: vy.u32) -> None: ...


@vy.kernel
def add_one(y: vy.ReadWrite[vy.f32]):
    y[vy.gid_x()] += 1.0


@pytest.fixture(scope="module")
def kernel(gpu):
    return cuda_export(SOURCE)(saxpy).load(gpu)


@pytest.fixture(scope="module")
def stall(gpu):
    @cuda_export(SOURCE)
    def stall(cycles: vy.i64) -> None: ...

    return stall.load(gpu)


@pytest.fixture
def stream(gpu):
    return gpu.stream()


@pytest.fixture
def x(gpu):
    return gpu.array(np.ones(N, np.float32))


@pytest.fixture
def y(gpu):
    return gpu.zeros(N, vy.f32)


def values(array):
    return set(array.numpy().tolist())


@pytest.mark.parametrize(("ctype", "dtype"), C_TYPES.items())
def test_every_scalar_arrives_exactly_at_its_extremes(gpu, stream, ctype, dtype):
    @cuda_export(SOURCE, name=f"keep<{ctype}>")
    def keep(pad: vy.i8, value: dtype, out: vy.Write[dtype]) -> None: ...

    if dtype.is_float:
        info = np.finfo(dtype.numpy)
        extremes = [*map(float, (info.min, info.max, info.smallest_subnormal)), -0.0, np.inf]
    else:
        extremes = [np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max]
    loaded, expected = keep.load(gpu), np.array(extremes, dtype.numpy)
    launched, stepped = (gpu.array(np.ones_like(expected)) for _ in range(2))
    for place, value in enumerate(extremes):
        loaded.launch(stream, ONE, -1, value, launched[place:])
        gpu.run([loaded.step(ONE, -1, value, stepped[place:])])
    assert launched.numpy().tobytes() == stepped.numpy().tobytes() == expected.tobytes()


def test_each_mismatch_is_refused_before_anything_runs(gpu, kernel, stream, x, y):
    freed = gpu.zeros(N, vy.f32)
    freed.free()
    with vy.open_backend("cuda") as other:
        mistakes = [
            (vy.InvalidLaunch, stream, ALL, x, y, 2.0),
            (vy.InvalidLaunch, stream, ALL, x, y, 2.0, 2**32 + 5),
            (vy.InvalidLaunch, stream, ALL, x, y, 2.0, float(N)),
            (vy.InvalidLaunch, stream, LaunchConfig(1, 512), x, y, 2.0, N),
            (vy.InvalidLaunch, stream, LaunchConfig((1, 70_000), 1), x, y, 2.0, N),
            (vy.InvalidLaunch, stream, LaunchConfig(1, 1, 1 << 20), x, y, 2.0, N),
            (vy.InvalidLaunch, stream, (4, 256), x, y, 2.0, N),
            (vy.InvalidResource, stream, ALL, x.view(vy.u32), y, 2.0, N),
            (vy.InvalidResource, stream, ALL, cupy.ones(N), y, 2.0, N),
            (vy.InvalidResource, stream, ALL, np.ones(N, np.float32), y, 2.0, N),
            (vy.InvalidResource, stream, ALL, 1.0, y, 2.0, N),
            (vy.InvalidResource, stream, ALL, freed, y, 2.0, N),
            (vy.InvalidResource, stream, ALL, other.zeros(N, vy.f32), y, 2.0, N),
            (vy.InvalidResource, other.stream(), ALL, x, y, 2.0, N),
        ]
        for error, *arguments in mistakes:
            with pytest.raises(error):
                kernel.launch(*arguments)
        with pytest.raises(vy.Unsupported):
            other.run([kernel.step(ALL, x, y, 2.0, N)])
    kernel.launch(stream, ALL, x, y, 5, n=N)
    assert values(y) == {5}


@pytest.mark.parametrize("suffix", ["ptx", "cubin"])
def test_a_binary_is_loaded_and_checked_by_size(gpu, stream, x, y, tmp_path, suffix):
    from cuda.bindings import nvrtc

    architecture = f"--gpu-architecture=sm_{cupy.cuda.Device().compute_capability}"
    _, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"k.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 1, [architecture.encode()])
    code = bytearray(getattr(nvrtc, f"nvrtcGet{suffix.upper()}Size")(program)[1])
    getattr(nvrtc, f"nvrtcGet{suffix.upper()}")(program, code)
    path = tmp_path / f"k.{suffix}"
    path.write_bytes(code.rstrip(b"\0") if suffix == "ptx" else code)
    cuda_export(path)(saxpy).load(gpu).launch(stream, ALL, x, y, 2.0, N)
    assert values(y) == {2}

    def wide(x: vy.Read[vy.f32], y: vy.Write[vy.f32], a: vy.f64, n: vy.u32) -> None: ...
    def short(x: vy.Read[vy.f32]) -> None: ...

    for function, name, cause in (
        (wide, "saxpy", "4 bytes"),
        (short, "saxpy", "4 parameters"),
        (short, "none", "no kernel"),
    ):
        with pytest.raises(vy.InvalidProgram, match=cause):
            cuda_export(path, name)(function).load(gpu)


def test_damaged_ptx_is_a_compile_error(gpu, tmp_path):
    (tmp_path / "k.ptx").write_text(".version 7.0\n.target sm_70\nnonsense")
    with pytest.raises(vy.CompileFailed):
        cuda_export(tmp_path / "k.ptx")(saxpy).load(gpu)


def test_the_toolkits_headers_can_be_included(gpu, stream, x, y):
    if not pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory("cudart"):
        pytest.skip("needs the CUDA toolkit's headers")
    source = "#include <cuda_fp16.h>\n" + SOURCE.replace(
        "a * x", "__half2float(__float2half(a)) * x"
    )
    cuda_export(source)(saxpy).load(gpu).launch(stream, ALL, x, y, 2049.0, N)
    assert values(y) == {2048}


def test_dynamic_shared_memory_may_pass_48_kib(gpu, stream):
    @cuda_export(SOURCE)
    def reverse(out: vy.Write[vy.u32], n: vy.u32) -> None: ...

    loaded, config = reverse.load(gpu), LaunchConfig(1, 256, 64_000)
    direct, replayed = gpu.zeros(16_000, vy.u32), gpu.zeros(16_000, vy.u32)
    loaded.launch(stream, config, direct, 16_000)
    with stream.capture() as graph:
        loaded.launch(stream, config, replayed, 16_000)
    graph.launch(stream)
    assert direct.numpy().tolist() == replayed.numpy().tolist() == list(range(16_000))[::-1]


def test_a_launch_returns_while_a_long_kernel_runs(kernel, stall, stream, x, y):
    start = stream.record()
    stall.launch(stream, ONE, LONG)
    kernel.launch(stream, ALL, x, y, 2.0, N)
    end = stream.record()
    assert not stream.is_done
    assert not end.is_done
    assert start.elapsed_time(end) > 50
    assert stream.is_done


def test_a_stream_stays_in_order_with_uploads_runs_and_reads(gpu, kernel, stall, stream, x, y):
    add_one(y)
    gpu.run([stall.step(ONE, LONG), vy.fill(x, 3.0)])
    kernel.launch(stream, ALL, x, y, 1.0, N)
    stall.launch(stream, ONE, LONG)
    kernel.launch(stream, ALL, x, y, 10.0, N)
    x.upload(np.full(N, 7, np.float32))
    kernel.launch(stream, ALL, x, y, 100.0, N)
    add_one(y)
    assert values(y) == {1 + 3 + 30 + 700 + 1}


def test_one_stream_waits_for_anothers_event(gpu, kernel, stall, stream, x, y):
    other, z = gpu.stream(), gpu.zeros(N, vy.f32)
    stall.launch(stream, ONE, LONG)
    kernel.launch(stream, ALL, x, y, 2.0, N)
    other.wait(stream.record())
    kernel.launch(other, ALL, y, z, 3.0, N)
    other.synchronize()
    assert values(z) == {6}


def test_an_updated_node_changes_later_replays_and_no_other_node(gpu, kernel, stream, x, y):
    z = gpu.zeros(N, vy.f32)
    with stream.capture() as graph:
        first = kernel.launch_captured(stream, ALL, x, y, 1.0, N)
        second = kernel.launch_captured(stream, ALL, x, y, 20.0, N)
        first.update(ALL, x, y, 2.0, N)
    assert values(y) == {0}
    graph.launch(stream)
    first.update(ALL, x, y, 300.0, N)
    graph.launch(stream)
    second.update(LaunchConfig(1, 4), x, z, 5.0, N)
    with pytest.raises(vy.InvalidLaunch):
        second.update(ALL, x, y, 5.0, -1)
    stream.synchronize()
    graph.launch(gpu.stream())
    assert values(y) == {22 + 320 + 300}
    assert z.numpy()[:6].tolist() == [5, 5, 5, 5, 0, 0]


def test_a_failure_in_a_capture_leaves_the_stream_usable(kernel, stream, x, y):
    with pytest.raises(vy.InvalidLaunch, match="outside a capture"):
        kernel.launch_captured(stream, ALL, x, y, 1.0, N)
    for mistake in (lambda: kernel.launch_captured(stream, ALL, x, y), stream.synchronize):
        with pytest.raises(vy.InvalidLaunch), stream.capture() as graph:  # noqa: PT012
            kernel.launch_captured(stream, ALL, x, y, 100.0, N)
            mistake()
        with pytest.raises(vy.InvalidLaunch, match="ended in an error"):
            graph.launch(stream)
        kernel.launch(stream, ALL, x, y, 1.0, N)
    with stream.capture() as empty:
        pass
    empty.launch(stream)
    assert values(y) == {2}


@pytest.mark.parametrize("library", ["vyre", "cupy"])
def test_queued_work_and_graphs_keep_their_buffers_alive(gpu, kernel, stall, stream, y, library):
    def full(value):
        host = np.full(N, value, np.float32)
        return gpu.array(host) if library == "vyre" else cupy.asarray(host)

    with stream.capture() as graph:
        kernel.launch_captured(stream, ALL, full(10), y, 1.0, N)
    dropped = full(1)
    stall.launch(stream, ONE, LONG)
    kernel.launch(stream, ALL, dropped, y, 1.0, N)
    address, dropped = cupy.asarray(dropped).data.ptr if library == "cupy" else None, None
    gc.collect()
    assert address != cupy.empty(N, np.float32).data.ptr
    rivals = [full(99) for _ in range(8)]
    graph.launch(stream)
    assert values(y) == {11}
    assert all(set(cupy.asarray(rival).tolist()) == {99} for rival in rivals)


def test_a_graph_whose_array_was_freed_is_refused(kernel, stream, x, y):
    with stream.capture() as graph:
        kernel.launch_captured(stream, ALL, x, y, 1.0, N)
    x.free()
    with pytest.raises(vy.InvalidResource, match="freed"):
        graph.launch(stream)


@pytest.mark.parametrize("times", [3, 1000])
def test_a_step_repeats_beside_ordinary_ones(gpu, kernel, x, y, times):
    flag = gpu.zeros(1, vy.u32)
    body = [add_one.step(y), kernel.step(ALL, x, y, vy.param("a"), N), add_one.step(y)]
    flagged = vy.repeat([*body, vy.fill(flag, 1)], 2, while_set=flag, may_run_out=True)
    steps = [vy.repeat(body, times), flagged]
    prepared = gpu.prepare(steps, [y[-1:]])
    assert prepared(a=1.0)[0] == 3 * (times + 2)
    assert prepared(a=2.0)[0] == 7 * (times + 2)
    assert "hand-written" in gpu.explain(steps)


def test_steps_of_two_shapes_are_not_taken_for_each_other(gpu, kernel, x, y):
    for threads in (1, 2, 1):
        gpu.run([kernel.step(LaunchConfig(1, threads), x, y, 1.0, N)])
    host = np.ones(N, np.float32)
    gpu.run([kernel.step(ALL, host, host, 2.0, N)])
    assert y.numpy()[:3].tolist() == [3, 1, 0]
    assert set(host.tolist()) == {3}
    assert gpu.profile([kernel.step(ALL, x, x, 1.0, N)]).rows[0].launches == 1


def test_cupy_arrays_and_pytorch_tensors_are_buffers(gpu, kernel, stall, stream):
    torch = pytest.importorskip("torch")
    x, y = cupy.ones(N, np.float32), torch.zeros(N, device="cuda")
    stall.launch(stream, ONE, LONG)
    kernel.launch(stream, ALL, x, y, 2.0, N)
    gpu.run([kernel.step(ALL, x, y, 10.0, N)])
    assert set(y.tolist()) == {12}


def test_a_fault_in_a_kernel_is_device_lost(gpu):
    script = (
        "import vyre_core as vy, vyre_cuda\n"
        "@vyre_cuda.cuda_export('__global__ void poke(size_t at) { *(int*)at = 1; }')\n"
        "def poke(at: vy.usize) -> None: ...\n"
        "with vy.open_backend('cuda') as backend:\n"
        "    stream = backend.stream()\n"
        "    poke.load(backend).launch(stream, vyre_cuda.LaunchConfig(1, 1), 4)\n"
        "    for wait in (stream.synchronize, backend.synchronize):\n"
        "        try: wait()\n"
        "        except vy.DeviceLost as error: print(error.fix)\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout.count("restart the process"), done.returncode) == (2, 0), done.stderr


def test_the_example_agrees_with_its_rawkernel_original(gpu, capsys):
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/from_rawkernel.py"), run_name="__main__"
    )
    assert "y[-1] = 4999950.0" in capsys.readouterr().out
