"""`vyre conform`. Every `vyre` command and `open_backend` load this module, so it stays light."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from vyre_conformance import defaults
from vyre_core.plugin import hookimpl

_INTERRUPTED = 130


@click.command(context_settings={"show_default": True})
@click.option("--backend", required=True, metavar="NAME", help="Such as cuda or cuda:device=1.")
@click.option(
    "--level", type=click.Choice(defaults.LEVELS), default=defaults.LEVEL, help="How much to run."
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=defaults.SEED,
    metavar="N",
    help="Picks the random programs.",
)
@click.option("--json", "json_file", metavar="FILE", help="Write the report as JSON.")
@click.option("--html", "html_file", metavar="FILE", help="Write the report as one web page.")
@click.option(
    "--xfail",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Cases that are expected to fail, one on each line.",
)
@click.option(
    "-k",
    "keywords",
    multiple=True,
    metavar="TEXT",
    help="Run the cases whose ids contain TEXT. May be given several times.",
)
@click.option("--shard", metavar="I/N", help="Run the I-th of N parts, counting from 1.")
@click.option("--jobs", type=click.IntRange(1), default=2, metavar="N", help="Worker processes.")
@click.option(
    "--timeout",
    type=float,
    default=defaults.TIMEOUT_SECONDS,
    metavar="SECONDS",
    help="A case that takes longer fails.",
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first unexpected failure.")
@click.option(
    "--save-jobs",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help=f"Where the job files of failures go.  [default: {defaults.JOB_FOLDER}]",
)
@click.help_option("-h", "--help")
@click.pass_context
def conform(context: click.Context, /, **options: Any) -> None:
    """Run the conformance suite on a backend.

    The exit status is 0 if cases ran and none failed but those that --xfail lists. It is 1 after
    any other failure or a stale --xfail entry, and 2 for bad input or a backend that cannot open.
    """
    try:
        from vyre_conformance.runner.conform import run_and_report

        context.exit(run_and_report(**options))
    except KeyboardInterrupt:
        click.echo("\nInterrupted. No report was written.", err=True)
        context.exit(_INTERRUPTED)


@hookimpl
def vyre_commands() -> list[click.Command]:
    """Add `conform` to the `vyre` command."""
    return [conform]
