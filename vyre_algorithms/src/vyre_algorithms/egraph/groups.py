"""Groups the rows by class, with a stable sort, which spreads even one group over all lanes."""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import count_up
from vyre_algorithms.egraph.passes import Passes, kernel
from vyre_algorithms.primitives import scan_steps
from vyre_algorithms.primitives._sort import sort_small_steps


@kernel
def mark_starts(
    sorted_classes: vy.Read[vy.u32],
    groups: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Write 1 where a class starts and 0 elsewhere, for a scan to make group numbers of."""
    k = first + vy.index()
    if k < count[0]:
        groups[k] = vy.u32(k == 0 or sorted_classes[k] != sorted_classes[k - 1])


@kernel
def place_groups(
    groups: vy.Read[vy.u32],
    group_offsets: vy.Write[vy.u32],
    group_count: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Record where each group starts, and where the last one ends."""
    k = first + vy.index()
    if k < count[0] and groups[k] != groups[k + 1]:
        group_offsets[groups[k]] = k
    if k + 1 == count[0]:
        group_count[0] = groups[k + 1]
        group_offsets[groups[k + 1]] = k + 1


@kernel
def name_groups(
    sorted_classes: vy.Read[vy.u32],
    group_offsets: vy.Read[vy.u32],
    group_classes: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Record each group's class."""
    group = first + vy.index()
    if group < count[0]:
        group_classes[group] = sorted_classes[group_offsets[group]]


def regroup_steps(passes: Passes, class_count: int, memory: Memory) -> list[vy.Step]:
    """Steps that bring the groups up to date. Rows that are not in use must have the class NONE."""
    image, rows = passes.image, passes.image.group_rows
    sorted_classes, groups = memory.zeros(len(rows), vy.u32), memory.zeros(len(rows) + 1, vy.u32)
    return [
        count_up.step(rows),
        *sort_small_steps(image.classes, sorted_classes, rows, rows, class_count),
        *passes.rows(mark_starts, sorted_classes, groups),
        *scan_steps(groups, groups, exclusive=True),
        *passes.rows(place_groups, groups, image.group_offsets, image.group_count),
        *passes.groups(name_groups, sorted_classes, image.group_offsets, image.group_classes),
    ]
