"""What a value depends on, and so which lanes agree on it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from vyre_core.ir.expr import LOADS, Expr
from vyre_core.ir.node import Node, statements
from vyre_core.ir.operators import COLLECTIVES
from vyre_core.ir.terms import apply, lane_value, number
from vyre_core.ir.types import Triple

GIDS = tuple([lane_value(f"gid_{axis}") for axis in "xyz"])
LANE_COUNTS = tuple([lane_value(f"lanes_{axis}") for axis in "xyz"])

# A larger expression counts as unknown. That keeps every question about one quick.
_LARGEST_KNOWN = 400

_PER_LANE = ("gid", "local_id", "workgroup_id", "subgroup_lane")


@lru_cache(1 << 14)
def sources(expr: Expr) -> frozenset[Expr] | None:
    """The variables, scalars, sizes and lane values from which an expression is computed.

    None if it reads memory or other lanes.
    """
    if expr.size > _LARGEST_KNOWN or expr.op in LOADS or expr.op in COLLECTIVES:
        return None
    found = frozenset(() if expr.args or expr.op == "literal" else (expr,))
    for arg in expr.args:
        if (part := sources(arg)) is None:
            return None
        found |= part
    return found


def is_known_at_start(expr: Expr) -> bool:
    """Whether a lane can compute the value before its first statement."""
    found = sources(expr)
    return found is not None and all(source.op != "var" for source in found)


def is_uniform(expr: Expr) -> bool:
    """Whether every lane of a launch has the same value, from start to end."""
    return is_known_at_start(expr) and not any(map(varies_by_lane, sources(expr) or ()))


def is_uniform_loop(node: Node) -> bool:
    """Whether a statement is a loop whose iterations every lane runs, all of them."""
    return (
        node.op == "loop"
        and all(map(is_uniform, node.args))
        and not any(inner.op in ("break", "continue") for inner in statements([node]))
    )


def varies_by_lane(source: Expr) -> bool:
    """Whether this is a lane value that tells lanes apart."""
    return source.op.startswith(_PER_LANE)


def lane_values(
    gids: Sequence[Expr], counts: Sequence[Expr], workgroup: Triple
) -> dict[Expr, Expr]:
    """Each lane value that follows from a lane's place and from the number of lanes."""
    values: dict[str, Expr] = {}
    rank = number(0)
    for axis, gid, count, size in reversed([*zip("xyz", gids, counts, workgroup, strict=True)]):
        values |= {
            f"gid_{axis}": gid,
            f"lanes_{axis}": count,
            f"local_id_{axis}": apply("rem", gid, size),
            f"workgroup_id_{axis}": apply("div", gid, size),
            f"workgroup_size_{axis}": number(size),
            f"num_workgroups_{axis}": groups_covering(count, size),
        }
        rank = apply("add", apply("mul", rank, size), values[f"local_id_{axis}"])
    values["subgroup_lane"] = apply("rem", rank, lane_value("subgroup_size"))
    return {lane_value(name): value for name, value in values.items()}


def groups_covering(count: Expr, size: Expr | int) -> Expr:
    """The fewest groups of `size` that cover a u32 count. No step of it overflows."""
    return apply("add", apply("div", count, size), apply("min", apply("rem", count, size), 1))
