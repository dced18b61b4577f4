"""Lines lanes up by the element that they access, which gives their atomics one serial order."""

from __future__ import annotations

import numpy as np

from vyre_reference.values import Indices, Values


class Queues:
    """A queue for each distinct address, holding its lanes in ascending order.

    `order` lists the lanes queue after queue. Queue k is for `addresses[k]`, and is the
    `lengths[k]` entries of `order` from `starts[k]`.
    """

    def __init__(self, addresses: Indices) -> None:
        count = addresses.size
        # Sorting keys that end in the lane is several times faster than a stable argsort.
        lane_bits = count.bit_length()
        keys = (addresses << lane_bits) | np.arange(count)
        keys.sort()
        self.order = keys & ((1 << lane_bits) - 1)
        ordered = keys >> lane_bits
        is_edge = np.ones(count + 1, bool)
        is_edge[1:-1] = ordered[1:] != ordered[:-1]
        edges = is_edge.nonzero()[0]
        self.starts = edges[:-1]
        self.lengths = edges[1:] - self.starts
        self.addresses = ordered[self.starts]

    def running_totals(self, combine: np.ufunc, initial: Values, operands: Values) -> Values:
        """What each lane leaves in its element, in queue order, given each queue's first value.

        Operands are combined strictly one at a time, since float addition is not associative.
        """
        totals: Values = operands[self.order]
        totals[self.starts] = combine(initial, totals[self.starts])
        # Queues of a similar length become the rows of one table, padded to at most double.
        longest = int(self.lengths.max())
        for power in range((longest - 1).bit_length()):
            chosen = (self.lengths > 1 << power) & (self.lengths <= 2 << power)
            if np.count_nonzero(chosen):
                columns = np.arange(min(2 << power, longest))
                places = self.starts[chosen, np.newaxis] + columns
                is_real = columns < self.lengths[chosen, np.newaxis]
                table = totals.take(places, mode="clip")
                table = combine.accumulate(table, axis=1, dtype=table.dtype)
                totals[places[is_real]] = table[is_real]
        return totals

    def found(self, initial: Values, left: Values) -> Values:
        """What each lane finds, in lane order, given what each leaves, in queue order."""
        old: Values = np.empty_like(left)
        old[self.order[1:]] = left[:-1]
        old[self.order[self.starts]] = initial
        return old

    def final(self, left: Values) -> Values:
        """What the last lane of each queue leaves."""
        last: Values = left[self.starts + self.lengths - 1]
        return last
