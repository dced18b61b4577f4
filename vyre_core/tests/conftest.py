"""Backends and programs that core's tests share."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl
from vyre_core.plugin import DeviceInfo


class Recorder:
    """A driver that holds memory and notes each call, but runs no program.

    `before[name]` is called ahead of the method of that name, to make it fail or to stand in
    for a kernel.
    """

    def __init__(self, **device):
        self.device = DeviceInfo("recorder", **device)
        self.live = {}
        self.log = []
        self.before = {}

    def _note(self, name, *detail):
        if name in self.before:
            self.before[name](*detail)
        self.log.append((name, *detail))

    def calls(self, name):
        return [entry[-1] for entry in self.log if entry[0] == name]

    def fail(self, name, error):
        def raiser(*detail):
            raise error

        self.before[name] = raiser

    def allocate(self, nbytes):
        self._note("allocate", nbytes)
        memory = np.zeros(nbytes, np.uint8)
        self.live[id(memory)] = memory
        return memory

    def free(self, memory):
        self._note("free", len(memory))
        del self.live[id(memory)]

    def write(self, memory, byte_offset, data):
        self._note("write", (byte_offset, len(data)))
        self.live[id(memory)].data[byte_offset : byte_offset + len(data)] = data

    def read(self, memory, byte_offset, into):
        self._note("read", (byte_offset, len(into)))
        into[:] = self.live[id(memory)].data[byte_offset : byte_offset + len(into)]

    def compile(self, program):
        self._note("compile", program)
        return program

    def launch(self, kernel, launch):
        assert kernel == launch.program
        assert all(id(binding.memory) in self.live for binding in launch.bindings)
        self._note("launch", launch)

    def wait(self):
        self._note("wait")

    def close(self):
        self._note("close")


@pytest.fixture
def make_driver():
    return Recorder


@pytest.fixture
def driver():
    return Recorder()


@pytest.fixture
def mock(driver):
    """A backend on the recording `driver`."""
    return vy.Backend(driver)


@pytest.fixture
def backend():
    with vy.open_backend("reference") as opened:
        yield opened


@pytest.fixture(scope="session")
def add():
    """Makes the step dst[i] = src[i] + amount, over u32."""
    i = Expr.gid_x()
    program = Program.wrapped(
        [BufferDecl.read("src", 0, vy.u32), BufferDecl.output("dst", 1, vy.u32)],
        64,
        [Node.store("dst", i, Expr.add(Expr.load("src", i), Expr.scalar("amount")))],
        [ScalarDecl("amount", vy.u32)],
        name="add",
    )

    def step(src, dst, amount=1, **sizes):
        return vy.ResidentDispatchStep(program, [src, dst], scalars=[amount], **sizes)

    step.program = program
    return step


@pytest.fixture(scope="session")
def sample():
    """A program with every kind of declaration and statement."""
    i, one, k, total = Expr.gid_x(), Expr.u32(1), Expr.var("k"), Expr.var("total")
    scaled = Expr.fma(Expr.load("x", i), Expr.scalar("rate"), Expr.f32(-0.5))
    return Program.wrapped(
        [
            BufferDecl.output("out", 7, vy.u64).with_count(512),
            BufferDecl.workgroup("tile", 64, vy.u32),
            BufferDecl.read("x", 0, vy.f32),
            BufferDecl.local("own", 4, vy.bool_),
            BufferDecl.read_write("z\u00e4hler", 3, vy.u32),
        ],
        (32, 2, 1),
        [
            Node.let("total", Expr.bitcast(scaled, vy.u32)).at("sample.py", 3),
            Node.store("tile", Expr.local_id_x(), Expr.subgroup_add(total)),
            Node.barrier(),
            Node.loop(
                "k",
                one,
                Expr.buffer_len("tile"),
                [
                    Node.if_then_else(Expr.lt(k, i), [Node.continue_()], [Node.break_()]),
                    Node.store("own", k, Expr.bool(True)),
                ],
            ),
            Node.while_(Expr.gt(total, one), [Node.assign("total", Expr.shr(total, one))]),
            Node.atomic("compare_exchange", "z\u00e4hler", one, total, i, result="old"),
            Node.store(
                "out", i, Expr.bitxor(Expr.cast(Expr.var("old"), vy.u64), Expr.u64(2**64 - 1))
            ),
            Node.return_(),
        ],
        [ScalarDecl("rate", vy.f32)],
        name="sample",
    )
