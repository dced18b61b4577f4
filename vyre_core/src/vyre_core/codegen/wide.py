"""Runs several lanes of a lane-wise program in one thread, with 16-byte loads and stores.

A thread holds its lanes' own elements in registers from before the first lane to after the
last. The threads at the two ends, whose lanes are not all inside, run the ordinary lane code.
"""

from __future__ import annotations

from vyre_core.codegen.access import Access, Index
from vyre_core.codegen.frame import Buffer, Frame
from vyre_core.codegen.lane import lane_function
from vyre_core.codegen.writer import Writer
from vyre_core.optimise.lanewise import LaneWise

THREADS = 256
_VECTOR_BYTES = 16


class WideThreads(Access):
    """Writes the wide form of a kernel. As an `Access`, it sends own elements to registers."""

    def __init__(self, frame: Frame, uses: LaneWise) -> None:
        super().__init__(frame)
        self._uses = uses
        self._held = [b for name, b in frame.buffers.items() if name in uses.loaded | uses.stored]
        widest = max((buffer.word.itemsize for buffer in self._held), default=4)
        self.lanes = _VECTOR_BYTES // widest

    def parameters(self) -> dict[str, str]:
        parameters = super().parameters()
        for buffer in self._held:
            parameters[f"{buffer.array}_own"] = f"{buffer.word}*"
            if buffer.is_written:
                parameters[f"{buffer.array}_stored"] = "bool*"
        return parameters

    def load(self, buffer: Buffer, index: Index) -> str:
        if self._is_held(buffer, index):
            return f"*{buffer.array}_own"
        return super().load(buffer, index)

    def store(self, buffer: Buffer, index: Index, word: str) -> str:
        if self._is_held(buffer, index):
            return f"*{buffer.array}_own = {word}; *{buffer.array}_stored = true;"
        return super().store(buffer, index, word)

    def _is_held(self, buffer: Buffer, index: Index) -> bool:
        return buffer.declared.is_bound and index.expr in self._uses.own_indices

    def definitions(self) -> list[str]:
        """The vector types, and the lane function that works on registers."""
        vectors = [
            f"typedef struct __attribute__((aligned({self.lanes * word.itemsize}))) "
            f"{{ {word} lane[{self.lanes}]; }} vy_{word}s;"
            for word in dict.fromkeys(buffer.word for buffer in self._held)
        ]
        return [*vectors, lane_function("vy_lane_in_registers", self)]

    def write_thread(self, out: Writer) -> None:
        """The part of the kernel that runs one thread's lanes."""
        dialect = self.frame.dialect
        thread = f"((i64){dialect.group_id} * {THREADS} + {dialect.thread_id})".format(axis="x")
        out.line(f"const i64 first = {thread} * {self.lanes} - {self._skew()};")
        ends = ["at.lanes_x", f"{self._uses.reach}", *(buffer.length for buffer in self._held)]
        inside = " && ".join(f"first + {self.lanes} <= {end}" for end in ends)
        with out.block(f"if (first >= 0 && {inside})"):
            for buffer in self._held:
                self._fetch(out, buffer)
            out.line(dialect.unroll)
            with out.block(self._each_lane):
                self._call(out, "vy_lane_in_registers", self._register_arguments())
            for buffer in self._held:
                if buffer.is_written:
                    self._put_back(out, buffer)
        with out.block("else"):
            out.line(dialect.no_unroll)
            with out.block(f"{self._each_lane} if (first + k >= 0 && first + k < at.lanes_x)"):
                self._call(out, "vy_lane", [])

    @property
    def _each_lane(self) -> str:
        return f"for (int k = 0; k < {self.lanes}; ++k)"

    def _skew(self) -> str:
        """How far to shift the lanes so that a slice, a written one if any, has aligned vectors."""
        if not self._held:
            return "0"
        anchor = max(self._held, key=lambda buffer: (buffer.is_written, buffer.word.itemsize))
        return f"(i64)((u64){anchor.array} / {anchor.word.itemsize} % {self.lanes})"

    def _fetch(self, out: Writer, buffer: Buffer) -> None:
        array, vector = buffer.array, f"vy_{buffer.word}s"
        out.line(f"const bool {array}_aligned = (u64)({array} + first) % sizeof({vector}) == 0;")
        out.line(f"{vector} {array}_own = {{{{0}}}};")
        if buffer.is_written:
            out.line(f"bool {array}_stored[{self.lanes}] = {{0}};")
        if buffer.declared.name in self._uses.loaded:
            out.line(f"if ({array}_aligned) {array}_own = *(const {vector}*)({array} + first);")
            out.line(f"else {self._each_lane} {array}_own.lane[k] = {array}[first + k];")

    def _put_back(self, out: Writer, buffer: Buffer) -> None:
        array, vector = buffer.array, f"vy_{buffer.word}s"
        every = " && ".join(f"{array}_stored[{k}]" for k in range(self.lanes))
        with out.block(f"if ({array}_aligned && {every})"):
            target = f"({vector}*)({array} + first)"
            out.line(self.frame.dialect.vector_store.format(p=target, a=f"{array}_own"))
        with out.block(f"else {self._each_lane}"):
            out.line(f"if ({array}_stored[k]) {array}[first + k] = {array}_own.lane[k];")

    def _register_arguments(self) -> list[str]:
        arguments = []
        for buffer in self._held:
            arguments.append(f"&{buffer.array}_own.lane[k]")
            if buffer.is_written:
                arguments.append(f"&{buffer.array}_stored[k]")
        return arguments

    def _call(self, out: Writer, function: str, registers: list[str]) -> None:
        out.line("at.gid_x = (u32)first + k;")
        out.line("at.local_id_x = at.gid_x % at.workgroup_size_x;")
        out.line("at.workgroup_id_x = at.gid_x / at.workgroup_size_x;")
        out.line("at.subgroup_lane = at.local_id_x % at.subgroup_size;")
        out.line(f"{function}({', '.join([*self.frame.lane_parameters(), *registers])});")
