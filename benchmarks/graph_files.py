"""Loads edge tables with `read_graph`, beside `pandas.read_csv`, and checks every edge.

    python benchmarks/graph_files.py
    python benchmarks/graph_files.py --edges 1000000 csv names

pandas only parses the table, with its default engine and threads. `read_graph` also numbers the
nodes, and sorts and merges the edges.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from timing import race, require
from vyre_algorithms.graph import read_graph

ENDS = ["source", "target"]
EDGES_PER_NODE = 10
KINDS = ("csv", "gaps", "snap", "wide", "names", "sparse")
SCALES = {"csv": 1, "gaps": 3, "sparse": 1_000_000_007}  # The step between ids
SNAP_OPTIONS = {"sep": "\t", "skiprows": 2, "names": ENDS}


def write(kind: str, edge_count: int, file: Path) -> None:
    """Save random edges as a table of this kind."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(edge_count // EDGES_PER_NODE, size=(edge_count, 2)))
    table.columns = ENDS
    if kind == "snap":
        file.write_text("# Directed graph\n# FromNodeId\tToNodeId\n")
        table.to_csv(file, sep="\t", header=False, index=False, mode="a")
    elif kind == "wide":
        table = table.assign(weight=rng.random(edge_count).round(4), date="2024-01-31")
        table.to_csv(file, lineterminator="\r\n")
    elif kind == "names":
        ("user " + table.astype(str)).to_csv(file, index=False)
    else:
        (table * SCALES[kind]).to_csv(file, index=False)


def check(file: Path, options: dict[str, Any]) -> None:
    """Compare the graph's edges with the distinct rows that pandas finds."""
    graph = read_graph(file)
    ids = pd.Index(graph.ids)
    rows = pd.read_csv(file, **options)
    sources, targets = (ids.get_indexer(rows[end]) for end in ENDS)
    owners = np.repeat(np.arange(len(ids)), np.diff(graph.edge_offsets))
    found = owners * len(ids) + graph.edge_targets
    require(np.array_equal(found, np.unique(sources * len(ids) + targets)), file.name)


def peak_growth(file: Path) -> int:
    """How far loading the file raises the memory of a new process, in bytes."""

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    before = peak()
    read_graph(file)
    return peak() - before


def print_row(kind: str, edge_count: int, rounds: int, folder: Path) -> None:
    """Time both readers on one file."""
    file, options = folder / f"{kind}.txt", SNAP_OPTIONS if kind == "snap" else {}
    write(kind, edge_count, file)
    check(file, options)
    rivals = {"vyre": lambda: read_graph(file), "pandas": lambda: pd.read_csv(file, **options)}
    ours, theirs = race(rivals, rounds).values()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        memory = fresh.submit(peak_growth, file).result()
    sizes = f"{file.stat().st_size >> 20} MiB | {memory >> 20} MiB"
    print(
        f"| {kind} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f}x | {sizes} |", flush=True
    )
    file.unlink()


def main() -> None:
    """Print a row for each kind of table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS, help=", ".join(KINDS))
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"choose from {', '.join(KINDS)}, not {unknown.pop()}")
    print(f"{options.edges:,} edges, and pandas {pd.__version__}")
    print(
        "| Table | Vyre | pandas | Ratio | File | Vyre's peak memory |\n|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.kinds:
            print_row(kind, options.edges, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
