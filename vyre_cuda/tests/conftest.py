import pytest

import vyre_core as vy


@pytest.fixture(scope="session")
def gpu():
    try:
        backend = vy.open_backend("cuda")
    except vy.BackendUnavailable as error:
        pytest.skip(f"needs a GPU: {error.message}")
    with backend:
        yield backend


@pytest.fixture(scope="session")
def affine():
    """y[i] = x[i] * a + round_index"""
    i = vy.Expr.gid_x()
    product = vy.Expr.mul(vy.Expr.load("x", i), vy.Expr.scalar("a"))
    return vy.Program.wrapped(
        [vy.BufferDecl.read("x", 0, vy.u32), vy.BufferDecl.output("y", 1, vy.u32)],
        64,
        [vy.Node.store("y", i, vy.Expr.add(product, vy.Expr.round_index()))],
        [vy.ScalarDecl("a", vy.u32)],
    )
