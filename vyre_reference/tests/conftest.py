import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program


@pytest.fixture
def backend():
    with vy.open_backend("reference") as opened:
        yield opened


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture
def run(backend):
    """Runs a body over named NumPy arrays, and returns their new contents by name.

    NumPy is set to raise meanwhile, so every test also shows that no warning leaks.
    """

    def run(body, lanes, *, workgroup=64, scratch=(), on=backend, **hosts):
        arrays = {name: on.array(host) for name, host in hosts.items()}
        buffers = [
            BufferDecl.read_write(name, binding, array.dtype)
            for binding, (name, array) in enumerate(arrays.items())
        ]
        program = Program.wrapped([*buffers, *scratch], workgroup, body)
        step = vy.ResidentDispatchStep(program, list(arrays.values()), lanes=lanes)
        with np.errstate(all="raise"):
            return dict(zip(arrays, on.run([step], read=arrays.values()), strict=True))

    return run


@pytest.fixture
def evaluate(run):
    """Applies an expression builder to NumPy arrays, a lane for each element."""

    def evaluate(build, result_type, *operands):
        i, count = Expr.gid_x(), len(operands[0])
        inputs = {f"in{place}": operand for place, operand in enumerate(operands)}
        body = [Node.store("out", i, build(*[Expr.load(name, i) for name in inputs]))]
        return run(body, count, out=np.zeros(count, result_type), **inputs)["out"]

    return evaluate
