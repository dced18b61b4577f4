"""The numbering of long columns, against Python's own sets and sorts."""

import numpy as np
import pyarrow as pa
import pytest

from vyre_algorithms.graph import HostGraph
from vyre_algorithms.graph.numbering import encode, rank_digits, rank_texts

CELLS = 300_000  # several blocks


def column_of(cells):
    whole = pa.array(cells, "binary")
    return pa.chunked_array([whole[:0], whole[:70_001], whole[70_001:]])


@pytest.mark.parametrize("distinct", [1, 20_000, 10**9], ids=["one", "few", "more than fit"])
@pytest.mark.parametrize("stem", ["", "é" * 3, "x" * 55, "x" * 64])
def test_names_of_any_length_are_ranked(stem, distinct):
    numbers = np.random.default_rng(0).integers(distinct, size=CELLS).tolist()
    names = [f"{stem}{number}" if number % 97 != 5 else "" for number in numbers]
    values, codes = encode(column_of([name.encode() for name in names]))
    assert len(values) == len(set(names))
    ids, places = rank_texts(values.cast("string"), codes)
    assert ids == sorted(set(names) - {""})
    assert [ids[place] if place >= 0 else "" for place in places.tolist()] == names


@pytest.mark.parametrize("distinct", [20_000, 10**6])
@pytest.mark.parametrize("scale", [1, 2**32, 10**12 + 1])
def test_numbers_near_or_far_apart_are_ranked(scale, distinct):
    numbers = (np.random.default_rng(0).integers(distinct, size=CELLS) * scale).tolist()
    numbers[5] = None
    ids, places = rank_digits(column_of([n if n is None else b"%d" % n for n in numbers]))
    assert list(ids) == sorted(set(numbers) - {None})
    assert [ids[place] if place >= 0 else None for place in places.tolist()] == numbers


@pytest.mark.parametrize("nodes", [1, 3, 500, 10**6])
def test_repeated_edges_are_merged_across_blocks(nodes):
    pairs = np.random.default_rng(0).integers(nodes, size=(CELLS, 2))
    graph = HostGraph.from_edges(range(nodes), pairs)
    sources = np.repeat(np.arange(nodes), np.diff(graph.edge_offsets))
    found = np.column_stack([sources, graph.edge_targets])
    np.testing.assert_array_equal(found, np.unique(pairs, axis=0))
