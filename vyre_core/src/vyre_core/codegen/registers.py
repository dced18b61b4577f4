"""Sends a lane-wise program's accesses to its own elements, and those beside them, to registers.

A held buffer has an array `own` of `count` elements, one for each lane of the thread, and if it
is written an array `stored` too. The lane is number `k`. All three are constants once the lane's
function is inlined, so the arrays never reach memory.
"""

from __future__ import annotations

from vyre_core.codegen.access import Access, Index
from vyre_core.codegen.frame import Buffer, Frame
from vyre_core.ir.types import DataType
from vyre_core.optimise.lanewise import LaneWise, lane_offsets


class Registers(Access):
    """The accesses of a lane that lies inside every held buffer, and below `reach`."""

    def __init__(self, frame: Frame, uses: LaneWise) -> None:
        super().__init__(frame)
        self._offsets = lane_offsets(frame.program)
        self.reach = min([1 << 32, *(index.dtype.bounds[1] + 1 for index in self._offsets)])
        self.held = [b for name, b in frame.buffers.items() if name in uses.fetched | uses.stored]
        self.fetched = [b for b in self.held if b.declared.name in uses.fetched]
        self.written = [b for b in self.held if b.is_written]

    def parameters(self) -> dict[str, str]:
        own = {f"{buffer.array}_own": f"{buffer.word}*" for buffer in self.held}
        stored = {f"{buffer.array}_stored": "bool*" for buffer in self.written}
        return super().parameters() | own | stored | {"k": "const int", "count": "const int"}

    def load(self, buffer: Buffer, index: Index) -> str:
        offset, array = self._offsets.get(index.expr), buffer.array
        if offset is None or buffer not in self.held:
            return super().load(buffer, index)
        if offset:
            beside, from_memory = f"k + {offset}", super().load(buffer, index)
            return f"(u32)({beside}) < (u32)count ? {array}_own[{beside}] : {from_memory}"
        if buffer in self.fetched:
            return f"{array}_own[k]"
        # A result that is passed on to a later step is read from memory only if no store ran.
        return f"{array}_stored[k] ? {array}_own[k] : {array}[at.gid_x]"

    def store(self, buffer: Buffer, index: Index, value: str) -> str:
        if buffer not in self.held:
            return super().store(buffer, index, value)
        # No lane can see a NaN's bits, so they are made canonical once, on the way to memory.
        dtype = buffer.declared.dtype
        word = f"vy_word{dtype.bits}({value})" if dtype.is_float else f"({buffer.word}){value}"
        return f"{buffer.array}_own[k] = {word}; {buffer.array}_stored[k] = true;"


def as_stored(word: str, dtype: DataType) -> str:
    """The bits for memory, from those that `Registers.store` has left."""
    return f"vy_canonical{dtype.bits}(vy_real{dtype.bits}({word}))" if dtype.is_float else word
