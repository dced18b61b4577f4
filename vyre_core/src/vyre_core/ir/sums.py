"""The rules that a program's sums keep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import SUMS, Node, indices, memory_accesses, refusal
from vyre_core.ir.operators import ALL_OPERATORS, COLLECTIVES

# The distinct indices of one buffer's totals.
MOST_TOTALS = 16

_FIXED = {"literal", "scalar", "shape", "buffer_len", "round_index", *ALL_OPERATORS} - COLLECTIVES


def is_fixed(index: Iterable[Expr]) -> bool:
    """Whether an index is made only of literals, scalars, shapes and the round."""
    return all(expr.op in _FIXED for expr in walk(index))


def are_totals(places: Iterable[tuple[Expr, ...]]) -> bool:
    """Whether accesses at these indices can be totals."""
    distinct = set(places)
    return len(distinct) <= MOST_TOTALS and all(map(is_fixed, distinct))


def by_buffer(body: Sequence[Node]) -> dict[str, list[Node | Expr]]:
    """Each buffer's accesses, in the order written."""
    found: dict[str, list[Node | Expr]] = defaultdict(list)
    for access in memory_accesses(body):
        found[access.name].append(access)
    return found


def check_sums(body: Sequence[Node]) -> None:
    """Raise `InvalidProgram` if a summed buffer has other accesses, or a total no fixed index."""
    for name, uses in by_buffer(body).items():
        first = next((use for use in uses if use.op in SUMS), None)
        if not isinstance(first, Node):
            continue
        if other := next((use.op for use in uses if use.op != first.op), None):
            raise refusal(
                first,
                f"Buffer {name!r} has a {first.op}, and also a {other}.",
                "use it in a later step, when the sum has been made.",
            )
        if first.op == "total" and not are_totals(map(indices, uses)):
            raise refusal(
                first,
                f"The totals of {name!r} need at most {MOST_TOTALS} indices, all of them fixed.",
                "use Node.sum.",
            )
