"""The generator's variants. The template backend runs the whole suite on the general one."""

from functools import cache

import pytest

import vyre_core as vy
from vyre_c.compiler import Compiler
from vyre_c.driver import CDriver, Kernel
from vyre_conformance.cases import all_cases
from vyre_conformance.fuzz import check, random_sequence
from vyre_core import BufferDecl, Expr, Node, Program
from vyre_core.plugin import Binding, Dialect, Dispatch, generate, specialise


class Specialising(CDriver):
    def __init__(self):
        super().__init__(Compiler("cc", sanitize=True))
        self.kernel = cache(self.build)

    def compile(self, program):
        return None

    def build(self, program, variant):
        source = generate(program, Dialect(), variant)
        return Kernel(source, self.compiler.load(source))

    def launch(self, kernel, launch):
        launch, variant = specialise(launch)
        super().launch(self.kernel(launch.program, variant), launch)


@pytest.fixture(scope="module")
def compiled():
    try:
        driver = Specialising()
    except vy.BackendUnavailable as error:
        pytest.skip(error.message)
    with vy.Backend(driver, optimize=True) as backend:
        yield backend


AREAS = {"matrix", "bindings", "lanewise", "geometry", "fill_copy", "limits", "repeats"}
CASES = [c for c in all_cases("quick") if c.area in AREAS and "barriers" not in c.needs]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_specialised_c_conforms(case, compiled):
    case.check(compiled)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 60, 10))
def test_optimised_sequences_give_the_references_bits_in_c(first, compiled):
    for seed in range(first, first + 10):
        check(random_sequence(seed, compiled.device), compiled)


I = Expr.gid_x()  # noqa: E741
NEXT = Expr.add(I, Expr.u32(1))


def lanes_per_thread(body, x_address=0, y_address=4096, dtype=vy.u32):
    buffers = [BufferDecl.read("x", 0, dtype), BufferDecl.read_write("y", 1, dtype)]
    bindings = tuple(Binding(None, 0, 100, dtype, address) for address in (x_address, y_address))
    step = Dispatch(Program.wrapped(buffers, 64, body), bindings, (100, 1, 1), (), None, "")
    step, variant = specialise(step)
    return generate(step.program, Dialect(), variant).lanes_per_thread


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
        [Node.store("y", NEXT, I)],
        [Node.store("y", I, Expr.load("y", NEXT))],
        [Node.store("y", Expr.cast(I, vy.u16), I)],
        [Node.let("i", I), Node.assign("i", NEXT), Node.store("y", Expr.var("i"), I)],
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
