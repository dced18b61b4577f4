"""A lane's failure in a block, told in the whole array's indices, shapes, lanes and steps.

The block's program writes each check out, and fails with a text that holds only the values.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import vyre_core as vy
from vyre_core import Expr, Node, Program
from vyre_core.plugin import Lane, failure, indices, statements

# The scalar that holds a launch's place among a round's sources.
STEP = "<step>"

_VALUES = re.compile(r"<in a block: ([^>]*)>")
FAILURES = ("fail", "fail_index")
# A failure has 16 operands at most, and 5 are for its step, round and lane.
MOST_VALUES = 11


class Source(NamedTuple):
    """A launch as the sequence made it. `shapes` has those of its bound buffers."""

    program: Program
    label: str
    lanes: tuple[int, int, int]
    shapes: Mapping[str, tuple[int, ...]]


class Reporter:
    """Writes out a program's checks. `shifted` gives an expression its value in the whole array."""

    def __init__(
        self,
        program: Program,
        shapes: Mapping[str, tuple[int, ...]],
        shifted: Callable[[Expr], Expr],
    ) -> None:
        self._program, self._shapes, self._shifted = program, shapes, shifted
        self._places = {node: place for place, node in enumerate(statements(program.body))}

    def statements(self, node: Node, made: Node) -> Iterator[Node]:
        """What stands for one of the program's statements, which the block runs as `made`."""
        if node.op in FAILURES:
            yield self._fail(node)
            return
        if node.checked:
            # As a u64, a negative index is beyond any size.
            wide = (Expr.cast(Expr.cast(self._shifted(at), vy.i64), vy.u64) for at in _shown(node))
            sizes = map(Expr.u64, _shape(self._program, self._shapes, node))
            yield Node.if_then(reduce(Expr.or_, map(Expr.ge, wide, sizes)), [self._fail(node)])
        yield replace(made, checked=False)

    def _fail(self, node: Node) -> Node:
        time = Expr.scalar(STEP), Expr.round_index()
        lane = Expr.gid_x(), Expr.gid_y(), Expr.gid_z()
        values = [*time, *lane, *_shown(node)]
        text = f"<in a block: {self._places[node]}{' {}' * len(values)}>"
        return Node("fail", text, tuple(map(self._shifted, values)), location=node.location)


def restated(error: vy.CheckFailed, sources: Sequence[Source]) -> vy.CheckFailed:
    """The error that one backend would raise for the whole array, given a block's."""
    if not (found := _VALUES.search(error.message)):
        return error
    words = found[1].split()
    place, number, round_index, *gids = map(int, words[:6])
    program, label, lanes, shapes = sources[number]
    node = list(statements(program.body))[place]
    values = [_number(word, e.dtype) for word, e in zip(words[6:], _shown(node), strict=True)]
    shape = _shape(program, shapes, node) if node.checked else ()
    name = node.args[0].name if node.op == "let" else node.name
    within = program.buffers_by_name[name].element_shape if node.checked else ()
    return failure(node, values, shape, Lane(label, lanes, gids, round_index), len(within))


def _access(node: Node) -> Node | Expr:
    return node.args[0] if node.op == "let" else node


def _shown(node: Node) -> tuple[Expr, ...]:
    return indices(_access(node)) if node.checked else node.args


def _shape(program: Program, shapes: Mapping[str, tuple[int, ...]], node: Node) -> tuple[int, ...]:
    buffer = program.buffers_by_name[_access(node).name]
    return buffer.shape or (shapes[buffer.name] if buffer.count is None else (buffer.count,))


def _number(word: str, dtype: vy.DataType) -> Any:
    return dtype.numpy.type(word == "True" if dtype is vy.DataType.BOOL else word)
