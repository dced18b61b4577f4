"""The rows that the rules can name, as a relation for each symbol, sorted by class.

The relations are a copy. So the e-graph can change while the matches of an iteration are applied.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import vyre_core as vy
from vyre_algorithms.egraph.passes import NONE, kernel
from vyre_algorithms.egraph.rule_tables import ARITY, IS_UNEXTRACTABLE, OP

HIDDEN, NEW, OLD = range(3)  # a row's ages. Rules do not match a hidden one, which is subsumed.


class Relations(NamedTuple):
    """Symbol s has the `classes` from `starts[s]`, and the `children` from `child_starts[s]`."""

    starts: vy.Read[vy.u32]
    child_starts: vy.Read[vy.u32]
    classes: vy.Read[vy.u32]
    children: vy.Read[vy.u32]


@vy.func
def bisect(values: Any, low: vy.u32, high: vy.u32, value: Any) -> vy.u32:
    """The first place from `low` whose value is not less than this one, or else `high`."""
    while low < high:
        middle = low + (high - low) // 2
        is_less = values[middle] < value
        low, high = vy.select(is_less, middle + 1, low), vy.select(is_less, high, middle)
    return low


@vy.func
def symbol_of(symbols: vy.Read2[vy.u32], op: vy.u32, arity: vy.u32) -> vy.u32:
    """The symbol of an operator at an arity, or NONE if no rule names it."""
    low, high = vy.u32(0), symbols.shape[0]
    while low < high:
        middle = (low + high) // 2
        other_op, other_arity = symbols[middle, OP], symbols[middle, ARITY]
        if other_op == op and other_arity == arity:
            return middle
        if other_op < op or (other_op == op and other_arity < arity):
            low = middle + 1
        else:
            high = middle
    return vy.u32(NONE)


@kernel
def classify(
    group_rows: vy.Read[vy.u32],
    ops: vy.Read[vy.u32],
    child_counts: vy.Read[vy.u32],
    symbols: vy.Read2[vy.u32],
    found: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Find the symbol of each row, in the order of the classes."""
    k = first + vy.index()
    if k < count[0]:
        found[k] = symbol_of(symbols, ops[group_rows[k]], child_counts[group_rows[k]])


@kernel
def find_starts(sorted_symbols: vy.Read[vy.u32], starts: vy.Write[vy.u32]) -> None:
    """Find where each symbol's rows start."""
    symbol = vy.index()
    starts[symbol] = bisect(sorted_symbols, 0, len(sorted_symbols), symbol)


@kernel
def copy_rows(
    sorted_rows: vy.Read[vy.u32],
    sorted_symbols: vy.Read[vy.u32],
    classes: vy.Read[vy.u32],
    child_offsets: vy.Read[vy.u32],
    children: vy.Read[vy.u32],
    subsumed: vy.Read[vy.u32],
    is_new: vy.ReadWrite[vy.u32],
    symbols: vy.Read2[vy.u32],
    starts: vy.Read[vy.u32],
    child_starts: vy.Read[vy.u32],
    sorted_classes: vy.Write[vy.u32],
    sorted_children: vy.Write[vy.u32],
    ages: vy.Write[vy.u8],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Copy each row to its relation. In the next iteration it is old, unless it changes."""
    k = first + vy.index()
    if k >= count[0] or sorted_symbols[k] == NONE:
        return
    row, symbol = sorted_rows[k], sorted_symbols[k]
    is_hidden = subsumed[row] > symbols[symbol, IS_UNEXTRACTABLE]
    ages[k] = HIDDEN if is_hidden else NEW if is_new[row] else OLD
    is_new[row] = 0
    sorted_classes[k] = classes[row]
    arity = symbols[symbol, ARITY]
    start = child_starts[symbol] + (k - starts[symbol]) * arity
    for j in range(arity):
        sorted_children[start + j] = children[child_offsets[row] + j]
