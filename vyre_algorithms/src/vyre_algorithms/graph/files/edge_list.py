"""Edge tables: CSV, SNAP, KONECT and NetworkX's edge lists. The nodes are the ids that occur."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre_algorithms.graph.files import layout
from vyre_algorithms.graph.files.ids import numbered
from vyre_algorithms.graph.files.lines import COMMENT, RECOUNT, Line, Parsed, Text, lines, top
from vyre_algorithms.graph.files.table import Table, cells

_CLOSED = r'(?=(?:[^"\n]*"[^"\n]*")*[^"\n]*(?:\n|$))'  # The line leaves no quotation mark open.


def parse(
    data: Text, columns: Any, separator: str | None, number: int | None, as_text: bool, sure: bool
) -> Parsed:
    """`number` is the heading's line, or 0. `sure` says that the caller knows the format."""
    head, wanted = list(top(data)), [column for column in columns if isinstance(column, str)]
    heading = next(lines(data, number), head[-1]) if number else None
    heading = layout.find_heading(head, wanted, separator) if number is None else heading
    if not (below := list(top(data, heading.number + 1, 10)) if heading else head):
        raise head[-1].refused("has no edges below it")
    rows, mark = layout.rows_in(below, separator, heading)
    names, row = layout.names_in(heading, mark) if heading else [], cells(rows[0], mark)
    row += [""] * (len(names) - len(row)) * (rows[0].text.count('"') % 2)  # It has more lines.
    ends = [column - 1 for column in columns if not wanted] or [0, 1]
    if heading and (wanted or not columns):
        ends = layout.ends_of(heading, names, row, wanted)
    elif wanted or max(ends) >= len(row) or not (columns or _starts_with_edge(row)):
        raise rows[0].refused(f"does not show which columns are {columns or 'an edge'}")

    first, comment = rows[0], COMMENT
    if (heading and heading.is_content) or not first.match(layout.TWO_NUMBERS):
        # A line with all its cells, like "#1002,20,30", is a row, unless its node is "# ...".
        gap = r" \t" if mark == " " else re.escape(mark)
        spaced = r"|(?=[#%/]*( |\n|$))" if 0 in ends or mark == " " else ""
        comment += rf"{_CLOSED}(?:(?!(?:[^\n{gap}]*[{gap}]){{{len(row) - 1}}}){spaced})"
        first = next((line for line in below if not line.match(comment)), first)
    table = Table(data, first, mark, len(row))
    types = [place for place, name in enumerate(names) if name.lower() == "type"]  # as in Gephi
    sources, targets, *kinds = table.read(ends + types, comment)
    both = pa.chunked_array(sources.chunks + targets.chunks)
    ids, places = numbered(both, as_text, lambda cell: table.line(cell % len(sources)))
    edges, sure = places.reshape(2, -1).T, sure or bool(columns) or number is not None
    if number is None and not heading and (doubt := _doubt(rows, mark, ids, edges, sure)):
        raise rows[0].refused(f"may be an edge, or {doubt}")
    has_names = not as_text and any(isinstance(id, str) for id in ids[:1])
    if heading and has_names and all(k < len(names) and names[k] in ids for k in ends):
        raise heading.refused("may be repeated below", "remove the repeat, or give --text-ids.")
    for kind in kinds[:1]:
        is_mutual = pc.match_substring_regex(kind, r"(?i)^\W*(undirected|mutual)\W*$")
        edges = np.concatenate([edges, edges[is_mutual.fill_null(False).to_numpy(), ::-1]])
    if places.min() < 0 and not len(edges := edges[edges.min(axis=1) >= 0]):
        raise first.refused("starts a table in which no row has both ends")
    return ids, edges, _is_undirected([n for n in head if n < first], len(edges), sure)


def _starts_with_edge(row: list[str]) -> bool:
    """Two numbers may have a weight and a time after them, and two names a weight."""
    shape = "".join("1" if layout.is_number(c) else "a" if c else " " for c in row if c != "{}")
    return bool(re.fullmatch(r"(11.?.?|aa1|..) *", shape))


def _doubt(rows: list[Line], mark: str, ids: list[Any], edges: Any, sure: bool) -> str | None:
    """What else the first row of a table without a heading may be."""
    first, *rest = grid = [[cell for cell in cells(line, mark) if cell] for line in rows]
    is_words = not any(layout.is_number(cell) or cell == "{}" for cell in first)
    if is_words or (first == list("0123")[: len(first)] and mark != " " and rest and not sure):
        others = edges[(edges != edges[0]).any(axis=1)]  # pandas heads columns 0, 1 and so on.
        if not np.isin(others[others >= 0], edges[0]).any():
            return "the heading"
    if sure or not rest or isinstance(ids[0], str):
        return None
    counts = re.fullmatch(rf"({ids[-1]}) (\1 )?(\d+)", " ".join(first))
    if counts and counts[3] == str(np.sum(edges[1:, 0] >= 0)):
        return "a header that counts the nodes and the lines below"
    if any(len(row) != len(first) or len(row) < 3 for row in grid):
        return None
    if len(grid) == len(first) and (ids[-1] <= 1 or all(r[k] == "0" for k, r in enumerate(grid))):
        return "a row of an adjacency matrix, which HostGraph.from_scipy takes"
    a, b, c, *_ = zip(*grid, strict=True)
    is_path = b[:-1] == a[1:] and c[:-1] != b[1:]
    is_counting = any(a == tuple(map(str, range(start, start + len(a)))) for start in (0, 1))
    return "a numbered row" if is_counting and "".join(c).isdigit() and not is_path else None


def _is_undirected(remarks: list[Line], edge_count: int, sure: bool) -> bool:
    """What SNAP's and KONECT's comments declare. Some count an edge once and list it twice."""
    bare = [line._replace(text=re.sub(r'[\s,;|"]+', " ", line.text).strip()) for line in remarks]
    is_konect = any(line.match(r"% ?a?sym\b") for line in bare)
    count = r"% ?(\d{1,30}) \d+ \d+$" if is_konect else r"# ?nodes: ?\d+ edges: ?(\d{1,30})"
    for line in bare:
        if line.match(r"% ?bip\b") and not sure:
            why = "declares a bipartite graph, in which an id means a different node in each column"
            raise line.refused(why, "renumber one column, and give --format edges.")
        if (declared := line.match(count)) and edge_count < int(declared[1]):
            raise line.refused(f"declares {declared[1]} edges, but {edge_count} follow", RECOUNT)
    return any(line.match(r"% ?sym\b|# ?undirected graph\b") for line in bare)
