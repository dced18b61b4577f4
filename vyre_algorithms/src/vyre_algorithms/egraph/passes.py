"""Turns the wave plan into steps.

The plan is for the e-graph as it was uploaded, and only the device knows how much is left of it.
So each kernel of a pass ends with two parameters: the `count` of items, and its wave's `first`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import vyre_core as vy
from vyre_algorithms.egraph.image import Image
from vyre_algorithms.egraph.waves import EGraphKernelPass, EGraphKernelPlan

NONE = 0xFFFFFFFF  # no row, or no class

kernel = vy.kernel(index=vy.u32)


@dataclass(frozen=True)
class Passes:
    """Makes the steps that run a kernel over an image."""

    plan: EGraphKernelPlan
    image: Image

    def rows(
        self, body: vy.Kernel, *arguments: Any, count: vy.Array | None = None
    ) -> list[vy.Step]:
        """A lane for each row, or for each of `count` rows in a queue."""
        count = self.image.row_count if count is None else count
        return self._steps(EGraphKernelPass.ROW_SCAN, body, arguments, count)

    def edges(self, body: vy.Kernel, *arguments: Any) -> list[vy.Step]:
        """A lane for each child of each row."""
        count = self.image.child_count
        return self._steps(EGraphKernelPass.CHILD_EDGE_SCAN, body, arguments, count)

    def groups(self, body: vy.Kernel, *arguments: Any) -> list[vy.Step]:
        """A lane for each class that has rows."""
        count = self.image.group_count
        return self._steps(EGraphKernelPass.ECLASS_GROUP_SCAN, body, arguments, count)

    def _steps(
        self, kind: EGraphKernelPass, body: vy.Kernel, arguments: tuple[Any, ...], count: vy.Array
    ) -> list[vy.Step]:
        return [
            body.step(
                *arguments,
                count,
                wave.first_item,
                shape=wave.item_count,
                workgroup=wave.threads_per_block,
                limit=count,
            )
            for wave in self.plan.waves
            if wave.kernel_pass is kind
        ]
