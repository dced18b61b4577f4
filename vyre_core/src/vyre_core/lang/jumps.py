"""Expresses "leave this region" with the IR's statements, which have no jump."""

from __future__ import annotations

from dataclasses import replace

from vyre_core.ir.types import DataType
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Region, Statement, Term

# Each early exit that becomes an else nests the rest one block deeper.
_MOST_NESTED_EXITS = 6
_ENDS = ("leave", "break", "continue", "return")


def leave(b: Builder, region: Region) -> None:
    """Go to the end of a region."""
    region.is_left = True
    b.emit("leave", region=region)


def close(b: Builder, region: Region) -> None:
    """Add a finished region to the current block.

    Where it can, what follows an early exit moves into an else. Otherwise the region becomes
    a loop that runs once, and is left with break.
    """
    body = _as_branches(region.body, region, _MOST_NESTED_EXITS) if region.is_left else region.body
    if body is not None:
        b.block += body
        return
    flag = None
    if any(
        node.op != "if" and node.blocks and _leaves(node, region) for node in _outer(region.body)
    ):
        flag = b.let("left", b.scalar(False))
    body = _as_breaks(b, region.body, region, flag, in_loop=False)
    if body[-1].op not in _ENDS:
        body.append(Statement("break", b.site))
    b.emit("while", b.scalar(True), blocks=(body,))


def _outer(block: list[Statement]) -> list[Statement]:
    """The statements that no loop of the block encloses."""
    nested = [inner for node in block if node.op == "if" for inner in node.blocks]
    return block + [node for inner in nested for node in _outer(inner)]


def _leaves(node: Statement, region: Region) -> bool:
    inner = (part for block in node.blocks for part in block)
    return node.region is region or any(_leaves(part, region) for part in inner)


def _ends(block: list[Statement]) -> bool:
    """Whether no lane reaches the end of the block."""
    if not block:
        return False
    last = block[-1]
    return last.op in _ENDS or (last.op == "if" and all(map(_ends, last.blocks)))


def _as_branches(block: list[Statement], region: Region, room: int) -> list[Statement] | None:
    for place, node in enumerate(block):
        if not _leaves(node, region):
            continue
        if node.op == "leave":
            return block[:place]
        rest = block[place + 1 :]
        if node.op != "if" or (rest and not (room and any(map(_ends, node.blocks)))):
            return None
        branches = []
        for inner in node.blocks:
            whole = inner if _ends(inner) else inner + rest
            branch = _as_branches(whole, region, room - bool(rest))
            if branch is None:
                return None
            branches.append(branch)
        return [*block[:place], replace(node, blocks=tuple(branches))]
    return block


def _as_breaks(
    b: Builder, block: list[Statement], region: Region, flag: Term | None, in_loop: bool
) -> list[Statement]:
    """The block with breaks for exits. `flag` carries an exit out through the loops within."""
    result: list[Statement] = []
    for node in block:
        stop = Statement("break", node.site)
        if node.region is region:
            if in_loop:
                true = b.typed(True, DataType.BOOL)
                result.append(Statement("set", node.site, (true,), variable=flag))
            result.append(stop)
        elif _leaves(node, region):
            is_loop = node.op != "if"
            blocks = [_as_breaks(b, part, region, flag, in_loop or is_loop) for part in node.blocks]
            result.append(replace(node, blocks=tuple(blocks)))
            if is_loop and flag is not None:
                result.append(Statement("if", node.site, (flag,), ([stop], [])))
        else:
            result.append(node)
    return result
