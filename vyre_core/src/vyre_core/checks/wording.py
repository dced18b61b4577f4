"""The errors for a lane that has failed, and for a repeat that has not settled."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

from vyre_core.errors import CheckFailed, NotSettled, OutOfBounds
from vyre_core.ir.node import Node, access_of
from vyre_core.ir.templates import filled
from vyre_core.ir.types import Triple
from vyre_core.plan.device import axes_of
from vyre_core.plan.plan import Loop


class Lane(NamedTuple):
    """One of the `lanes` of the step with this `label`, in a round of the innermost repeat."""

    label: str
    lanes: Triple
    gids: Sequence[int]
    round_index: int

    def __str__(self) -> str:
        places = [f"{axis}={gid}" for axis, gid in zip("xyz", self.gids, strict=True)]
        axes = axes_of(self.lanes)
        lane = self.gids[0] if axes == 1 else f"({', '.join(places[:axes][::-1])})"
        is_repeated = "." in self.label.partition("(")[0]
        return f"{self.label}, lane {lane}" + f", round {self.round_index}" * is_repeated


class Postponed(Exception):
    """Raised by a driver for a lane's failure. The next call that waits raises its `error`."""

    def __init__(self, error: CheckFailed) -> None:
        super().__init__(error)
        self.error = error


def failure(
    node: Node, values: Sequence[Any], shape: Sequence[int], lane: Lane, element_axes: int = 0
) -> CheckFailed:
    """The error for a `fail`, a `fail_index` or an access, given its values as NumPy scalars.

    For an access those are its indices, and `shape` is its buffer's. The last `element_axes` lie
    within a vector or the like, and are shown only if the fault is there.
    """
    where = f"In {lane}"
    if node.location:
        text = linecache.getline(*node.location).strip()
        where += f", at {node.location}" + f"\n    {text}" * bool(text)
    if node.op == "fail":
        return CheckFailed(
            f"An assertion failed: {filled(node.name, values)}\n{where}",
            "mend the data or the kernel, so that the condition holds in every lane.",
        )
    if node.op == "fail_index":
        return OutOfBounds(
            f"{filled(node.name, values)}\n{where}",
            'mend the index, or declare @vy.kernel(outside="zero") to get 0 there.',
        )
    access, axes = access_of(node), len(shape) - element_axes
    if not all(0 <= at < size for at, size in zip(values[:axes], shape, strict=False)):
        values, shape = values[:axes], shape[:axes]
    name, remedy = access.name, 'to skip such accesses, declare @vy.kernel(outside="zero")'
    if access.op == "load" and 0 in shape:
        remedy = f"since an empty array has no edge to clamp or wrap to, use vy.padded({name}, 0)"
    elif access.op == "load":
        remedy = (
            f"to read past the edges, use vy.padded({name}, 0), vy.clamped({name}) or "
            f'vy.wrapped({name}); or declare @vy.kernel(outside="zero")'
        )
    return OutOfBounds(
        f"{name}[{', '.join(map(str, values))}] is outside {name!r}, whose shape is "
        f"{tuple(shape)}.\n{where}",
        f"mend the index or the launch's shape. Or, {remedy}.",
    )


def not_settled(loop: Loop) -> NotSettled:
    """The error for a repeat that has used up its rounds."""
    count = "its" if loop.limit else f"{loop.times:,}"
    return NotSettled(
        f"In {loop.label}: the while_set flag is still set after all {count} rounds.",
        "allow more rounds, or leave times out. If that many are enough, pass may_run_out=True, "
        "or read the flag or rounds in the same call.",
    )
