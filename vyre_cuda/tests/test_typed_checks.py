"""Geometry, argument packing and the check of the source. None of it needs a GPU."""

import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.plugin import Limits, NativeStep
from vyre_cuda import KernelSignature, LaunchConfig, cuda_export
from vyre_cuda.typed.arguments import Arguments
from vyre_cuda.typed.config import KernelLimits
from vyre_cuda.typed.signature import check_sizes, interface


def saxpy(x: vy.Read[vy.f32], y: vy.ReadWrite[vy.f32], a: vy.f32, n: vy.u32) -> None: ...


SAXPY = KernelSignature.of(saxpy)
RIGHT = "const float* x, float* y, float a, unsigned n"


@pytest.fixture
def build(tmp_path, monkeypatch):
    pytest.importorskip("cuda.bindings.nvrtc")
    from vyre_cuda.compiler import Compiler
    from vyre_cuda.typed.source import build_image

    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
    return lambda source, signature=SAXPY, options=(): build_image(
        source, signature, Compiler(90), options
    )


@pytest.mark.parametrize(("count", "blocks"), [(1, 1), (256, 1), (257, 2), (2**32 - 1, 2**24)])
def test_for_elements_rounds_up(count, blocks):
    assert LaunchConfig.for_elements(count, 256) == LaunchConfig((blocks, 1, 1), (256, 1, 1), 0)


@pytest.mark.parametrize(("count", "threads"), [(0, 256), (1, 0), (2**32, 256), (-1, 1), (1.0, 1)])
def test_for_elements_refuses_what_cannot_be_launched(count, threads):
    with pytest.raises(vy.InvalidLaunch):
        LaunchConfig.for_elements(count, threads)


@pytest.mark.parametrize(
    ("config", "limit"),
    [
        (LaunchConfig((1, 65536), 1), "65535"),
        (LaunchConfig(1, (1, 1, 65)), "1024 x 1024 x 64"),
        (LaunchConfig(1, (32, 17)), "512"),
        (LaunchConfig(1, 1, 100_001), "100000"),
    ],
)
def test_a_shape_past_a_limit_is_refused_with_the_limit(config, limit):
    device = Limits(max_workgroup=(1024, 1024, 64), max_grid=(2**31 - 1, 65535, 65535))
    limits = KernelLimits(device, 512, 100_000)
    limits.check(LaunchConfig((2**31 - 1, 65535), (8, 1, 64), 100_000), "k")
    with pytest.raises(vy.InvalidLaunch, match=limit):
        limits.check(config, "k")


def test_arguments_are_packed_at_their_declared_widths():
    def k(x: vy.Read[vy.u8], a: vy.i8, b: vy.u16, c: vy.isize, d: vy.f32, e: vy.f64 = 0.1): ...

    arguments = Arguments(KernelSignature.of(k), k)
    expected = struct.pack("<Qb7xH6xqf4xd", 4096, -128, 65535, -(2**63), 5.0, 0.1)
    for five in (5.0, 5, np.float64(5)):
        values = arguments.ordered(("x", -128, 65535), {"d": five, "c": -(2**63)})
        assert arguments.packed(values, lambda *_: 4096) == expected


@pytest.mark.parametrize(
    "scalars", [(1.0,), (1.0, 1, 1), (1.0, 2**32 + 5), (1.0, -1), (1.0, 2.0), (1e39, 1), ("1", 1)]
)
def test_a_wrong_count_or_a_scalar_that_does_not_fit_is_refused(scalars):
    arguments = Arguments(SAXPY, saxpy)
    with pytest.raises(vy.InvalidLaunch):
        arguments.packed(arguments.ordered(("x", "y", *scalars), {}), lambda *_: 0)


def test_annotations_that_cuda_cannot_take_are_refused():
    def bare(x): ...
    def flag(x: vy.bool_): ...
    def plane(x: vy.Read2[vy.f32]): ...
    def many(*x: vy.f32): ...

    for function in (bare, flag, plane, many):
        with pytest.raises(vy.InvalidProgram, match="'x'"):
            cuda_export("")(function)


@pytest.mark.parametrize(("sizes", "cause"), [([8, 8, 4], "3 parameters"), ([8, 8, 8, 4], "'a'")])
def test_a_binarys_parameters_are_compared_by_number_and_size(sizes, cause):
    check_sizes(SAXPY, [8, 8, 4, 4])
    with pytest.raises(vy.InvalidProgram, match=cause):
        check_sizes(SAXPY, sizes)


@pytest.mark.parametrize(
    "source",
    [
        f'extern "C" __global__ void saxpy({RIGHT}) {{}}',
        f"// void saxpy(int);\n__global__ void __launch_bounds__(64) saxpy({RIGHT}) {{}} // end",
        "typedef float real;\n#define N const unsigned int\n"
        "__global__ void saxpy(real const* __restrict__ x, volatile real y[], const real a, N) {}",
        "__global__ void saxpy(const void* x, float4* y, float a, unsigned n) {}",
    ],
)
def test_source_that_matches_compiles_however_it_is_spelled(build, source):
    for _ in range(2):
        image = build(source)
        assert image.code.startswith(b"\x7fELF")
        assert "saxpy" in image.symbol
        assert image.symbol.encode() + b"\0" in image.code


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("const float* x", "float* x", "'x' is a pointer to f32"),
        ("float* y", "const float* y", "'y' is a pointer to const f32"),
        ("float* y", "int* y", "'y' is a pointer to i32"),
        ("float* y", "float** y", "'y' is a pointer to a type"),
        ("float* y", "size_t y", "'y' is u64"),
        ("float a", "double a", "'a' is f64"),
        ("unsigned n", "int n", "'n' is i32"),
        ("unsigned n", "uchar4 n", "'n' is a type that"),
        ("unsigned n", "unsigned n, int more", "5 parameters"),
    ],
)
def test_source_that_differs_is_refused_with_the_parameter(build, right, wrong, cause):
    with pytest.raises(vy.InvalidProgram, match=cause):
        build(f"__global__ void saxpy({RIGHT.replace(right, wrong)}) {{}}")


def test_a_template_is_found_by_its_name_and_a_missing_kernel_is_named(build):
    source = f"template <class T> __global__ void k({RIGHT.replace('float', 'T')}) {{}}"
    assert build(source, KernelSignature.of(saxpy, "k<float>")).symbol.startswith("_Z1k")
    with pytest.raises(vy.InvalidProgram, match="named 'saxpy'"):
        build(source)


def test_a_compile_error_quotes_the_users_file_and_line(build, tmp_path):
    path = tmp_path / "mine.cu"
    path.write_text(f"\ufeff__global__ void saxpy({RIGHT}) {{\r\n  y[0] = oops;\r\n}}", "utf-8")
    with pytest.raises(vy.CompileFailed, match=r"(?s)mine\.cu\(2\).*y\[0\] = oops"):
        build(path)


def test_a_changed_header_or_option_is_compiled_again(build, tmp_path):
    path, codes = tmp_path / "k.cu", set()
    path.write_text(f'#include "c.h"\n__global__ void saxpy({RIGHT}) {{ *y = *x * a + C; }}')
    for constant, options in ((1, []), (2, []), (2, ["--fmad=true"])):
        (tmp_path / "c.h").write_text(f"#define C {constant}")
        codes.add(build(str(path), options=options).code)
    assert len(codes) == 3


def test_a_header_that_an_option_includes_is_read_again(build, tmp_path):
    source, codes = f"__global__ void saxpy({RIGHT}) {{ *y = C; }}", set()
    for constant in (1, 2):
        (tmp_path / "c.h").write_text(f"#define C {constant}")
        codes.add(build(source, options=["-include", str(tmp_path / "c.h")]).code)
    assert len(codes) == 2


def test_headers_are_found_where_cuda_13_keeps_cub_and_libcudacxx(build, tmp_path, monkeypatch):
    (tmp_path / "cccl").mkdir()
    (tmp_path / "cccl" / "moved.h").write_text("#define C 1")
    folders = {"cudart": tmp_path, "cccl": tmp_path / "cccl"}
    monkeypatch.setattr("vyre_cuda.typed.source.find_nvidia_header_directory", folders.get)
    image = build(f"#include <moved.h>\n__global__ void saxpy({RIGHT}) {{ *y = C; }}")
    assert image.code.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("header", "statement"),
    [
        ("cooperative_groups.h", "cooperative_groups::this_thread_block().sync()"),
        ("cub/warp/warp_reduce.cuh", "__shared__ cub::WarpReduce<float>::TempStorage s"),
        ("cuda/std/limits", "*y = cuda::std::numeric_limits<float>::max()"),
    ],
)
def test_the_toolkits_libraries_can_be_included(build, header, statement):
    find = pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory
    if not (find("cudart") and find("cccl")):
        pytest.skip("needs the CUDA toolkit's headers")
    major = pytest.importorskip("cuda.bindings.nvrtc").nvrtcVersion()[1]
    api = Path(find("cudart"), "cuda_runtime_api.h").read_text("utf-8")
    if not re.search(rf"CUDART_VERSION\s+{major}\d\d\d", api):
        pytest.skip(f"the toolkit's headers are not those of CUDA {major}")
    image = build(f"#include <{header}>\n__global__ void saxpy({RIGHT}) {{ {statement}; }}")
    assert image.code.startswith(b"\x7fELF")


def test_a_file_that_is_missing_cut_short_or_of_another_kind_is_refused(build, tmp_path):
    cubin = build(f'extern "C" __global__ void saxpy({RIGHT}) {{}}').code
    (tmp_path / "whole.cubin").write_bytes(cubin)
    (tmp_path / "cut.cubin").write_bytes(cubin[:-40])
    assert build(tmp_path / "whole.cubin") == (cubin, "saxpy")
    for name in ("cut.cubin", "missing.cu", "notes.txt"):
        with pytest.raises(vy.InvalidInput, match=name):
            build(tmp_path / name)


def test_another_backend_refuses_loads_streams_and_steps():
    with vy.open_backend("reference") as backend:
        x = backend.zeros(1, vy.f32)
        step = NativeStep(interface(SAXPY), [x, x], scalars=[1, 1], driver=object(), launch=0)
        for attempt in (
            lambda: cuda_export("")(saxpy).load(backend),
            backend.stream,
            lambda: backend.run([step]),
            lambda: vy.Job.capture(backend, [step], [x]),
        ):
            with pytest.raises(vy.Unsupported):
                attempt()


def test_type_checkers_see_the_argument_list(tmp_path):
    pytest.importorskip("mypy")
    script = tmp_path / "use.py"
    script.write_text(
        "import vyre_core as vy, vyre_cuda\n"
        "@vyre_cuda.cuda_export('')\n"
        "def k(x: vy.ReadWrite[vy.f32], n: vy.u32) -> None: ...\n"
        "b = vy.open_backend()\n"
        "kernel, x, config = k.load(b), b.zeros(1, vy.f32), vyre_cuda.LaunchConfig(1, 1)\n"
        "kernel.launch(b.stream(), config, x, 1)\n"
        "kernel.launch(b.stream(), config, x, 1.5)\n"
        "kernel.step(config, x)\n"
        "kernel.launch_captured(b.stream(), config, x, 1).update(config, 1, 1)\n"
    )
    command = [sys.executable, "-m", "mypy", "use.py"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert [line.split(":")[1] for line in output.splitlines() if ": error" in line] == [*"789"]
