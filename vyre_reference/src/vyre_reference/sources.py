"""Finds the source line of a statement, for an error to quote."""

from __future__ import annotations

import linecache
from itertools import islice

from vyre_core import Node
from vyre_core.plugin import Launch, statements


def statement_at(launch: Launch, site: int) -> Node:
    """A statement of the launch's own program: the equal one that was compiled has other lines."""
    return next(islice(statements(launch.program.body), site, None))


def quoted(launch: Launch, site: int) -> str:
    """Where a statement is, and on a second line its text if that can be read."""
    node = statement_at(launch, site)
    if node.location is None:
        return f"statement {site + 1} ({node.op})"
    text = linecache.getline(*node.location).strip()
    return f"{node.location}\n    {text}" if text else str(node.location)
