import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.sparse import linalg

import conjugate_gradients as cg
import pagerank
import vyre_core as vy
from vyre_algorithms.graph import HostGraph


def test_conjugate_gradients_take_scipys_steps(vyre_backend):
    b, steps = np.random.default_rng(0).standard_normal((20, 20)), []
    expected, _ = linalg.cg(cg.poisson(20), b.ravel(), rtol=1e-8, callback=steps.append)
    x, iterations = cg.solve(vyre_backend, cg.stencil, b)
    assert iterations == len(steps)
    np.testing.assert_allclose(x.ravel(), expected, atol=1e-8)


def test_a_sparse_matrix_is_solved_with_the_same_bits_on_a_lowered_device(vyre_backend):
    root = sparse.random_array((60, 60), density=0.1, rng=np.random.default_rng(0))
    matrix, b = root @ root.T + sparse.eye_array(60), np.arange(60.0)
    x, iterations = cg.solve(vyre_backend, cg.from_scipy(vyre_backend, matrix), b, 1e-12)
    np.testing.assert_allclose(x, linalg.spsolve(matrix.tocsc(), b), atol=1e-9)
    with vy.open_backend("reference", lower="gpu", optimize=True) as lowered:
        other, others = cg.solve(lowered, cg.from_scipy(lowered, matrix), b, 1e-12)
    assert (other.tobytes(), others) == (x.tobytes(), iterations)


def test_a_right_hand_side_of_zero_gives_zero(vyre_backend):
    x, iterations = cg.solve(vyre_backend, cg.stencil, np.zeros((4, 5)))
    assert (x.tolist(), iterations) == (np.zeros((4, 5)).tolist(), 0)


@pytest.mark.parametrize("sign", [-1.0, np.nan])
def test_a_matrix_that_does_not_suit_the_method_is_an_error(vyre_backend, sign):
    with pytest.raises(vy.CheckFailed, match="not positive definite"):
        cg.solve(vyre_backend, cg.from_scipy(vyre_backend, sign * cg.poisson(3)), np.ones(9))


def test_the_solver_prints_its_residuals():
    result = CliRunner().invoke(cg.main, ["--size", "12", "--backend", "reference"])
    residuals = [float(line.split()[-1]) for line in result.output.splitlines()]
    assert len(residuals) == 2
    assert max(residuals) <= 1e-8


@pytest.mark.parametrize("edges", [0, 40, 900])
def test_ranks_are_those_of_networkx(vyre_backend, edges):
    pairs = np.random.default_rng(0).integers(60, size=(edges, 2)) ** 2 // 60
    graph = HostGraph.from_edges(range(60), pairs)
    ranks = pagerank.rank(vyre_backend, graph)
    np.testing.assert_allclose(ranks, pagerank.networkx_ranks(graph), atol=1e-10)


def test_a_file_is_ranked_by_name_and_checked(tmp_path, monkeypatch):
    (file := tmp_path / "links.csv").write_text("source,target\nA,C\nB,C\nC,A\nC,D\n")
    arguments = [str(file), "--backend", "reference", "--check"]
    result = CliRunner().invoke(pagerank.main, arguments)
    assert result.exit_code == 0
    assert [line.split()[1] for line in result.output.splitlines()[:4]] == list("CADB")
    monkeypatch.setattr(pagerank, "networkx_ranks", lambda graph: np.full(4, 0.25))
    assert CliRunner().invoke(pagerank.main, arguments).exit_code == 1
