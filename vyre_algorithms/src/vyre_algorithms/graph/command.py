"""What `vyre graph bfs` and `vyre graph components` do."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_algorithms._commands import check_output, print_summary
from vyre_algorithms._text_files import writing
from vyre_algorithms.graph.files.read import read_graph
from vyre_algorithms.graph.host import HostGraph

# A name that already looks escaped is escaped again, so that no two names become one.
_FORMULA = re.compile(r"'*\s*([=@]|[-+](?!\d+$))")


def run_bfs(
    file: Path,
    sources: Sequence[str],
    backend: str | None,
    as_json: bool,
    out: str | None,
    **options: Any,
) -> None:
    """Search the file's graph from the nodes with these ids, and report."""
    check_output(out, file)
    graph = read_graph(file, **options)
    nodes = [graph.node(source) for source in sources]
    with vy.open_backend(backend) as opened:
        depths = graph.upload(opened).bfs(nodes).numpy()
    if out:
        _write_table(out, ("id", "depth"), zip(graph.ids, depths.tolist(), strict=True))
    reached = depths[depths >= 0]
    _print_summary(
        graph,
        as_json,
        backend=opened.name,
        reached=len(reached),
        max_depth=int(reached.max()),
        sum_depths=int(reached.sum(dtype=np.int64)),
    )


def run_components(
    file: Path, backend: str | None, as_json: bool, out: str | None, **options: Any
) -> None:
    """Label the weakly connected components of the file's graph, and report."""
    check_output(out, file)
    graph = read_graph(file, **options)
    with vy.open_backend(backend) as opened:
        labels = graph.upload(opened).components().numpy()
    if out:
        least_ids = [graph.ids[label] for label in labels.tolist()]
        _write_table(out, ("id", "component"), zip(graph.ids, least_ids, strict=True))
    _, sizes = np.unique(labels, return_counts=True)
    _print_summary(
        graph, as_json, backend=opened.name, components=len(sizes), largest=int(sizes.max())
    )


def _print_summary(graph: HostGraph, as_json: bool, **results: int | str) -> None:
    print_summary({"nodes": graph.node_count, "edges": graph.edge_count, **results}, as_json)


def _write_table(out: str, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with writing(out) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(heading)
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
