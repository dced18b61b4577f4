"""Every example gives the same bits on the GPU as on the reference."""

from itertools import islice

import numpy as np
import pytest

import components
import conjugate_gradients as cg
import frames
import heat
import histogram
import ising
import lattice_boltzmann as lbm
import lennard_jones
import matmul
import nbody
import options
import pagerank
import vyre_core as vy
from vyre_algorithms.graph import HostGraph


def label_a_random_graph(backend):
    edges = np.random.default_rng(0).integers(50_000, size=(40_000, 2), dtype=np.uint32)
    labels, summary = components.label(backend, HostGraph.from_edges(range(50_000), edges))
    return [labels.numpy(), np.array([summary[key] for key in ("components", "largest", "rounds")])]


def rank_a_random_graph(backend):
    edges = np.random.default_rng(0).integers(300, size=(20_000, 2)) ** 2 // 30
    return [pagerank.rank(backend, HostGraph.from_edges(range(3000), edges))]


def solve_in_both_ways(backend):
    b, matrix = np.random.default_rng(0).standard_normal((64, 64)), cg.poisson(64)
    ways = (cg.stencil, b), (cg.from_scipy(backend, matrix), b.ravel())
    return [cg.solve(backend, operator, given)[0] for operator, given in ways]


EXAMPLES = {
    "conjugate_gradients": solve_in_both_ways,
    "pagerank": rank_a_random_graph,
    "components": label_a_random_graph,
    "frames": lambda backend: [v for _, v in frames.simulate(backend, 256, 25, 7)],
    "heat": heat.compute,
    "histogram": histogram.compute,
    "ising": lambda backend: ising.simulate(backend, ising.DRAWN, 32, 10),
    "lattice_boltzmann": lambda b: list(islice(lbm.simulate(b, *lbm.tunnel(10), 0.01, 7), 2)),
    "lennard_jones": lambda backend: list(lennard_jones.simulate(backend, 4, 10, 3))[-1],
    "options": lambda backend: [*options.prices(backend, 5000), options.first_paths(backend, 9)],
    "matmul": matmul.compute,
    "nbody": nbody.compute,
}


@pytest.mark.parametrize("compute", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_gives_the_references_bits(gpu, compute):
    with vy.open_backend("reference") as reference:
        expected = compute(reference)
    for found, wanted in zip(compute(gpu), expected, strict=True):
        np.testing.assert_array_equal(found.view(np.uint8), wanted.view(np.uint8), strict=True)
