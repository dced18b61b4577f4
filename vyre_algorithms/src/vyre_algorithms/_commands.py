"""What the `graph` and `egraph` commands do alike."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

import click

import vyre_core as vy
from vyre_core.plugin import whole_file


def print_summary(summary: Mapping[str, object], as_json: bool) -> None:
    """Print one JSON object, or a line for each entry."""
    plain = "\n".join(f"{key}: {value}" for key, value in summary.items())
    click.echo(json.dumps(summary) if as_json else plain)


def check_output(out: str | None, file: Path, what: str = "the graph itself") -> None:
    """Refuse now what would otherwise be refused only once the work is done."""
    if out is None:
        return
    with whole_file(out, dry_run=True):
        if os.path.exists(out) and os.path.exists(file) and file.samefile(out):
            raise vy.InvalidInput(f"{out!r} is {what}.", "give --out another name.")
