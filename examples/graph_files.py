"""Reads a graph from an edge list, a Matrix Market file, or a PACE or DIMACS `.gr` file."""

from __future__ import annotations

import lzma
import operator
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

FORMATS = (
    "give an undamaged edge list (two ids a line, then at most a weight and a time; # before "
    "titles and headings), Matrix Market, PACE or DIMACS file, in UTF-8, plain or as .xz. "
    "METIS and other adjacency lists must be converted first."
)


class Graph(NamedTuple):
    """Node k is called `ids[k]` in the file. Each row of `edges` is a pair of such k."""

    ids: range | NDArray[np.int64]
    edges: NDArray[np.uint32]


class Line(NamedTuple):
    number: int
    text: str

    def refused(self, why: str) -> ValueError:
        return ValueError(f"line {self.number}, {self.text[:60]!r}, {why}")


def read_graph(path: Path) -> Graph:
    """The graph in a file, or `InvalidInput`. Every entry is an edge, whatever its weight."""
    try:
        data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        return _parse(data.decode("utf-8-sig"))
    except OSError as error:
        raise vy.InvalidInput(f"Cannot read {path}: {error.strerror}.", "check the path.") from None
    except (ValueError, lzma.LZMAError) as error:
        raise vy.InvalidInput(f"Cannot read {path}: {error}.", FORMATS) from None


def _parse(text: str) -> Graph:
    trimmed = (line.strip().rstrip(",;") for line in text.splitlines())
    numbered = (Line(number, line) for number, line in enumerate(trimmed, 1))
    lines = [line for line in numbered if line.text and line.text[0] not in "#%"]
    if not lines:
        raise ValueError("it holds no edges")
    if banner := re.search(r"%MatrixMarket\s+matrix\s+(\w+)", text, re.IGNORECASE):
        if banner[1].lower() != "coordinate":
            raise ValueError(f"its Matrix Market form is {banner[1]!r}, not 'coordinate'")
        return _counted(lines, r"(\d+)\s+\1\s+(\d+)", "the size of a square matrix, 'N N M'")
    if lines[0].text.split()[0] in ("c", "p"):
        lines = [
            Line(number, line.removeprefix("a")) for number, line in lines if line.split()[0] != "c"
        ]
        return _counted(lines or [Line(1, "")], r"p\s+\w+\s+(\d+)\s+(\d+)", "'p KIND N M'")
    return _edge_list(lines, text)


def _counted(lines: list[Line], pattern: str, form: str) -> Graph:
    """A header that counts nodes and edges, and then edges between nodes numbered from 1."""
    header, *body = lines
    counts = re.fullmatch(pattern, header.text)
    if not counts:
        raise header.refused(f"is not {form}")
    nodes, edges = map(int, counts.groups())
    if not 0 < nodes < 2**32:
        raise header.refused("must declare between 1 and 2^32 - 1 nodes")
    ends = _ends(body)
    if edges != len(ends):
        raise header.refused(f"declares {edges} edges, but {len(ends)} follow")
    if (outside := ((ends < 1) | (ends > nodes)).any(axis=1)).any():
        raise body[outside.argmax()].refused(f"names a node outside 1 to {nodes}")
    return Graph(range(1, nodes + 1), (ends - 1).astype(np.uint32))


def _edge_list(lines: list[Line], text: str) -> Graph:
    """The nodes are the ids that occur, which may have gaps."""
    ends = _ends(lines)
    # SNAP's comment is the only thing that can show that an edge list was cut short.
    stated = re.search(r"^# Nodes: \d+ Edges: (\d+)", text, re.MULTILINE)
    if stated and len(ends) < int(stated[1]):
        raise ValueError(f"its comment declares {stated[1]} edges, but only {len(ends)} follow")
    # A header of counts, like that of a METIS file, would pass for one more edge.
    rest = ends[1:]
    counts_the_rest = len(rest) > 0 and str(len(rest)) in re.split(r"[\s,;]+", lines[0].text)
    if counts_the_rest and ends[0, 0] >= rest.max():
        raise lines[0].refused(
            "may be a header that counts the lines below; if it is an edge, move it down"
        )
    ids, edges = np.unique(ends, return_inverse=True)
    return Graph(ids, edges.reshape(-1, 2).astype(np.uint32))


def _ends(lines: list[Line]) -> NDArray[np.int64]:
    """The first two columns. The rest are counted: uneven lines are not a list of edges."""
    if not lines:
        return np.empty((0, 2), np.int64)
    separator = re.match(r'"?\d+"? *([,;])', lines[0].text)
    delimiter = separator[1] if separator else None
    columns = len(lines[0].text.split(delimiter))
    if not 2 <= columns <= 4:
        raise lines[0].refused("is not an edge")
    row = np.dtype([("ends", np.int64, 2), ("ignored", "U1", (columns - 2,))])
    unread = iter([line.text for line in lines])
    try:
        table = np.loadtxt(unread, dtype=row, delimiter=delimiter, quotechar='"', ndmin=1)
    except ValueError:
        # NumPy's message counts only the lines that it was given.
        culprit = lines[-1 - operator.length_hint(unread)]
        raise culprit.refused(f"is not an edge: two whole ids in {columns} columns") from None
    if len(table) != len(lines):
        raise ValueError("a quotation mark is left open, and swallows the lines after it")
    return table["ends"]
