"""On a CPU, gives each thread of a scatter its own copy of the accumulators.

An atomic takes many times as long as a plain addition there, even if no other core wants its word.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import UNCHECKED, Node
from vyre_core.ir.rewrite import Body, rewrite
from vyre_core.ir.terms import TRUE, apply
from vyre_core.lower.extend import is_normal
from vyre_core.lower.rows import wanted_threads
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.costs import CORE_SLICE_NODES, work

# The words of all the copies but the first.
_MOST_WORDS = 1 << 24
# A term without atomics saves the time that adding up so many words of the copies takes.
_WORDS_A_TERM = 2
# More threads than cores even out their loads. That is worth a copy if it gets many terms a word.
_THREADS_A_CORE, _TERMS_A_WORD = 4, 8
_NODES_A_TERM = 64

_BEFORE = apply("add", GIDS[1], apply("mul", LANE_COUNTS[1], GIDS[2]))
THREAD = apply("add", GIDS[0], apply("mul", LANE_COUNTS[0], _BEFORE))


def private_copies(step: Dispatch, device: DeviceInfo, words: int) -> int:
    """The threads that should each have so many words for a launch that is not lowered, or 0."""
    cores = device.cpu_cores
    is_able = cores and device.vector_bytes and "atomics64" in device.capabilities
    if not (is_able and words) or normal_form(step.program) is None:
        return 0
    each = min(_THREADS_A_CORE, step.most_terms // (_TERMS_A_WORD * words * cores))
    # Ctrl-C waits for a thread.
    nodes = work(step).typical + _NODES_A_TERM * work(step).atomics
    each = max(each, 1 + nodes // (CORE_SLICE_NODES * cores))
    threads = min(each * cores, wanted_threads(step, device))
    room = min(_MOST_WORDS, _WORDS_A_TERM * step.most_terms)
    return threads if (threads - 1) * words <= room else 0


def in_threads_up_to(most: int, step: Dispatch) -> Dispatch:
    """A launch whose lanes have become loops, in no more than so many threads."""
    assert is_normal(step)
    parts = [*step.lanes]
    for axis in (2, 1, 0):
        parts[axis] = min(parts[axis], most)
        most //= parts[axis]
    return replace(step, lanes=(parts[0], parts[1], parts[2]))


def without_checks(body: Sequence[Node], name: str) -> Body:
    """Statements whose accesses to a buffer are all known to be inside it."""

    def on_expr(expr: Expr) -> Expr:
        is_its = expr.op == "load" and expr.name == name
        return typed("masked_load", expr.dtype, (*expr.args, TRUE), name) if is_its else expr

    def on_node(node: Node) -> list[Node]:
        return [replace(node, mode=UNCHECKED) if (node.op, node.name) == ("store", name) else node]

    return rewrite(body, on_expr, on_node)
