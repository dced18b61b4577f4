"""From a path to a graph: opens the file, and chooses its format's parser."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile

import vyre_core as vy
from vyre_algorithms._integers import checked_integer
from vyre_algorithms._text_files import checked_path, format_suffix, read_utf8, reading
from vyre_algorithms.graph.files import adjacency, counted, edge_list, markup
from vyre_algorithms.graph.files.layout import Layout
from vyre_algorithms.graph.files.lines import top
from vyre_algorithms.graph.host import HostGraph

_FORMATS = ("edges", "adjlist", "mtx", "dimacs", "pace", "metis", "graphml", "gexf", "gml")
_SUFFIXES = {f".{name}": name for name in _FORMATS[1:]} | {".gr": "dimacs", ".graph": "metis"}
_PARSERS = {"mtx": counted.parse_matrix_market, "metis": adjacency.parse_metis}
_HEADERS = {"mtx": counted.BANNER, "dimacs": counted.PROBLEM, **markup.HEADERS}


def read_graph(
    path: str | os.PathLike[str],
    undirected: bool = False,
    format: str | None = None,
    *,
    columns: Sequence[str] | Sequence[int] = (),
    separator: str | None = None,
    heading: int | None = None,
    footer: int | None = None,
    encoding: str = "utf-8",
    text_ids: bool = False,
) -> HostGraph:
    """The graph in a file, plain or compressed. A bad or ambiguous one raises `InvalidInput`.

    The options are those of `vyre graph`. Columns and lines count from 1.

        read_graph("payments.csv", columns=("payer", "payee"), encoding="cp1252")
    """
    kinds = [type(column) for column in columns] if isinstance(columns, tuple | list) else None
    if kinds not in ([], [str, str]) and (kinds != [int, int] or min(map(int, columns)) < 1):
        raise vy.InvalidInput(f"columns is {columns!r}.", "give two names, or two numbers from 1.")
    if format not in (None, *_FORMATS):
        raise vy.InvalidInput(f"{format!r} is not a format.", f"choose from {', '.join(_FORMATS)}.")
    if separator is not None and not re.fullmatch(r'(?=[\x01-~])[^\w"\r\n]', str(separator)):
        raise vy.InvalidInput(f"separator is {separator!r}.", "give a tab, a space or one mark.")
    if heading is not None and heading is not False:
        checked_integer("heading", heading, 1, 2**31)
    with reading(file := checked_path(path)):
        data = read_utf8(file, encoding)
        if footer is not None and checked_integer("footer", footer, 0, 1000):
            data = memoryview(bytes(data).rstrip(b" \t\n,;|").rsplit(b"\n", footer)[0] + b"\n")
        if not any(top(data)):
            raise vy.InvalidInput("it holds no edges.", "give a file with an edge on each line.")
        above = takewhile(lambda line: not line.match(r"\d"), top(data))
        declared = (name for line in above for name in _HEADERS if line.match(_HEADERS[name]))
        chosen = format or next(declared, _SUFFIXES.get(format_suffix(file), "edges"))
        if chosen == "edges":
            last = str(data[-9999:], "utf-8", "replace").rstrip(" \t\n,;|").rpartition("\n")[2]
            if footer is None and re.fullmatch(r"(?i)[\W\d]*(grand |sub)?totals?[\W\d]*", last):
                fix = "skip it with --footer 1, or keep it with --footer 0."
                raise vy.InvalidInput(f"its last row, {last!r}, may be a total or an edge.", fix)
            layout, is_settled = Layout(data, columns, separator, heading), bool(format or columns)
            parsed = edge_list.parse(data, layout, as_text=text_ids, is_settled=is_settled)
        elif columns or heading is not None or (separator and chosen != "adjlist"):
            fix = "leave out --columns, --heading and --separator, or give --format edges."
            raise vy.InvalidInput(f"its format is {chosen}, which has a fixed layout.", fix)
        elif chosen == "adjlist":
            parsed = adjacency.parse_list(data, separator, text_ids)
        elif chosen in markup.HEADERS:
            parsed = markup.parse(data, chosen, text_ids)
        else:
            parsed = _PARSERS.get(chosen, counted.parse_dimacs)(data)
        return HostGraph.from_edges(parsed[0], parsed[1], undirected or parsed[2])
