"""The generated code: its targets, its cache, and what the calling thread cannot change in it."""

import ctypes
import ctypes.util
import platform
import re
import sys
import threading

import llvmlite.binding as llvm
import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program
from vyre_cpu import compiler, runtime
from vyre_cpu.compiler import Processor, host, machine_for, optimised

ARM = Processor("aarch64-unknown-linux-gnu", "neoverse-n1")
AVX2 = Processor("x86_64-unknown-linux-gnu", "haswell")
OTHERS = [ARM, Processor("arm64-apple-darwin", "apple-m1"), Processor("x86_64-pc-windows-msvc", "")]


@pytest.fixture
def cpu():
    with vy.open_backend("cpu") as backend:
        yield backend


def assembly(source, processor):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = machine_for(processor)
    with optimised(source, machine) as module:
        return machine.emit_assembly(module)


def source_of(backend, step):
    return "; " + backend.explain([step], source=True).partition("\n; ")[2]


@vy.kernel
def smooth(a: vy.Read2[vy.f32], b: vy.Write2[vy.f32], radius: vy.i32):
    y, x = vy.index()
    b[y, x] = 0.25 * vy.wrapped(a)[y, x - 1] + vy.clamped(a)[y + radius, x]


@vy.kernel
def blur(a: vy.Read2[vy.f32], b: vy.Write2[vy.f32], radius: vy.i32):
    y, x = vy.index()
    total = 0.0
    for offset in range(-radius, radius + 1):
        total += 0.25 * vy.padded(a)[y, x + offset]
    b[y, x] = total


@vy.kernel
def planes(a: vy.Read2[vy.f32], b: vy.Write2[vy.f32], radius: vy.i32):
    x = vy.gid_x()
    for k in range(12):
        b[k, x] = 0.25 * a[k, x] + b[k, x]


@pytest.mark.parametrize("kernel", [smooth, blur, planes])
@pytest.mark.parametrize(
    ("processor", "product"), [(ARM, r"fmul\s+v\d+\.4s"), (AVX2, r"vmulps.*%ymm")]
)
def test_products_are_vectorised_and_never_fused_with_sums(kernel, processor, product, cpu):
    a, b = (cpu.zeros((12, 500), vy.f32) for _ in "ab")
    step = kernel.step(a, b, 2, lanes=500 if kernel is planes else (500, 12))
    text = assembly(source_of(cpu, step), processor)
    assert re.search(product, text)
    assert not re.search(r"fn?m(add|sub|la|ls)", text)


@vy.kernel(workgroup=64)
def everything(x: vy.ReadWrite[vy.f64], n: vy.ReadWrite[vy.u64]):
    i, tile = vy.index(), vy.shared(vy.f64, 64)
    tile[i % 64] = vy.sin(x[i]) + vy.sqrt(x[i])
    vy.barrier()
    vy.atomic_max(n, 0, vy.u64(min(tile[63 - i % 64], 9.0)) // vy.u64(i))


@pytest.mark.parametrize("processor", OTHERS, ids=lambda processor: processor.triple)
def test_the_runtime_and_kernels_compile_for_other_systems(processor, cpu):
    step = everything.step(cpu.zeros(64, vy.f64), cpu.zeros(1, vy.u64), shape=64)
    assert re.search(r"^_?kernel:", assembly(source_of(cpu, step), processor), re.M)
    assert re.search(r"^_?work:", assembly(runtime.source(processor), processor), re.M)


def test_compiled_code_is_kept_on_disk_for_its_processor(monkeypatch, tmp_path):
    compiled = []
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    runtime.runtime()
    monkeypatch.setattr(compiler, "optimised", lambda *a: compiled.append(a) or optimised(*a))

    def fill():
        with vy.open_backend("cpu") as backend:
            x = backend.zeros(3, vy.u32)
            assert backend.run([vy.fill(x, 7)], read=[x])[0].tolist() == [7, 7, 7]
        return len(compiled)

    assert [fill(), fill()] == [1, 1]
    other = host()._replace(name="generic" if host().name != "generic" else "")
    monkeypatch.setattr(compiler, "host", lambda: other)
    assert fill() == 2


def test_names_stay_out_of_the_code(cpu):
    name = 'x"\n}\ndefine void @kernel() {\\00 é'
    body = [Node.let(name, Expr.u32(5)), Node.store(name, Expr.gid_x(), Expr.var(name))]
    code = Program.wrapped([BufferDecl.output(name, 0, vy.u32)], 1, body, name=name)
    x = cpu.zeros(2, vy.u32)
    assert cpu.run([vy.ResidentDispatchStep(code, [x])], read=[x])[0].tolist() == [5, 5]


@vy.kernel
def halve(x: vy.ReadWrite[vy.f32]):
    x[vy.index()] *= 0.5


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it sets MXCSR through libm"
)
def test_subnormals_are_kept_though_the_callers_thread_flushes_them():
    libm, saved = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    words = np.full(1 << 20, 6, np.uint32)
    with vy.open_backend("cpu:threads=3") as backend:
        x = backend.array(words.view(np.float32))
        call = backend.prepare([halve.step(x)], read=[x])
        libm.fegetenv(saved)
        flushing = (ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040)
        libm.fesetenv(flushing)
        try:
            (found,) = call()
            afterwards = words[:1].view(np.float32) * np.float32(0.5)
        finally:
            libm.fesetenv(saved)
    assert set(found.view(np.uint32)) == {3}
    assert afterwards.view(np.uint32).tolist() == [0]


@vy.kernel(workgroup=1024)
def hoard(x: vy.ReadWrite[vy.u32]):
    i, own = vy.index(), vy.local(vy.u32, 256)
    own[x[i]] = vy.u32(i)
    vy.barrier()
    x[i] = own[i % 256]


def test_a_workgroups_megabyte_does_not_need_the_callers_stack(cpu):
    x = cpu.array(np.arange(1024, dtype=np.uint32) % 256)
    call, previous = cpu.prepare([hoard.step(x)]), threading.stack_size(256 << 10)
    try:
        (thread := threading.Thread(target=call)).start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert x.numpy().tolist() == list(range(1024))
