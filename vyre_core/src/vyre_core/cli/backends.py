"""`vyre backends`."""

from __future__ import annotations

import textwrap

import click

from vyre_core.cli.tables import print_table
from vyre_core.plugins.selection import INSTALL_FIX, BackendStatus, list_backends


@click.command()
def backends() -> None:
    """List the backends, and why any is unavailable."""
    statuses = list_backends()
    if not statuses:
        click.echo(f"No backend is installed.\nFix: {INSTALL_FIX}")
        return
    print_table(["Backend", "Status", "Device", "Subgroup", "Capabilities"], map(_row, statuses))
    # Reasons go below the table, unwrapped, so that the commands in them can be pasted.
    for status in statuses:
        if status.reason:
            click.echo(f"\n{status.name} ({status.distribution}) is unavailable:")
            click.echo(textwrap.indent(status.reason, "  "))


def _row(status: BackendStatus) -> list[str]:
    device = status.device
    if device is None:
        return [status.name, "available" if status.available else "unavailable"]
    capabilities = ", ".join(sorted(device.capabilities)) or "none"
    return [status.name, "available", device.name, str(device.subgroup_size), capabilities]
