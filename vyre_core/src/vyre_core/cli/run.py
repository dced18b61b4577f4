"""`vyre run`."""

from __future__ import annotations

import re
from typing import Any

import click
from numpy.typing import NDArray

from vyre_core.cli.compare import agrees
from vyre_core.cli.options import backend_option
from vyre_core.errors import Unsupported
from vyre_core.ir.types import data_type
from vyre_core.plugins.names import parse_name
from vyre_core.plugins.selection import open_backend
from vyre_core.runtime.backend import Backend
from vyre_core.runtime.jobs.job import Job

_RESULTS_SHOWN = 10
_VALUES_SHOWN = 6
# Control characters but tab and newline, and the surrogates, which no encoding can print.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@click.command()
@click.argument("path", metavar="JOB")
@backend_option
@click.option(
    "--compare",
    metavar="NAME",
    help="Run the job on this backend too, usually reference, and compare the bits.",
)
def run(path: str, name: str | None, compare: str | None) -> None:
    """Run a saved job, and check any results that it expects."""
    job = Job.load(path)
    if job.note:
        click.echo(f"Note: {_printable(job.note)}\n")
    with open_backend(name) as backend:
        click.echo(f"Backend: {backend.name} on {_printable(backend.device.name)}")
        judges = {}
        if job.expected is not None:
            if _suits(job, job.subgroup_size, backend):
                judges["the job's expected results"] = job.expected
            elif compare is None:
                raise _other_subgroups("The job expects results for", job.subgroup_size, backend)
            else:
                click.echo(f"Ignoring results expected of subgroups of {job.subgroup_size}.")
        if compare is not None:
            judges[compare] = _second_opinion(job, compare, backend)
        results = job.run(backend)
    for number, result in enumerate(results[:_RESULTS_SHOWN]):
        click.echo(f"Result {number}: {_brief(result)}")
    if len(results) > _RESULTS_SHOWN:
        click.echo(f"... and {len(results) - _RESULTS_SHOWN:,} more.")
    verdicts = [agrees(results, wanted, judge) for judge, wanted in judges.items()]
    if not all(verdicts):
        raise click.exceptions.Exit(1)


def _second_opinion(job: Job, name: str, backend: Backend) -> list[NDArray[Any]]:
    plugin, options = parse_name(name)
    is_adjustable = plugin == "reference" and "subgroup_size" not in options
    size = {"subgroup_size": backend.device.subgroup_size} if is_adjustable else {}
    with open_backend(name, **size) as other:
        if not _suits(job, other.device.subgroup_size, backend):
            raise _other_subgroups(f"{other.name} has", other.device.subgroup_size, backend)
        return job.run(other)


def _suits(job: Job, subgroup_size: int, backend: Backend) -> bool:
    """Whether results found with subgroups of this size are the right ones for the backend."""
    matters = any(op.startswith("subgroup_") for program in job.programs for op in program.ops)
    return not matters or subgroup_size == backend.device.subgroup_size


def _other_subgroups(subject: str, subgroup_size: int, backend: Backend) -> Unsupported:
    return Unsupported(
        f"{subject} subgroups of {subgroup_size}, but those of {backend.name} "
        f"have {backend.device.subgroup_size} lanes.",
        "use --compare reference, which takes the backend's subgroup size.",
    )


def _brief(array: NDArray[Any]) -> str:
    values = [str(value) for value in array.flat[:_VALUES_SHOWN]]
    more = ["..."] if array.size > _VALUES_SHOWN else []
    return " ".join([f"{data_type(array.dtype)}{list(array.shape)}", *values, *more])


def _printable(text: str) -> str:
    """A stranger's note must not be able to steer the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
