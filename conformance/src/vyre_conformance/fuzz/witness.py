"""A trial in which only one lane is checked, which tells whether an error is true of that lane."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from vyre_conformance.build import u32
from vyre_conformance.failures import Gids
from vyre_conformance.fuzz.trial import Launch, Trial, with_launches
from vyre_core import Expr, Node
from vyre_core.plugin import indices


def checking_only(trial: Trial, lane: Gids | None) -> Trial:
    """The trial with its checks kept in that lane alone, or in none."""
    tests = [
        Expr.eq(Expr(f"gid_{axis}"), u32(gid))
        for axis, gid in zip("xyz", (*(lane or ())[::-1], 0, 0, 0), strict=False)
    ]
    is_lane = None if lane is None else reduce(Expr.and_, tests)

    def changed(launch: Launch) -> Launch:
        code = launch.program
        if not code.can_fail:
            return launch
        return replace(launch, program=replace(code, body=tuple(_block(code.body, is_lane))))

    return replace(trial, steps=with_launches(trial.steps, changed))


def _block(nodes: Sequence[Node], is_lane: Expr | None) -> Iterator[Node]:
    for node in nodes:
        if is_lane is not None and (node.checked or node.op == "fail"):
            yield Node.if_then(is_lane, [_without_effect(node) if node.checked else node])
        if node.op != "fail":
            blocks = tuple(tuple(_block(block, is_lane)) for block in node.blocks)
            yield replace(node, blocks=blocks, checked=False)


def _without_effect(node: Node) -> Node:
    """A load that fails where the access does, and in the same words."""
    access = node.args[0] if node.op == "let" else node
    load = Node.let("witnessed", Expr.load(access.name, indices(access)))
    return replace(load, location=node.location, checked=True)
