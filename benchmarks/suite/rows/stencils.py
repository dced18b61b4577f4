"""1,000 sweeps of a 3-point stencil, as 500 rounds between two buffers."""

from __future__ import annotations

import numpy as np

import vyre_core as vy
from suite.bench import Bench, Buffer, Launch, Rival, contest
from suite.expected import everywhere, swept
from suite.peers import with_cupy
from suite.peers.graphs import WhileNode
from suite.results import UNTILED, VYRE, Result
from suite.rivals import RAW, TORCH, everyone, libraries, steps

ROUNDS = 500
HOST_LOOP, WHILE_NODE = "host loop", "WHILE node"
# Peers may contract. This is far less than the last sweep changes, so a missing one shows.
PEER_TOLERANCE = np.float32(2e-6)


class Line:
    """The two buffers, with their start and what they must hold at the end."""

    def __init__(self, bench: Bench, count: int) -> None:
        self.a, self.b = bench.buffer(count, vy.f32), bench.buffer(count, vy.f32)
        self._start = bench.fractions(count)
        last_but_one = swept(self._start, 2 * ROUNDS - 1)
        self._ends = ((self.a.theirs, swept(last_but_one, 1)), (self.b.theirs, last_but_one))

    def reset(self) -> None:
        """Go back to the start."""
        self.a.theirs[:] = self._start
        self.b.theirs.fill(0)

    def is_right(self, name: str, _: object = None) -> bool:
        """Whether both buffers are right: for Vyre, bit for bit."""
        if name in (VYRE, UNTILED):
            return all(everywhere(got.view("u4") == end.view("u4")) for got, end in self._ends)
        return all(everywhere(abs(got - end) <= PEER_TOLERANCE) for got, end in self._ends)


def counted(bench: Bench, result: Result, count: int) -> None:
    """A fixed number of rounds."""
    line = Line(bench, count)
    launches = [Launch("sweep", (line.a, line.b)), Launch("sweep", (line.b, line.a))]

    def untiled() -> Rival:
        a, b = (
            Buffer(bench.untiled.from_dlpack(each.theirs), each.theirs) for each in (line.a, line.b)
        )
        body = steps([Launch("sweep", (a, b)), Launch("sweep", (b, a))])
        return bench.vyre([vy.repeat(body, ROUNDS)], bench.untiled)

    entries = {**everyone(bench, launches, ROUNDS), UNTILED: untiled}
    contest(result, entries, line.reset, line.is_right, rounds=11)


def until_still(bench: Bench, result: Result, count: int) -> None:
    """Every rival tests a flag after each round. The rounds run out before the line settles."""
    line, moved, rounds = Line(bench, count), bench.buffer(1), bench.buffer(1)
    launches = [Launch("relax", (line.a, line.b, moved)), Launch("relax", (line.b, line.a, moved))]

    def vyre() -> Rival:
        loop = vy.repeat(
            steps(launches), ROUNDS, while_set=moved.ours, rounds=rounds.ours, may_run_out=True
        )
        return bench.vyre([loop])

    def while_node() -> Rival:
        calls = with_cupy.bind(launches)
        return WhileNode(bench.stream, calls, moved.theirs, rounds.theirs, ROUNDS)

    def host_loop(calls: list[Rival]) -> Rival:
        flag = moved.theirs

        def run() -> int:
            for done in range(1, ROUNDS + 1):
                flag.fill(0)
                for call in calls:
                    call()
                if not flag.get()[0]:
                    return done
            return ROUNDS

        return run

    def reset() -> None:
        line.reset()
        rounds.theirs.fill(0)

    def is_right(name: str, counted_by_host: int | None) -> bool:
        return (counted_by_host or rounds.theirs.get()[0]) == ROUNDS and line.is_right(name)

    loops = dict(libraries(bench, launches, host_loop, without=[TORCH]))
    entries = {VYRE: vyre, WHILE_NODE: while_node, HOST_LOOP: loops.pop(RAW), **loops}
    contest(result, entries, reset, is_right, rounds=11)
