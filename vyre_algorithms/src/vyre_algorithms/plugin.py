"""`vyre graph` and `vyre egraph`. Every command and `open_backend` load this, so it stays light."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from vyre_core.plugin import hookimpl


@click.group()
@click.help_option("-h", "--help")
def graph() -> None:
    """Search a graph file.

    FILE is a table of edges (CSV, SNAP, KONECT), an adjacency list, or a GraphML, GEXF, GML,
    Matrix Market, DIMACS, PACE or METIS file, plain or as .gz, .bz2 or .xz. Ids are the file's own.
    """


@click.group()
@click.help_option("-h", "--help")
def egraph() -> None:
    """Saturate or rebuild an e-graph file, or extract from it.

    FILE is egraph-serialize JSON, as egg and egglog write it, plain or as .gz, .bz2 or .xz.
    """


def _together(*options: Callable[..., Any]) -> Callable[..., Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _number_or_text(text: str) -> int | str:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else text


_shared_options = _together(
    click.argument("file", type=click.Path(path_type=Path)),
    click.option(
        "--backend",
        metavar="NAME",
        help="Such as cuda. The default is $VYRE_BACKEND, else the best that opens.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
    click.help_option("-h", "--help"),
)
_out_option = partial(click.option, "--out", type=click.Path(), metavar="FILE")
_graph_options = _together(
    click.option(
        "--format",
        metavar="NAME",
        help="edges, adjlist, graphml, gexf, gml, mtx, dimacs, pace or metis. "
        "By default the file's header or name tells.",
    ),
    click.option(
        "--columns",
        nargs=2,
        metavar="SOURCE TARGET",
        callback=lambda _, __, names: tuple(map(_number_or_text, names or ())),
        help="The columns at the two ends of an edge, by name or by number from 1.",
    ),
    click.option(
        "--separator",
        metavar="CHARACTER",
        callback=lambda _, __, mark: {"tab": "\t", "\\t": "\t", "space": " "}.get(mark, mark),
        help="What parts the columns: one mark, tab, or space for any white space.",
    ),
    click.option(
        "--heading",
        metavar="LINE",
        callback=lambda _, __, line: line and line.lower() != "none" and _number_or_text(line),
        help="The number of the line that names the columns, or none.",
    ),
    click.option("--footer", type=int, metavar="LINES", help="Skip this many lines at the end."),
    click.option(
        "--encoding", default="utf-8", metavar="NAME", help="Such as cp1252. The default is utf-8."
    ),
    click.option("--text-ids", is_flag=True, help="Keep ids as text, even whole numbers."),
    _out_option(help="Write every node's result as CSV."),
)


@graph.command()
@click.option(
    "--source",
    "sources",
    required=True,
    multiple=True,
    metavar="ID",
    help="Where to start, as FILE writes it. May be given several times.",
)
@click.option("--undirected", is_flag=True, help="Follow every edge both ways.")
@_graph_options
@_shared_options
def bfs(**options: Any) -> None:
    """Find each node's distance from a source, in edges.

    In the output file, a node that is not reached has the depth -1.
    """
    from vyre_algorithms.graph.command import run_bfs

    run_bfs(**options)


@graph.command()
@_graph_options
@_shared_options
def components(**options: Any) -> None:
    """Find the connected components, ignoring direction.

    In the output file, a component is named by its least id.
    """
    from vyre_algorithms.graph.command import run_components

    run_components(**options)


@egraph.command()
@click.option(
    "--root",
    "roots",
    multiple=True,
    metavar="ID",
    help="A class to extract, in place of the file's roots. May be given several times.",
)
@click.option(
    "--cost",
    type=click.Choice(["tree", "dag"]),
    default="tree",
    help="With dag, look for terms that are cheap if a shared node is paid for once.",
)
@_shared_options
def extract(**options: Any) -> None:
    """Print the cheapest term of each root, and the terms' costs.

    The e-graph is taken as it was saved, without a rebuild.
    """
    from vyre_algorithms.egraph.command import run_extract

    run_extract(**options)


@egraph.command()
@_out_option(help="Write the rebuilt e-graph as JSON.")
@_shared_options
def rebuild(**options: Any) -> None:
    """Merge congruent classes, and drop duplicate nodes."""
    from vyre_algorithms.egraph.command import run_rebuild

    run_rebuild(**options)


@egraph.command()
@click.option(
    "--rules",
    multiple=True,
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="egglog's rewrite and birewrite commands, and any declarations. May be repeated.",
)
@click.option("--iterations", default=30, show_default=True, help="Stop after so many.")
@click.option("--node-limit", default=10**7, show_default=True, help="Add no node past so many.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop after so long.")
@_out_option(help="Write the resulting e-graph as JSON.")
@_shared_options
def saturate(**options: Any) -> None:
    """Apply rewrite rules until they add nothing more, or a limit is reached.

    FILE may also hold terms, such as (+ a (* b 2)), which become the roots.
    """
    from vyre_algorithms.egraph.command import run_saturate

    run_saturate(**options)


@hookimpl
def vyre_commands() -> list[click.Command]:
    """Add `graph` and `egraph` to the `vyre` command."""
    return [graph, egraph]
