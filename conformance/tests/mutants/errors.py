"""Faults that drop, invent or misplace an error or a printed line.

A driver that takes programs as written raises failures itself, and can go wrong there. Any other
only runs the atomics that core writes for them.
"""

import re
from dataclasses import replace

import numpy as np

from vyre_core import CheckFailed, Expr, Node, OutOfBounds
from vyre_core.plugin import Postponed, dispatches, indices, walk

from .wrappers import Compiler, Planner, bytes_of, mutant, overriding, word


class Raiser(Planner):
    """Runs programs as written, and keeps a failure until a read or a wait."""

    takes_programs_as_written = True

    def __init__(self):
        super().__init__()
        self.error = None

    def note(self, error):
        """Keep the first failure."""
        self.error = self.error or error

    def report(self):
        """Raise the failure that was kept."""
        error, self.error = self.error, None
        if error:
            raise error

    def run_call(self, plan, scalars, stats):
        try:
            if not self.error:
                super().run_call(plan, scalars, stats)
        except Postponed as postponed:
            self.note(postponed.error)

    def submit(self, plan, scalars, stats):
        self.run_call(plan, scalars, stats)

    def results(self, plan):
        self.report()
        return np.concatenate([bytes_of(read) for read in plan.reads])

    def wait(self):
        self.report()

    # Nothing is queued, so these need not wait.
    write, free = Compiler.write, Compiler.free


class Persevering(Raiser):
    """Runs on after a failure. An endless repeat would hang it, so other cases must come first."""

    def dispatch(self, step):
        try:
            super().dispatch(step)
        except Postponed as postponed:
            self.note(postponed.error)


@overriding(Raiser, "note", "outside")
def failure_is_never_raised(self, error):
    pass


@overriding(Raiser, "results", "delivery.the_next.*numpy")
def failure_is_raised_only_by_synchronize(self, plan):
    return np.concatenate([bytes_of(read) for read in plan.reads])


@overriding(Raiser, "submit", "delivery.the_next")
def failure_is_raised_by_a_call_that_does_not_wait(self, plan, scalars, stats):
    Raiser.submit(self, plan, scalars, stats)
    self.report()


@overriding(Raiser, "submit", "delivery.checks_add")
def each_checked_call_waits(self, plan, scalars, stats):
    Raiser.submit(self, plan, scalars, stats)
    stats.waits += any(step.program.can_fail for step in dispatches(plan.steps))


@overriding(Raiser, "write", "delivery.the_next")
def upload_forgets_a_failure(self, memory, byte_offset, data):
    self.error = None
    Raiser.write(self, memory, byte_offset, data)


@overriding(Raiser, "run_call", "earliest.an_earlier_call")
def later_call_replaces_the_failure(self, plan, scalars, stats):
    earlier, self.error = self.error, None
    Raiser.run_call(self, plan, scalars, stats)
    self.note(earlier)


@overriding(Persevering, "note", "earliest.the_error.*repeat-")
def failure_is_that_of_the_last_round(self, error):
    is_same_step = self.error and _step_of(self.error) == _step_of(error)
    self.error = error if is_same_step else self.error or error


@overriding(Persevering, "note", "earliest.the_error.*chain")
def failure_is_that_of_the_last_step(self, error):
    is_same_step = self.error and _step_of(self.error) == _step_of(error)
    self.error = self.error if is_same_step else error


@overriding(Persevering, "note", "earliest.the_error.*repeated_chain")
def earlier_step_comes_before_an_earlier_round(self, error):
    self.error = min(self.error or error, error, key=_step_of)


@overriding(Persevering, "note", "earliest.the_error.*nested")
def failures_are_ordered_by_the_inner_round_alone(self, error):
    def round_of(each):
        return int((re.findall(r"round (\d+)", each.message) or [1 << 32])[0])

    is_nested = self.error and _step_of(error).startswith("0.")
    self.error = min(self.error, error, key=round_of) if is_nested else self.error or error


def _step_of(error):
    return re.search(r"step ([\d.]+)", error.message)[1]


def rewording(name, first, pattern, change):
    """Register a mutant whose errors have a part of their text changed."""

    def note(self, error):
        Raiser.note(self, type(error)(re.sub(pattern, change, error.message, count=1), error.fix))

    note.__name__ = name
    overriding(Raiser, "note", first)(note)


rewording(
    "negative_index_is_shown_unsigned",
    "outside.an_index",
    r"-\d+",
    lambda m: str(int(m[0]) % 2**32),
)
rewording(
    "index_is_shown_cut_to_32_bits",
    "outside.an_index.*u64",
    r"(?<=\[)\d+",
    lambda m: str(int(m[0]) % 2**32),
)
rewording("indices_are_shown_x_first", "outside.each_index", r"\[(-?\d+), (-?\d+)\]", r"[\2, \1]")
rewording("shape_is_shown_x_first", "outside.each_index", r"is \((\d+), (\d+)\)", r"is (\2, \1)")
rewording("lane_is_the_local_id", "outside", r"(?<=lane )\d+", lambda m: str(int(m[0]) % 256))
rewording(
    "lane_is_cut_to_16_bits",
    "outside.a_neighbour",
    r"(?<=lane )\d+",
    lambda m: str(int(m[0]) % 2**16),
)
rewording(
    "rounds_are_counted_from_one", "earliest", r"(?<=round )\d+", lambda m: str(int(m[0]) + 1)
)
rewording(
    "round_restarts_in_each_batch", "earliest", r"(?<=round )\d+", lambda m: str(int(m[0]) % 64)
)
rewording(
    "line_is_the_one_before", "outside.a_neighbour", r"(?<=py:)\d+", lambda m: str(int(m[0]) - 1)
)


@overriding(Raiser, "note", "outside")
def error_has_the_base_class(self, error):
    Raiser.note(self, CheckFailed(error.message, error.fix))


@overriding(Raiser, "note", "messages.an_assert")
def assert_raises_out_of_bounds(self, error):
    Raiser.note(self, OutOfBounds(error.message, error.fix))


@mutant("settling.a_step_after")
class StepsAreNumberedByLaunch(Raiser):
    def run_steps(self, steps):
        def numbered(place, step):
            return replace(step, label=re.sub(r"^step \d+ ", f"step {place} ", step.label))

        super().run_steps([numbered(*pair) for pair in enumerate(steps)])


def unchecking(name, first, is_skipped):
    """Register a mutant that leaves some accesses unchecked."""

    def statement(self, node):
        access = node.args[0] if node.op == "let" else node
        if node.checked and is_skipped(access, self.buffers[access.name]):
            return [replace(node, checked=False)]
        return None

    statement.__name__ = name
    overriding(Raiser, "statement", first)(statement)


unchecking("stores_are_not_checked", "outside.an_index", lambda access, _: access.op == "store")
unchecking("loads_are_not_checked", "outside.an_index", lambda access, _: access.op == "load")
unchecking(
    "compare_exchange_is_not_checked",
    "outside.every_atomic",
    lambda a, _: a.op == "atomic_compare_exchange",
)
unchecking("local_arrays_are_not_checked", "outside.a_kernels", lambda _, b: b.kind == "local")
unchecking("shared_arrays_are_not_checked", "outside.a_kernels", lambda _, b: b.kind == "workgroup")
unchecking("three_axes_are_not_checked", "outside.each_index", lambda a, _: len(indices(a)) == 3)


@overriding(Raiser, "statement", "outside.a_tuple")
def tuple_indices_are_not_checked(self, node):
    return [Node.if_then(Expr.bool(False), [node])] if node.op == "fail_index" else None


@overriding(Raiser, "statement", "messages.an_assert")
def asserts_are_compiled_out(self, node):
    return [Node.if_then(Expr.bool(False), [node])] if node.op == "fail" else None


@overriding(Raiser, "statement", "views")
def padded_loads_are_checked(self, node):
    is_load = node.op == "let" and node.args[0].op == "load"
    is_plain = is_load and not any(e.op == "load" for e in walk(node.args[0].args))
    return [replace(node, checked=True)] if is_plain and self.program.can_fail else None


@overriding(Raiser, "statement", "guards.a_side")
def check_is_moved_out_of_its_branch(self, node):
    first = node.blocks[0][0] if node.op == "if" and node.blocks[0] else None
    if first and first.checked and first.op == "let":
        return [replace(first, name=f"{first.name} early"), node]
    return None


@overriding(Raiser, "alter", "guards.lanes_that_pad")
def lanes_that_pad_a_workgroup_are_checked(self, launch):
    if not launch.program.can_fail:
        return launch
    sizes = zip(launch.grid, launch.program.workgroup, strict=True)
    return replace(launch, lanes=tuple(count * size for count, size in sizes))


@overriding(Raiser, "limited", "guards.lanes_cut_off")
def lanes_past_the_limit_are_checked(self, step):
    return step.lanes if step.program.can_fail else Raiser.limited(self, step)


@overriding(Raiser, "goes_on", "guards.a_round")
def spare_round_of_a_batch_is_checked(self, loop, done):
    goes_on = Raiser.goes_on(self, loop, done)
    if not goes_on and any(step.program.can_fail for step in dispatches(loop.body)):
        self.run_round(loop, done)
    return goes_on


# Faults of drivers that get lowered programs


@overriding(Compiler, "statement", "earliest.an_earlier_call")
def log_is_claimed_by_every_lane_that_fails(self, node):
    """An atomic load that gives 0, and a compare-exchange that always wins."""
    is_claim = node.op in ("atomic_load", "atomic_compare_exchange") and node.result
    if is_claim and node.name == "log":
        return [replace(node, result=None), Node.let(node.result, Expr.u32(0))]
    return None


@overriding(Planner, "results", "delivery.the_next")
def last_read_of_a_plan_is_stale(self, plan):
    """The log's header is the last read."""
    packed = Planner.results(self, plan)
    if len(plan.reads) > 1 and plan.reads[-1].nbytes == 16:
        packed[-16:] = 0
    return packed


@overriding(Planner, "run_loop", "settling.one_round")
def count_of_rounds_is_short_when_times_runs_out(self, loop):
    Planner.run_loop(self, loop)
    if loop.must_settle and loop.flag and loop.rounds and word(loop.flag)[0]:
        word(loop.rounds)[0] -= 1


@overriding(Planner, "dispatch", "messages.lines_come")
def launch_that_only_counts_is_dropped(self, step):
    if step.program.name != "print":
        Planner.dispatch(self, step)
