"""What a program's body is made of."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from vyre_core import Expr, Node, Program


def parts(items: Iterable[Node | Expr]) -> Iterator[Node | Expr]:
    """Every statement and expression, as often as it would be written out."""
    pending = list(items)
    while pending:
        item = pending.pop()
        yield item
        pending += item.args
        if isinstance(item, Node):
            pending += [node for block in item.blocks for node in block]


def size_of(body: Iterable[Node]) -> int:
    """The number of statements and expressions."""
    return sum(1 for _ in parts(body))


def names_in(code: Program) -> set[str]:
    """The buffers, scalars and variables that the body mentions."""
    return {item.name for item in parts(code.body)}
