"""NVRTC needs no GPU, so the generated code is compiled on any machine."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import vyre_core as vy
from vyre_conformance.cases import all_cases
from vyre_conformance.fuzz import random_grids, random_sequence, random_sweeps
from vyre_conformance.fuzz.trial import Placed
from vyre_conformance.recording import WrappedReference, suite_programs
from vyre_core.plugin import as_team, generate
from vyre_core.tiling import choice
from vyre_cuda.dialect import CUDA

pytest.importorskip("cuda.bindings.nvrtc")
from vyre_cuda.compiler import Compiler


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    return tmp_path / "cuda"


def compile_all(sources, architecture):
    assert sources
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for cubin in pool.map(Compiler(architecture).cubin, sources):
            assert cubin.startswith(b"\x7fELF")


class Lowering(WrappedReference):
    """Keeps the programs that a GPU would get, and runs them."""

    def __init__(self):
        super().__init__(lower="gpu")
        self.programs = set()

    def compile(self, program):
        self.programs.add(program)
        return super().compile(program)


@pytest.mark.parametrize("architecture", [80, 90])
def test_every_matrix_program_and_random_grids_compile_as_they_are_lowered(architecture):
    with vy.Backend(driver := Lowering(), optimize=True) as backend:
        for case in all_cases():
            if case.area == "matrix":
                case.check(backend)
        for seed in range(architecture, architecture + 10):
            random_grids(seed, backend.device).run(backend)
    compile_all({generate(program, CUDA).text for program in driver.programs}, architecture)


@pytest.mark.usefixtures("tiny_tiles")
def test_tiled_repeats_and_sums_compile_as_they_are_lowered():
    with vy.Backend(driver := Lowering(), optimize=True) as backend:
        for seed in range(8):
            backend.prepare(random_sweeps(seed).on(backend)[0])
        for case in all_cases("quick"):
            if case.area == "sums" and ("many_sums" in case.name or "special" in case.name):
                case.check(backend)
    assert any(program._assumed.is_tiled for program in driver.programs)
    compile_all({generate(program, CUDA).text for program in driver.programs}, 90)


@pytest.mark.usefixtures("tiny_tiles")
def test_ptxas_does_not_move_a_tiles_masks_to_predicates():
    """It then lost one of them in this program, and so skipped a cell."""
    with vy.Backend(driver := Lowering(), optimize=True) as backend:
        backend.prepare(random_sweeps(1292, scale=2).on(backend)[0])
    (source,) = (generate(p, CUDA).text for p in driver.programs if p._assumed.is_tiled)
    code = Compiler(90).cubin(source)
    # An instruction takes 16 bytes, and begins with its opcode. These are BAR's and R2P's.
    opcodes = {code[at : at + 2] for at in range(0, len(code), 16)}
    assert b"\x1d\x7b" in opcodes
    assert b"\x04\x78" not in opcodes


def test_maps_over_vectors_and_halves_are_wide_and_convert_natively():
    @vy.kernel
    def narrow(x: vy.Read[vy.vec2], out: vy.ReadWrite[vy.f16]):
        i = vy.index()
        out[i] *= vy.length(x[i])

    with vy.Backend(driver := Lowering(), optimize=True) as backend:
        narrow(backend.zeros(64, vy.vec2), backend.zeros(64, vy.f16))
    (source,) = (generate(program, CUDA).text for program in driver.programs)
    assert "cvt.rn.f16.f32" in source
    assert "vy_u32x4" in source
    compile_all([source], 90)


def test_the_rest_of_the_suite_compiles():
    programs = suite_programs(
        case for case in all_cases("quick") if case.area not in ("matrix", "random")
    )
    compile_all({generate(program, CUDA).text for program in programs}, 90)


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_backends_own_kernels_compile(architecture):
    from vyre_cuda.gather import GATHER_SOURCE
    from vyre_cuda.inspection import DELAY_SOURCE
    from vyre_cuda.schedule import LOOP_SOURCE

    compile_all([DELAY_SOURCE, GATHER_SOURCE, LOOP_SOURCE], architecture)


class Planning(WrappedReference):
    """Keeps the plans that a driver would get."""

    def __init__(self):
        super().__init__(lower="gpu")
        self.plans = []

    def prepare(self, plan, stats):
        self.plans.append(plan)
        return lambda slots: None


def test_persistent_kernels_of_random_sequences_compile():
    from vyre_cuda.persistent import persistent_source
    from vyre_cuda.strategy import choose_team

    driver, sources = Planning(), []
    with vy.Backend(driver, optimize=True) as backend:
        for seed in range(16):
            backend.prepare(Placed(random_sequence(seed, backend.device), backend).steps(0))
            steps, strategy = driver.plans[-1].steps, ["block", "grid"][seed % 2]
            if team := choose_team(steps, strategy, may_use_grid=True):
                program = as_team(steps, team.block_size(processors=4)).program
                sources.append(persistent_source(program, team.is_grid, not team.is_grid).text)
    compile_all(sources, 80)


@pytest.mark.parametrize("is_grid", [False, True])
def test_persistent_kernels_with_whens_swaps_and_counts_on_the_device_compile(affine, is_grid):
    from vyre_cuda.persistent import persistent_source

    with vy.Backend(driver := Planning(), optimize=True) as backend:
        x, y = backend.zeros(500, vy.u32), backend.zeros(500, vy.u32)
        flag, count = backend.zeros(1, vy.u32), backend.zeros(1, vy.u32)
        body = [vy.ResidentDispatchStep(affine, [x, y], scalars=[count]), vy.swap(x, y)]
        loops = [vy.repeat(body, vy.param("n"), flag), vy.when(flag, [vy.repeat(body, count)])]
        backend.prepare(loops)
    program = as_team(driver.plans[-1].steps, 128).program
    compile_all([persistent_source(program, is_grid, False).text], 90)


def test_the_cache_tells_sources_and_architectures_apart(cache, affine):
    sources = [generate(replace(affine, workgroup=size), CUDA).text for size in (32, 64)]
    cubins = {Compiler(sm).cubin(source) for sm in (80, 90) for source in sources}
    assert len(cubins) == len(list(cache.iterdir())) == 4


def test_a_second_compiler_reads_the_cache_and_rebuilds_what_is_damaged(cache, affine, monkeypatch):
    source = generate(affine, CUDA).text
    first = Compiler(90).cubin(source)
    with monkeypatch.context() as patch:
        patch.delattr(Compiler, "_compile")
        assert Compiler(90).cubin(source) == first
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert Compiler(90).cubin(source) == first


def test_a_compile_error_carries_the_log():
    with pytest.raises(vy.CompileFailed, match="no_such_name"):
        Compiler(90).cubin("__global__ void f() { no_such_name(); }")


def test_an_architecture_that_nvrtc_lacks_is_named():
    with pytest.raises(vy.BackendUnavailable, match="sm_11"):
        Compiler(11)


@pytest.mark.parametrize(
    ("length", "times", "expected"), [(500, 100, True), (500, 20_000, False), (1 << 20, 2, False)]
)
def test_only_few_light_steps_are_brief_enough_for_a_watchdog(length, times, expected):
    from vyre_cuda.strategy import is_brief

    @vy.kernel
    def shift(old: vy.Read[vy.i32], new: vy.Write[vy.i32]):
        new[vy.gid_x()] = old[max(vy.gid_x() - 1, 0)] + 1

    with vy.Backend(driver := Planning(), optimize=True, tile=False) as backend:
        x, y = backend.zeros(length, vy.i32), backend.zeros(length, vy.i32)
        backend.prepare([vy.repeat([shift.step(x, y), shift.step(y, x)], times)])
    assert is_brief(driver.plans[-1].steps) == expected


def test_code_that_runs_ptxas_out_of_predicates_still_compiles(monkeypatch):
    @vy.kernel
    def smooth(a: vy.Read[vy.f32], b: vy.Write[vy.f32]):
        i = vy.index()
        b[i] = 0.25 * vy.padded(a)[i - 1] + 0.5 * a[i] + 0.25 * vy.padded(a)[i + 1]

    monkeypatch.setattr(choice, "_COLUMNS", (32,))
    with vy.Backend(driver := Lowering(), optimize=True) as backend:
        a, b = (backend.empty(1 << 20, vy.f32) for _ in range(2))
        backend.prepare([vy.repeat([smooth.step(a, b), smooth.step(b, a)], 500)])
    compile_all({generate(p, CUDA).text for p in driver.programs if p._assumed.is_tiled}, 90)


@pytest.mark.parametrize("draw", [vy.rand, vy.randn], ids=["rand", "randn"])
def test_neighbouring_lanes_share_a_run_of_philox(draw):
    def multiplications(stride):
        @vy.kernel
        def fill(out: vy.Write[vy.f32], seed: int):
            out[vy.index()] = draw(seed, stride * vy.index())

        with vy.Backend(driver := Lowering(), optimize=True) as backend:
            fill(backend.empty(64, vy.f32), 1)
        (program,) = driver.programs
        cubin = Compiler(90).cubin(generate(program, CUDA).text)
        return cubin.count(0xD2511F53.to_bytes(4, "little"))

    # A thread has four lanes, and a fifth copy of the lane for the ends of the array.
    assert multiplications(1) < 0.7 * multiplications(4)
