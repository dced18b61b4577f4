"""`vyre graph`. Every `vyre` command and `open_backend` load this module, so it stays light."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from vyre_core.plugin import hookimpl


@click.group()
@click.help_option("-h", "--help")
def graph() -> None:
    """Search a graph file.

    FILE is an edge list (SNAP, KONECT, CSV), or a Matrix Market, DIMACS, PACE or METIS file,
    plain or as .gz, .bz2 or .xz. Ids are the file's own.
    """


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("file", type=click.Path(path_type=Path)),
        click.option(
            "--format",
            metavar="NAME",
            help="edges, mtx, dimacs, pace or metis. By default the file's header or name tells.",
        ),
        click.option(
            "--backend",
            metavar="NAME",
            help="Such as cuda. The default is $VYRE_BACKEND, else the best that opens.",
        ),
        click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
        click.option(
            "--out",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="Write every node's result as CSV.",
        ),
        click.help_option("-h", "--help"),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@graph.command()
@click.option(
    "--source",
    "sources",
    type=int,
    required=True,
    multiple=True,
    metavar="ID",
    help="Where to start, as FILE writes it. May be given several times.",
)
@click.option("--undirected", is_flag=True, help="Follow every edge both ways.")
@_shared_options
def bfs(**options: Any) -> None:
    """Find each node's distance from a source, in edges.

    In the output file, a node that is not reached has the depth -1.
    """
    from vyre_algorithms.graph.command import run_bfs

    run_bfs(**options)


@graph.command()
@_shared_options
def components(**options: Any) -> None:
    """Find the connected components, ignoring direction.

    In the output file, a component is named by its least id.
    """
    from vyre_algorithms.graph.command import run_components

    run_components(**options)


@hookimpl
def vyre_commands() -> list[click.Command]:
    """Add `graph` to the `vyre` command."""
    return [graph]
