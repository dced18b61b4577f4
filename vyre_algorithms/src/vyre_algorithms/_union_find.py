"""A union-find that any number of lanes can use at once, none of them waiting for another.

A parent is never above its child and only ever falls. So whatever order the lanes take, there is
no cycle, and a set's root is its least member.
"""

from __future__ import annotations

import vyre_core as vy

kernel = vy.kernel(index=vy.u32)


@vy.func
def find(parents: vy.ReadWrite[vy.u32], member: vy.u32) -> vy.u32:
    """The root of a member's set. The climb halves its path, which shortens the others' climbs."""
    while True:
        parent = vy.atomic_load(parents, member)
        if parent == member:
            return member
        grandparent = vy.atomic_load(parents, parent)
        if grandparent == parent:
            return parent
        vy.atomic_min(parents, member, grandparent)
        member = grandparent


@vy.func
def unite(parents: vy.ReadWrite[vy.u32], a: vy.u32, b: vy.u32) -> None:
    """Merge two members' sets."""
    while a != b:
        a, b = find(parents, a), find(parents, b)
        low, high = min(a, b), max(a, b)
        if low == high:
            break
        former = vy.atomic_min(parents, high, low)
        if former == high:
            break
        # Another lane hung `high` first. It keeps the lesser parent, so the two are yet to meet.
        a, b = former, low


@kernel
def count_up(numbers: vy.Write[vy.u32]) -> None:
    """Write 0, 1, 2 and so on. As parents, these make each member a set of its own."""
    k = vy.index()
    numbers[k] = k


@kernel
def unite_pairs(parents: vy.ReadWrite[vy.u32], pairs: vy.Read2[vy.u32]) -> None:
    """Merge the sets of each pair."""
    pair = vy.index()
    unite(parents, pairs[pair, 0], pairs[pair, 1])


@kernel
def find_roots(parents: vy.ReadWrite[vy.u32], members: vy.ReadWrite[vy.u32]) -> None:
    """Replace each member with its root."""
    k = vy.index()
    members[k] = find(parents, members[k])


@kernel
def flatten(parents: vy.ReadWrite[vy.u32]) -> None:
    """Hang each member straight from its root. Its progress shortens the others' climbs."""
    member = vy.index()
    parent = vy.atomic_load(parents, member)
    while True:
        grandparent = vy.atomic_load(parents, parent)
        if grandparent == parent:
            break
        parent = grandparent
        vy.atomic_store(parents, member, parent)
