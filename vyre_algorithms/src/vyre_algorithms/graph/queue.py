"""The frontier queue. It holds spans: runs of one node's edges, each walked by a team of lanes.

A node with many edges enters the queue as many spans. A hub is thus spread over the whole device
by the same step that handles its smallest neighbour.
"""

from __future__ import annotations

import vyre_core as vy

WORKGROUP = 256
SPAN_TRIPS = 8  # the most edges that a lane takes from one span


@vy.func
def pack_span(first: vy.u32, length: vy.u32) -> vy.u64:
    """A span as one word, so that one load fetches it."""
    return vy.u64(length) << 32 | vy.u64(first)


@vy.func
def unpack_span(span: vy.u64) -> tuple[vy.u32, vy.u32]:
    """A span's first edge and its length."""
    return vy.u32(span), vy.u32(span >> 32)


@vy.func
def any_lane(condition: vy.bool_) -> vy.bool_:
    """Whether the condition holds anywhere in the subgroup."""
    return vy.subgroup_ballot(condition) != 0


@vy.func
def team_place(team_bits: vy.u32) -> tuple[vy.u32, vy.u32, vy.u32]:
    """This lane's team, its place in that team, and the number of teams."""
    team = vy.gid_x() >> team_bits
    return team, vy.gid_x() - (team << team_bits), vy.lanes_x() >> team_bits


@vy.func
def reserve(sizes: vy.ReadWrite[vy.u32], which: vy.u32, count: vy.u32) -> vy.u32:
    """The first of `count` new slots for the whole subgroup, at the cost of one atomic."""
    slot = vy.u32(0)
    if vy.subgroup_lane() == 0:
        slot = vy.atomic_add(sizes, which, count)
    return vy.subgroup_shuffle(slot, 0)


@vy.func
def push(
    queue: vy.Write[vy.u64],
    start: vy.u32,
    sizes: vy.ReadWrite[vy.u32],
    which: vy.u32,
    first: vy.u32,
    degree: vy.u32,
    team_bits: vy.u32,
) -> None:
    """Add each lane's `degree` edges from `first` to `queue[start:]`, of size `sizes[which]`.

    The whole subgroup calls this together. A lane with nothing to add gives a degree of 0.
    """
    lane = vy.subgroup_lane()
    span_edges = vy.u32(SPAN_TRIPS) << team_bits

    fits = 0 < degree <= span_edges
    small = vy.subgroup_ballot(fits)
    if small != 0:
        slot = start + reserve(sizes, which, vy.u32(vy.popcount(small)))
        if fits:
            lanes_below = (vy.u64(1) << lane) - 1
            queue[slot + vy.u32(vy.popcount(small & lanes_below))] = pack_span(first, degree)

    # The subgroup cuts up its hubs together, one after another.
    hubs = vy.subgroup_ballot(degree > span_edges)
    while hubs != 0:
        owner = vy.u32(vy.ctz(hubs))
        hub_first = vy.subgroup_shuffle(first, owner)
        hub_degree = vy.subgroup_shuffle(degree, owner)
        spans = (hub_degree - 1) // span_edges + 1
        slot = start + reserve(sizes, which, spans)
        for k in range(lane, spans, vy.subgroup_size()):
            done = k * span_edges
            queue[slot + k] = pack_span(hub_first + done, min(hub_degree - done, span_edges))
        hubs &= hubs - 1
