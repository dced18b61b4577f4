"""Congruence closure: rows with one operator and the same children have their classes merged.

A merge marks both of its classes as changed. Two rows that it makes equal then both wake, so each
round needs a hash table of the woken rows alone, and no entry is ever stale.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._union_find import count_up, find, unite
from vyre_algorithms.egraph.passes import NONE, Passes, kernel
from vyre_algorithms.egraph.worklist import Worklist
from vyre_algorithms.primitives.bitset import insert

EMPTY = 2**64 - 1  # Any other entry is a row's hash, above the row's number.
HASH_MASK = 0xFFFFFFFF  # Tests clear bits of this to force collisions.
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


@vy.func
def mix(state: vy.u64, word: vy.u32) -> vy.u64:
    """A hash's state after one more word."""
    state = (state ^ vy.u64(word)) * _GOLDEN_RATIO
    return (state ^ state >> 32) * _GOLDEN_RATIO


@vy.func
def hash_of(op: vy.u32, children: vy.Read[vy.u32], start: vy.u32, arity: vy.u32) -> vy.u32:
    """The hash of a row."""
    state = mix(vy.u64(arity) << 32, op)
    for edge in range(start, start + arity):
        state = mix(state, children[edge])
    return vy.u32(state >> 32)


@vy.func
def same_children(children: vy.Read[vy.u32], a: vy.u32, b: vy.u32, arity: vy.u32) -> vy.bool_:
    """Whether the runs of children from `a` and from `b` are equal."""
    k = vy.u32(0)
    while k < arity and children[a + k] == children[b + k]:
        k += 1
    return k == arity


@kernel
def canonicalise(
    queue: vy.Read[vy.u32],
    child_offsets: vy.Read[vy.u32],
    child_counts: vy.Read[vy.u32],
    children: vy.ReadWrite[vy.u32],
    is_new: vy.Write[vy.u32],
    parents: vy.ReadWrite[vy.u32],
    woken_by: vy.Write[vy.u32],
    table: vy.Write[vy.u64],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Point each queued row at its children's roots, and empty two slots of the table for it."""
    k = first + vy.index()
    if k >= count[0]:
        return
    row = queue[k]
    for edge in range(child_offsets[row], child_offsets[row] + child_counts[row]):
        root = find(parents, children[edge])
        if root != children[edge]:
            children[edge], is_new[row] = root, 1
    woken_by[row] = NONE
    table[2 * k] = EMPTY
    table[2 * k + 1] = EMPTY


@kernel
def intern(
    queue: vy.Read[vy.u32],
    classes: vy.Read[vy.u32],
    ops: vy.Read[vy.u32],
    child_offsets: vy.Read[vy.u32],
    child_counts: vy.Read[vy.u32],
    children: vy.Read[vy.u32],
    table: vy.ReadWrite[vy.u64],
    twins: vy.ReadWrite[vy.u32],
    parents: vy.ReadWrite[vy.u32],
    changed: vy.ReadWrite[vy.u32],
    hash_mask: vy.u32,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Put each queued row in the table. Where it meets an equal row, merge their classes."""
    k = first + vy.index()
    if k >= count[0]:
        return
    row = queue[k]
    if vy.atomic_load(twins, row) != row:
        return  # An earlier row stands for it.
    op, start, arity = ops[row], child_offsets[row], child_counts[row]
    code = hash_of(op, children, start, arity) & hash_mask
    entry, slots = vy.u64(code) << 32 | vy.u64(row), 2 * count[0]

    slot = vy.mulhi(code, slots)
    while True:
        held = vy.atomic_compare_exchange(table, slot, EMPTY, entry)
        if held == EMPTY:
            return
        twin = vy.u32(held)
        is_alike = vy.u32(held >> 32) == code and ops[twin] == op and child_counts[twin] == arity
        if is_alike and same_children(children, start, child_offsets[twin], arity):
            break
        slot = slot + 1 if slot + 1 < slots else 0

    # The earlier row holds the slot, and the later one takes no more part.
    if row < twin:
        twin = vy.u32(vy.atomic_min(table, slot, entry))
    vy.atomic_store(twins, max(row, twin), min(row, twin))
    a, b = find(parents, classes[row]), find(parents, classes[twin])
    if a != b:
        insert(changed, a)
        insert(changed, b)
        unite(parents, a, b)


@kernel
def rehome(
    classes: vy.ReadWrite[vy.u32],
    is_new: vy.Write[vy.u32],
    parents: vy.ReadWrite[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Move each row to its class's root."""
    row = first + vy.index()
    if row < count[0]:
        root = find(parents, classes[row])
        if root != classes[row]:
            classes[row], is_new[row] = root, 1


def closure_steps(
    passes: Passes, worklist: Worklist, parents: vy.Array, twins: vy.Array, table: vy.Array
) -> list[vy.Step]:
    """Steps that merge classes to the fixed point. `table` is scratch, of two u64 a row.

    They leave `twins` as a union-find whose sets are the equal rows. Every class and child is a
    root, and a row in which one has changed `is_new`.
    """
    image = passes.image
    edges = image.child_offsets, image.child_counts, image.children
    results = twins, parents, worklist.changed
    work = [
        *worklist.each(canonicalise, *edges, image.is_new, parents, worklist.woken_by, table),
        *worklist.each(intern, image.classes, image.ops, *edges, table, *results, HASH_MASK),
    ]
    return [
        count_up.step(twins),
        *worklist.first_round(work),
        worklist.later_rounds(work),
        *passes.rows(rehome, image.classes, image.is_new, parents),
    ]
