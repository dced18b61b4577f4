"""Graphs that stay on the device between queries."""

from vyre_algorithms.graph.files.read import read_graph
from vyre_algorithms.graph.host import HostGraph
from vyre_algorithms.graph.resident import ResidentCsrQueueGraph, upload_resident_csr_queue_graph
from vyre_algorithms.graph.validate import validate_csr_queue_graph

__all__ = [
    "HostGraph",
    "ResidentCsrQueueGraph",
    "read_graph",
    "upload_resident_csr_queue_graph",
    "validate_csr_queue_graph",
]
