"""Reads graph files. Each format is one module, and `read` chooses between them."""

from vyre_algorithms.graph.files.read import read_graph

__all__ = ["read_graph"]
