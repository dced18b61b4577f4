"""Edge tables: CSV, SNAP, KONECT and NetworkX's edge lists. The nodes are the ids that occur."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre_algorithms.graph.files.ids import KEEP_AS_TEXT, numbered
from vyre_algorithms.graph.files.layout import NAME_COLUMNS, NAME_HEADING, Layout, is_number
from vyre_algorithms.graph.files.lines import RECOUNT, Line, Parsed, Text, letters, top
from vyre_algorithms.graph.files.table import Table

_SNAP_COUNT = r"# ?nodes: ?\d+ edges: ?(\d{1,30})"
_KONECT_COUNT = r"% ?(\d{1,30}) \d+ \d+ ?$"


def parse(data: Text, layout: Layout, *, as_text: bool, is_settled: bool) -> Parsed:
    """`is_settled` says that the caller gave the format or the columns."""
    table = Table(data, layout.first, layout.separator, len(layout.row))
    type_places = [place for place, name in enumerate(layout.names) if letters(name) == "type"]
    sources, targets, *types = table.read(layout.ends + type_places, layout.comment)
    cells = pa.chunked_array(sources.chunks + targets.chunks)
    ids, places = numbered(cells, as_text, lambda cell: table.line(cell % len(sources)))
    edges = places.reshape(2, -1).T
    has_names = bool(ids) and isinstance(ids[0], str)
    if layout.may_have_heading and _may_be_heading(layout, edges, is_settled):
        raise layout.rows[0].refused("may be an edge, or the heading", NAME_HEADING)
    if layout.may_have_heading and ids and not has_names and not is_settled:
        _check_first_numbers(layout, ids[-1], edges)
    if has_names and not as_text:
        _check_names(layout, table, ids, edges)
    if types:
        edges = np.concatenate([edges, edges[_are_undirected(types[0]), ::-1]])
    if places.min() < 0 and not len(edges := edges[edges.min(axis=1) >= 0]):
        raise layout.first.refused("starts a table in which no row has both ends", NAME_COLUMNS)
    remarks = [line for line in top(data) if line < layout.first]
    return ids, edges, _declare_undirected(remarks, len(edges), is_settled)


def _may_be_heading(layout: Layout, edges: Any, is_settled: bool) -> bool:
    """Whether the first row is words, or pandas' 0,1, and neither end is in another edge."""
    row = layout.grid[0]
    is_words = not any(is_number(cell) or cell == "{}" for cell in row)
    is_counting = row == list("0123")[: len(row)] and layout.separator != " " and len(edges) > 1
    if not is_words and (is_settled or not is_counting):
        return False
    others = edges[(edges != edges[0]).any(axis=1)]
    return not np.isin(others[others >= 0], edges[0]).any()


def _check_first_numbers(layout: Layout, greatest_id: int, edges: Any) -> None:
    """Refuse numbers that may be a header of counts, an adjacency matrix or numbered rows."""
    line, grid = layout.rows[0], layout.grid
    counts = re.fullmatch(rf"({greatest_id} ){{1,2}}([1-9]\d*)", " ".join(grid[0]))
    if counts and int(counts[2]) == np.count_nonzero(edges[1:, 0] >= 0):
        fix = "give --format edges or metis, or skip it with --heading and --columns 1 2."
        raise line.refused("may be an edge, or a header that counts the nodes and lines", fix)
    if len(grid) < 2 or any(len(row) != len(grid[0]) or len(row) < 3 for row in grid):
        return
    has_no_loops = len(grid) == len(grid[0]) and all(row[k] == "0" for k, row in enumerate(grid))
    if has_no_loops or (len(grid) == len(grid[0]) and greatest_id <= 1):
        fix = "give --format edges, or load the matrix with NumPy for HostGraph.from_scipy."
        raise line.refused("may be an edge, or a row of an adjacency matrix", fix)
    is_counting = any(all(row[0] == str(k) for k, row in enumerate(grid, n)) for n in (0, 1))
    if is_counting and all(row[2].isdigit() for row in grid):
        raise line.refused("may be an edge, or a numbered row", "give --columns 1 2, or 2 3.")


def _check_names(layout: Layout, table: Table, ids: list[str], edges: Any) -> None:
    """Among names, a repeated heading or a note would pass for a row."""
    end_names = [name for place, name in enumerate(layout.names) if place in layout.ends]
    if layout.heading and len(end_names) == 2 and all(name in ids for name in end_names):
        raise layout.heading.refused("may be repeated below", KEEP_AS_TEXT)
    if len(halves := np.flatnonzero((edges[:, 0] < 0) != (edges[:, 1] < 0))):
        is_linked = np.isin(edges[halves].max(axis=1), np.delete(edges, halves, axis=0))
        if not is_linked.all():
            line = table.line(halves[is_linked.argmin()])
            raise line.refused("may be a note, a subtotal or a node without edges", KEEP_AS_TEXT)


def _are_undirected(types: Any) -> Any:
    """Which cells of a column such as Gephi's `Type` say so."""
    kinds = types.unique().drop_null().to_pylist()
    mutual = [k for k in kinds if letters(k.decode(errors="replace")) in ("undirected", "mutual")]
    return pc.is_in(types, pa.array(mutual, "binary")).to_numpy()


def _declare_undirected(remarks: list[Line], edge_count: int, is_settled: bool) -> bool:
    """What SNAP's and KONECT's comments declare. Some count an edge once and list it twice."""
    bare = [n._replace(text=re.sub(r'[\s,;|"]+', " ", normalize("NFKC", n.text))) for n in remarks]
    count = _KONECT_COUNT if any(line.match(r"% ?a?sym\b") for line in bare) else _SNAP_COUNT
    for line in bare:
        if line.match(r"% ?bip\b") and not is_settled:
            why = "declares a bipartite graph, in which an id means a different node in each column"
            raise line.refused(why, "renumber one column, and give --format edges.")
        if (declared := line.match(count)) and edge_count < int(declared[1]):
            raise line.refused(f"declares {declared[1]} edges, but {edge_count} follow", RECOUNT)
    return any(line.match(r"% ?sym\b|# ?undirected graph\b") for line in bare)
