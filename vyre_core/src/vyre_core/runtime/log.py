"""Brings what kernels have left in the log to the host: failures, and printed lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from vyre_core.checks.failures import failures, shown_values
from vyre_core.checks.prints import prints
from vyre_core.checks.wording import Lane, failure, not_settled
from vyre_core.errors import BackendError, CheckFailed, DispatchFailed, driver_failures
from vyre_core.ir.node import access_of
from vyre_core.ir.templates import filled
from vyre_core.ir.types import DataType
from vyre_core.plan import log
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep, View
from vyre_core.runtime.driver import Executable, MemoryDriver, Preparer, Stats
from vyre_core.runtime.memory.heap import Allocation, Heap

_NO_NEWS = bytes(log.HEADER_BYTES)
# With so many plans unheard from, a call waits, so that their steps can be forgotten.
_MOST_PLANS = 4096


class Log:
    """One backend's log. While it `is_due`, the next call that waits must hear it."""

    def __init__(self, driver: MemoryDriver, prepare: Preparer, heap: Heap, stats: Stats) -> None:
        self._driver = driver
        self._prepare = prepare
        self._heap = heap
        self._stats = stats
        self._expected: dict[int, Mapping[int, PlanStep]] = {}
        self._held: BackendError | None = None
        self.is_due = False

    @cached_property
    def words(self) -> Allocation:
        """The memory of all but the printed lines."""
        return self._heap.allocate(4 * log.LOG_WORDS, is_scratch=True)

    @cached_property
    def lines(self) -> Allocation:
        """The memory of the printed lines."""
        return self._heap.allocate(4 * log.ENTRY_WORDS * log.MOST_LINES, is_scratch=True)

    def expect(self, named: Mapping[int, PlanStep]) -> None:
        """Note that some steps, which entries name by these numbers, are about to run."""
        if id(named) not in self._expected:
            if len(self._expected) >= _MOST_PLANS:
                self.wait()
            self._expected[id(named)] = named
        self.is_due = True

    def hold(self, error: BackendError) -> None:
        """Keep a failure for the next wait, unless there is an earlier one."""
        self._held, self.is_due = self._held or error, True

    def silence(self) -> None:
        """Keep later launches from printing, as a failure in the log would."""
        self._driver.write(self.words.memory, 0, memoryview(log.WHOLE.to_bytes(4, "little")))

    def shed(self) -> None:
        """Let go of what is kept only for speed."""
        vars(self).pop("_header", None)

    def wait(self) -> None:
        """Wait for the device, and `hear` it."""
        self._stats.waits += 1
        with driver_failures(DispatchFailed, "waiting for the device"):
            try:
                header = self._header(b"")
            except CheckFailed as error:
                self.hold(error)
                header = self._header(b"")
        assert header is not None
        self.hear(header.tobytes())

    def hear(self, header: bytes) -> None:
        """Given the header as all the queued work has left it, print and raise what there is."""
        error, text = self._held, ""
        if header != _NO_NEWS:
            with driver_failures(DispatchFailed, "reading what kernels have reported"):
                words = self._read(self.words, log.LOG_WORDS)
                error, text = error or self._error(words), self._text(words)
                self._driver.write(self.words.memory, 0, memoryview(bytes(self.words.nbytes)))
        self._held, self._expected, self.is_due = None, {}, False
        if text:
            print(text, end="", flush=True)
        if error:
            try:
                raise error
            finally:
                del error  # Or its traceback would keep the callers' arrays in a cycle.

    @cached_property
    def _header(self) -> Executable:
        return self._reader(self.words, log.HEADER_BYTES)

    def _reader(self, memory: Allocation, nbytes: int) -> Executable:
        plan = Plan((), (View(0, 0, (nbytes,), DataType.U8, memory.address),), 0)
        return self._prepare(plan, Stats())([memory])

    def _read(self, memory: Allocation, count: int) -> list[int]:
        packed = self._reader(memory, 4 * count)(b"") if count else None
        return [] if packed is None else np.frombuffer(packed, "<u4").tolist()

    def _named(self) -> dict[int, PlanStep]:
        return {k: step for named in self._expected.values() for k, step in named.items()}

    def _error(self, words: Sequence[int]) -> CheckFailed | None:
        if not words[log.STATE]:
            loop = self._named().get(words[log.UNSETTLED])
            return not_settled(loop) if isinstance(loop, Loop) else None
        entry = words[log.ENTRY : log.DRAFT]
        if words[log.STATE] == log.IN_HALVES:
            halves = zip(words[log.DRAFT :: 2], words[log.DRAFT + 1 :: 2], strict=True)
            entry = [low & 0xFFFF | (high & 0xFFFF) << 16 for low, high in halves]
        serial, place, round_index, *gids = entry[: log.ENTRY_HEAD]
        step = self._named()[serial]
        assert isinstance(step, Dispatch)
        node, program = failures(step.program)[place], step.program
        values = log.from_words(entry[log.ENTRY_HEAD :], [e.dtype for e in shown_values(node)])
        shapes = {each.name: each.shape or (each.count or 0,) for each in program.buffers}
        shapes |= {b.name: v.shape for b, v in zip(program.bound_buffers, step.views, strict=True)}
        lane = Lane(step.label, step.lanes, gids, round_index)
        if not node.checked:
            return failure(node, values, (), lane)
        buffer = program.buffers_by_name[access_of(node).name]
        return failure(node, values, shapes[buffer.name], lane, len(buffer.element_shape))

    def _text(self, words: Sequence[int]) -> str:
        count, size = min(words[log.PRINTED], log.MOST_LINES), log.ENTRY_WORDS
        if not count:
            return ""
        lines, named, parts = self._read(self.lines, count * size), self._named(), []
        entries = [lines[first : first + size] for first in range(0, len(lines), size)]
        # By launch and then by lane. A lane's own lines are in order already.
        for entry in sorted(entries, key=lambda entry: (entry[2], entry[5], entry[4], entry[3])):
            step = named[entry[0]]
            assert isinstance(step, Dispatch)
            node = prints(step.program)[entry[1]]
            values = log.from_words(entry[log.ENTRY_HEAD :], [arg.dtype for arg in node.args])
            parts.append(filled(node.name, values))
        if dropped := words[log.DROPPED] | words[log.DROPPED + 1] << 32:
            parts.append(
                f"... and {dropped:,} more prints, past the limit of {count:,} in a call\n"
            )
        return "".join(parts)
