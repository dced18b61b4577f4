"""A rebuild as one sequence: close under congruence, drop duplicate rows, and regroup."""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms.egraph.congruence import closure_steps
from vyre_algorithms.egraph.duplicates import drop_steps
from vyre_algorithms.egraph.groups import regroup_steps
from vyre_algorithms.egraph.image import image_over
from vyre_algorithms.egraph.numbering import Numbering
from vyre_algorithms.egraph.passes import NONE, Passes
from vyre_algorithms.egraph.waves import EGraphView
from vyre_algorithms.egraph.worklist import Worklist


class Rebuilder:
    """The scratch `memory` and the prepared sequence, `run`, that an e-graph's rebuilds share.

    Between rebuilds, others may use `table`, of two u64 a row, and the image `spare`. An e-graph
    that grows has a `numbering`, and `run` then reads the counts of the image and of the classes.
    """

    def __init__(self, passes: Passes, parents: vy.Array, capacity: EGraphView, grows: bool):
        image = passes.image
        self.memory = memory = Memory(parents.backend)
        with memory.freed_on_error():
            worklist = Worklist(passes, len(parents), memory)
            twins = memory.zeros(capacity.row_count, vy.u32)
            self.table = table = memory.zeros(2 * capacity.row_count, vy.u64)
            self.spare = spare = image_over(memory.zeros(len(image.words), vy.u32), capacity)
            self.numbering = Numbering(passes, parents, memory) if grows else None
            first_added = self.numbering.first_row if self.numbering else NONE
            self.run = parents.backend.prepare(
                [
                    *closure_steps(passes, worklist, parents, twins, table),
                    *drop_steps(passes, twins, table, spare, first_added, memory),
                    *(self.numbering.steps() if self.numbering else ()),
                    *regroup_steps(passes, len(parents), memory),
                ],
                read=[image.counts, self.numbering.class_count] if self.numbering else [],
            )
