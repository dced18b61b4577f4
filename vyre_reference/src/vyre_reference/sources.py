"""Finds the source line of a statement, for an error to quote."""

from __future__ import annotations

import linecache
from itertools import islice

from vyre_core.plugin import Launch, statements


def quoted(launch: Launch, site: int) -> str:
    """Where a statement is, and on a second line its text if that can be read.

    The launch's own program is asked, since the equal one that was compiled may be from elsewhere.
    """
    node = next(islice(statements(launch.program.body), site, None))
    if node.location is None:
        return f"statement {site + 1} ({node.op})"
    text = linecache.getline(*node.location).strip()
    return f"{node.location}\n    {text}" if text else str(node.location)
