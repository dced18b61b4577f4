"""The kinds of access, which of them conflict, and the accesses that a program can make."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from vyre_core import Expr, Node, Program
from vyre_core.plugin import ATOMICS, declared_names, statements, walk

Kind: TypeAlias = Literal["read", "write", "atomic read", "atomic write"]

# Two plain writes conflict only if their values differ, which `History.write` sees to.
CONFLICTS: dict[Kind, tuple[Kind, ...]] = {
    "read": ("atomic write", "write"),
    "write": ("atomic write", "atomic read", "read", "write"),
    "atomic read": ("write",),
    "atomic write": ("write", "read"),
}

_LOADS = ("load", "masked_load", "vector_load")
_STORES = ("store", "vector_store")
_INDEXED = {*_LOADS, *_STORES, *ATOMICS}


class Access(NamedTuple):
    """One way in which the statement numbered `site` uses a buffer."""

    site: int
    buffer: str
    kind: Kind


class Accesses:
    """All that a program can do to memory. An access's tag is its place in `listed`.

    `roamed` names the buffers that are accessed anywhere but at the lane's own `gid_x`.
    """

    def __init__(self, program: Program) -> None:
        self.listed = list(dict.fromkeys(_accesses(program)))
        self.tags = {access: tag for tag, access in enumerate(self.listed)}
        self.kinds: dict[str, set[Kind]] = {}
        for access in self.listed:
            self.kinds.setdefault(access.buffer, set()).add(access.kind)
        self.roamed = set(_roamed(program))


@lru_cache(maxsize=256)
def accesses_of(program: Program) -> Accesses:
    """A program's accesses. They hold no source locations, so equal programs share them."""
    return Accesses(program)


def _accesses(program: Program) -> Iterator[Access]:
    for site, node in enumerate(statements(program.body)):
        items: list[Node | Expr] = [*walk(node.args), node]
        yield from (Access(site, item.name, "read") for item in items if item.op in _LOADS)
        if node.op in _STORES:
            yield Access(site, node.name, "write")
        if node.op in ("atomic_load", "atomic_compare_exchange"):
            yield Access(site, node.name, "atomic read")
        if node.op in ATOMICS and node.op != "atomic_load":
            yield Access(site, node.name, "atomic write")


def _roamed(program: Program) -> Iterator[str]:
    nodes = list(statements(program.body))
    changing = {node.name for node in nodes if node.op in ("assign", "loop")}
    changing |= {name for node in nodes if node.result is not None for name in declared_names(node)}
    is_own: dict[str, bool] = {}  # Names are reused, but a variable is always its latest `let`.

    def is_own_index(index: Expr) -> bool:
        # These casts give the same number, or one that is outside every buffer.
        while index.op == "cast" and index.dtype.bits >= 32 and index.dtype.numpy.kind in "iu":
            index = index.args[0]
        if index.op == "var":
            return index.name not in changing and is_own[index.name]
        return index.op == "gid_x"

    for node in nodes:
        items: list[Node | Expr] = [node, *walk(node.args)]
        for item in items:
            if item.op in _INDEXED and (item.op[:6] == "vector" or not is_own_index(item.args[0])):
                yield item.name
        if node.op == "let":
            is_own[node.name] = is_own_index(node.args[0])
