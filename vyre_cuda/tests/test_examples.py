"""Every example gives the same bits on the GPU as on the reference."""

import numpy as np
import pytest

import components
import frames
import heat
import histogram
import matmul
import nbody
import vyre_core as vy
from vyre_algorithms.graph import HostGraph


def label_a_random_graph(backend):
    edges = np.random.default_rng(0).integers(50_000, size=(40_000, 2), dtype=np.uint32)
    labels, summary = components.label(backend, HostGraph.from_edges(range(50_000), edges))
    return [labels.numpy(), np.array([summary[key] for key in ("components", "largest", "rounds")])]


EXAMPLES = {
    "components": label_a_random_graph,
    "frames": lambda backend: [v for _, v in frames.simulate(backend, 256, 25, 7)],
    "heat": heat.compute,
    "histogram": histogram.compute,
    "matmul": matmul.compute,
    "nbody": nbody.compute,
}


@pytest.mark.parametrize("compute", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_gives_the_references_bits(gpu, compute):
    with vy.open_backend("reference") as reference:
        expected = compute(reference)
    for found, wanted in zip(compute(gpu), expected, strict=True):
        np.testing.assert_array_equal(found.view(np.uint8), wanted.view(np.uint8), strict=True)
