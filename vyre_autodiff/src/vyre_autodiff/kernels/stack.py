"""The stack on which a lane keeps what its loops overwrite, until it runs them backwards.

A survey first finds the most words that a lane needs. As many threads as then have room share out
the lanes. Sums do not depend on that number, so no bit does.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from vyre_autodiff.kernels.effects import Buffer
from vyre_autodiff.kernels.values import BOOL, U32, U64
from vyre_core import CheckFailed, DataType, Expr, Node

STACK, DEPTH = Buffer("stack", 0, (0,), U64), Buffer("depth", 0, (1,), U32)
MOST_THREADS = 1 << 17

_TOP, _LANE, _THREADS = (Expr.var(name) for name in ("top", "lane", "threads"))
_TOO_DEEP = "A lane's stack takes {} bytes."


def shortage(error: CheckFailed) -> int | None:
    """The bytes that one lane needs, if a launch has failed for want of them."""
    found = re.search(_TOO_DEEP.format(r"(\d+)"), error.message)
    return int(found[1]) if found else None


class Stack:
    """In a survey, it only counts."""

    def __init__(self, is_survey: bool) -> None:
        self._is_survey = is_survey

    def push(self, value: Callable[[], Expr], dtype: DataType, block: list[Node]) -> None:
        """Add the statements to a block."""
        if not self._is_survey:
            bits = value() if dtype is BOOL else Expr.bitcast(value(), dtype.unsigned)
            block.append(Node.store(STACK.name, _word(), Expr.cast(bits, U64)))
        block.append(Node.assign(_TOP.name, Expr.add(_TOP, Expr.u64(1))))

    def pop(self, dtype: DataType, block: list[Node]) -> Expr:
        """The value, which must be named before the next."""
        block.append(Node.assign(_TOP.name, Expr.sub(_TOP, Expr.u64(1))))
        word = Expr.load(STACK.name, _word())
        return (
            Expr.cast(word, dtype)
            if dtype is BOOL
            else Expr.bitcast(Expr.cast(word, dtype.unsigned), dtype)
        )


def _word() -> Expr:
    return Expr.add(Expr.mul(_TOP, _THREADS), Expr.cast(Expr.gid_x(), U64))


def surveyed(body: Sequence[Node]) -> list[Node]:
    """A survey's body, which then reports how deep it has gone."""
    depth = Expr.cast(Expr.min(_TOP, Expr.u64((1 << 32) - 1)), U32)
    return [
        Node.let(_TOP.name, Expr.u64(0)),
        *body,
        Node.atomic("max", DEPTH.name, Expr.u32(0), depth),
    ]


def shared_places(lanes: Sequence[int]) -> list[Expr]:
    """The place of the lane that a thread is working on."""
    x, y, _ = map(Expr.u64, lanes)
    rows = Expr.div(_LANE, x)
    return [
        Expr.cast(each, U32) for each in (Expr.rem(_LANE, x), Expr.rem(rows, y), Expr.div(rows, y))
    ]


def shared_out(body: Sequence[Node], lanes: int, local: Sequence[Buffer]) -> list[Node]:
    """The body of a thread that takes lanes in turn."""
    depth = Expr.cast(Expr.max(Expr.load(DEPTH.name, Expr.u32(0)), Expr.u32(1)), U64)
    room = Expr.div(Expr.cast(Expr.buffer_len(STACK.name), U64), depth)
    failure = Node("fail", _TOO_DEEP, (Expr.mul(depth, Expr.u64(U64.itemsize)),))
    each_lane = [
        *map(_cleared, local),
        Node.let(_TOP.name, Expr.u64(0)),
        *body,
        Node.assign(_LANE.name, Expr.add(_LANE, _THREADS)),
    ]
    turns = Node.while_(Expr.lt(_LANE, Expr.u64(lanes)), each_lane)
    return [
        Node.let(_THREADS.name, Expr.min(room, Expr.u64(min(lanes, MOST_THREADS)))),
        Node.let(_LANE.name, Expr.cast(Expr.gid_x(), U64)),
        Node.if_then(Expr.eq(_THREADS, Expr.u64(0)), [failure]),
        Node.if_then(Expr.lt(_LANE, _THREADS), [turns]),
    ]


def _cleared(buffer: Buffer) -> Node:
    index = tuple([Expr.var(f"axis{axis}") for axis in range(len(buffer.shape))])
    node = Node.store(buffer.name, index, Expr.literal(0, buffer.dtype))
    for at, size in reversed(list(zip(index, buffer.shape, strict=True))):
        node = Node.loop(at.name, Expr.u32(0), Expr.u32(size), [node])
    return node
