"""The stack on which a lane keeps what its loops overwrite, until it runs them backwards.

If it is sure to have room for every lane, each has a column. Otherwise a survey first finds the
most words that a lane needs, and as many threads as then have room share out the lanes. Sums do not
depend on that number, so no bit does.
"""

from __future__ import annotations

import math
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
    """A thread has one `column` of so many. In a survey, it only counts."""

    def __init__(self, column: Expr, columns: Expr, is_survey: bool = False) -> None:
        self._word, self._is_survey = Expr.add(Expr.mul(_TOP, columns), column), is_survey

    def push(self, value: Callable[[], Expr], dtype: DataType, block: list[Node]) -> None:
        """Add the statements to a block."""
        if not self._is_survey:
            bits = value() if dtype is BOOL else Expr.bitcast(value(), dtype.unsigned)
            block.append(Node.store(STACK.name, self._word, Expr.cast(bits, U64)))
        block.append(Node.assign(_TOP.name, Expr.add(_TOP, Expr.u64(1))))

    def pop(self, dtype: DataType, block: list[Node]) -> Expr:
        """The value, which must be named before the next."""
        block.append(Node.assign(_TOP.name, Expr.sub(_TOP, Expr.u64(1))))
        word = Expr.load(STACK.name, self._word)
        return (
            Expr.cast(word, dtype)
            if dtype is BOOL
            else Expr.bitcast(Expr.cast(word, dtype.unsigned), dtype)
        )


SHARED = Stack(Expr.cast(Expr.gid_x(), U64), _THREADS)
SURVEYED = Stack(Expr.u64(0), Expr.u64(0), is_survey=True)


def for_every_lane(lanes: Sequence[int]) -> Stack:
    """One with a column for each, on which a CPU can run neighbouring lanes as a vector."""
    x, y, z = (Expr.cast(gid, U64) for gid in (Expr.gid_x(), Expr.gid_y(), Expr.gid_z()))
    row = Expr.add(Expr.mul(z, Expr.u64(lanes[1])), y)
    return Stack(Expr.add(Expr.mul(row, Expr.u64(lanes[0])), x), Expr.u64(math.prod(lanes)))


def started(body: Sequence[Node]) -> list[Node]:
    """A lane's body, which starts with an empty stack."""
    return [Node.let(_TOP.name, Expr.u64(0)), *body]


def surveyed(body: Sequence[Node]) -> list[Node]:
    """A survey's body, which then reports how deep it has gone."""
    depth = Expr.cast(Expr.min(_TOP, Expr.u64((1 << 32) - 1)), U32)
    return [*started(body), Node.atomic("max", DEPTH.name, Expr.u32(0), depth)]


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
        *started(body),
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
