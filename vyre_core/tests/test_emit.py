"""The code for GPUs, run as C that traps on undefined behaviour."""

import re
from dataclasses import replace

import pytest

import vyre_core as vy
from vyre_c.compiler import Compiler
from vyre_c.driver import CDriver
from vyre_conformance.cases import all_cases
from vyre_conformance.fuzz import check, random_grids, random_sequence
from vyre_core import BufferDecl, Expr, Node, Program
from vyre_core.plugin import Dialect, generate


class Widening(CDriver):
    def __init__(self):
        super().__init__(Compiler("cc", sanitize=True))
        self.device = replace(self.device, vector_bytes=16)


@pytest.fixture(scope="module")
def compiled():
    try:
        driver = Widening()
    except vy.BackendUnavailable as error:
        pytest.skip(error.message)
    with vy.Backend(driver, optimize=True) as backend:
        yield backend


AREAS = {"matrix", "bindings", "lanewise", "geometry", "fill_copy", "limits", "repeats"}
CASES = [c for c in all_cases("quick") if c.area in AREAS and "barriers" not in c.needs]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_widened_c_conforms(case, compiled):
    case.check(compiled)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 60, 10))
def test_optimised_sequences_give_the_references_bits_in_c(first, compiled):
    for seed in range(first, first + 10):
        check(random_sequence(seed, compiled.device), compiled)
    check(random_grids(first, compiled.device), compiled)


I = Expr.gid_x()  # noqa: E741
NEXT = Expr.add(I, Expr.u32(1))


def lanes_per_thread(body, y_address=4096, dtype=vy.u32):
    buffers = [BufferDecl.read("x", 0, dtype), BufferDecl.read_write("y", 1, dtype)]
    with vy.open_backend("reference", lower="gpu") as backend:
        memory = backend.zeros(8192, vy.u8)
        arrays = [memory[at : at + 100 * dtype.itemsize].view(dtype) for at in (0, y_address)]
        text = backend.explain(
            [vy.ResidentDispatchStep(Program.wrapped(buffers, 64, body), arrays, lanes=100)]
        )
    return int(found[1]) if (found := re.search(r"(\d+) a thread", text)) else 1


@pytest.mark.parametrize(("dtype", "lanes"), [(vy.u8, 16), (vy.i16, 8), (vy.f32, 4), (vy.u64, 2)])
def test_a_map_runs_sixteen_bytes_of_lanes_a_thread(dtype, lanes):
    assert lanes_per_thread([Node.store("y", I, Expr.load("x", I))], dtype=dtype) == lanes


def test_a_lanes_own_index_is_seen_through_a_cast_and_a_variable():
    body = [
        Node.let("i", Expr.cast(I, vy.i32)),
        Node.store("y", Expr.var("i"), Expr.load("x", NEXT)),
    ]
    assert lanes_per_thread(body) == 4


def test_one_array_bound_twice_is_lanewise_but_a_shifted_one_is_not():
    body = [Node.store("y", I, Expr.load("x", I))]
    assert lanes_per_thread(body, y_address=0) == 4
    assert lanes_per_thread(body, y_address=4) == 1


@pytest.mark.parametrize(
    "body",
    [
        [Node.store("y", Expr.bitxor(I, Expr.u32(1)), I)],
        [Node.store("y", I, Expr.load("y", NEXT))],
        [Node.let("i", I), Node.assign("i", Expr.load("x", I)), Node.store("y", Expr.var("i"), I)],
        [Node.atomic("add", "y", I, I)],
    ],
)
def test_a_program_that_may_write_across_lanes_runs_a_lane_a_thread(body):
    assert lanes_per_thread(body) == 1


def test_a_shared_expression_is_written_once():
    value = I
    for _ in range(200):
        value = Expr.add(value, value)
    program = Program.wrapped([BufferDecl.output("y", 0, vy.u32)], 64, [Node.store("y", I, value)])
    assert len(generate(program, Dialect()).text.splitlines()) < 300


def test_a_kernels_own_program_is_spelled_without_its_checks():
    def shift(a: vy.ReadWrite[vy.u32]):
        assert len(a) > 1
        a[vy.index()] = a[vy.index() + 1]

    def talk(a: vy.Read[vy.u32]):
        print(a[0])

    plain = vy.kernel(outside="zero")(shift).program
    assert generate(vy.kernel(shift).program, Dialect()) == generate(plain, Dialect())
    with pytest.raises(vy.Unsupported, match="'talk' prints"):
        generate(vy.kernel(talk).program, Dialect())
