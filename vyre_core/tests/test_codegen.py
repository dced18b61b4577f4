"""Runs the generated C, in every variant, through the conformance suite."""

import ctypes
import hashlib
import shutil
import subprocess

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.cases import all_cases
from vyre_core import BufferDecl, Expr, Node, Program
from vyre_core.plugin import (
    CAPABILITIES,
    Binding,
    DeviceInfo,
    Dialect,
    Dispatch,
    Limits,
    generate,
    specialise,
)

# Undefined behaviour traps, which the suite's edge values would otherwise pass over on a CPU.
FLAGS = (
    "-O1 -shared -fPIC -ffp-contract=off -fsanitize=undefined -fsanitize-undefined-trap-on-error"
)


class CDriver:
    device = DeviceInfo("C", Limits(max_allocation_bytes=1 << 33), 1, CAPABILITIES - {"barriers"})

    def __init__(self, folder):
        self.folder, self.built = folder, {}

    def allocate(self, nbytes):
        return np.zeros(nbytes, np.uint8)

    def free(self, memory):
        pass

    def write(self, memory, byte_offset, data):
        memory[byte_offset : byte_offset + len(data)] = data

    def read(self, memory, byte_offset, into):
        into[:] = memory[byte_offset : byte_offset + len(into)]

    def compile(self, program):
        return None

    def wait(self):
        pass

    def launch(self, kernel, launch):
        step = Dispatch(launch.program, launch.bindings, launch.lanes, (), None, launch.label)
        step, variant = specialise(step)
        function, source = self.build(step.program, variant)
        words = [n for b in step.bindings for n in (b.memory.ctypes.data + b.byte_offset, b.length)]
        words += [int.from_bytes(scalar.tobytes(), "little") for scalar in launch.scalars]
        words += [*step.lanes, launch.round_index, 0, 0, *source.groups(step.lanes)]
        function(*map(ctypes.c_uint64, words))

    def build(self, program, variant):
        if (program, variant) not in self.built:
            source = generate(program, Dialect(), variant)
            library = self.folder / f"{hashlib.sha256(source.text.encode()).hexdigest()}.so"
            command = ["cc", *FLAGS.split(), "-xc", "-", "-o", library, "-lm"]
            subprocess.run(command, input=source.text.encode(), check=True)
            self.built[program, variant] = ctypes.CDLL(library)[source.name], source
        return self.built[program, variant]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler named cc")
    with vy.Backend(CDriver(tmp_path_factory.mktemp("c"))) as backend:
        yield backend


# Operators on literals are the same templates again, in programs that take minutes to compile.
CASES = [c for c in all_cases() if "barriers" not in c.needs and "literal" not in c.name]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_generated_c_conforms(case, compiled):
    case.check(compiled)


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
