"""Faults of backends that run whole plans: loops, limits, reads and queues."""

from dataclasses import replace

import numpy as np

from vyre_core.plugin import Loop

from .wrappers import Compiler, Planner, bytes_of, mutant, overriding, word


def plans(hook, first):
    return overriding(Planner, hook, first)


class Remembering(Planner):
    def __init__(self):
        super().__init__()
        self.seen = {}


@plans("run_loop", "matrix.every_round")
def one_repeat_too_few(self, loop):
    Planner.run_loop(self, replace(loop, times=max(loop.times - 1, 1)))


@plans("run_round", "repeats.round_index_counts")
def last_partial_batch_of_64_rounds_is_dropped(self, loop, index):
    if loop.flag or loop.times < 64 or index < loop.times // 64 * 64:
        Planner.run_round(self, loop, index)


@plans("run_round", "repeats.while_set")
def round_index_restarts_in_each_batch_of_a_while_set(self, loop, index):
    Planner.run_round(self, loop, index % 64 if loop.flag else index)


@plans("run_round", "repeats.while_set")
def flag_is_not_cleared_before_the_first_round(self, loop, index):
    Planner.run_round(self, loop if index else replace(loop, flag=None), index)


@plans("goes_on", "repeats.while_set")
def flag_is_tested_as_signed(self, loop, done):
    return word(loop.flag).view(np.int32)[0] > 0


@plans("goes_on", "repeats.while_set")
def long_loop_tests_its_flag_every_fourth_round(self, loop, done):
    return (done > 32 and done % 4) or Planner.goes_on(self, loop, done)


@plans("run_loop", "repeats.while_set")
def times_is_taken_as_signed(self, loop):
    Planner.run_loop(self, replace(loop, times=loop.times if loop.times < 2**31 else 1))


@plans("run_loop", "repeats.while_set")
def flag_is_cleared_when_times_runs_out(self, loop):
    Planner.run_loop(self, loop)
    if loop.flag:
        word(loop.flag)[0] = 0


@plans("run_loop", "repeats")
def rounds_is_not_stored_without_a_flag(self, loop):
    Planner.run_loop(self, loop if loop.flag else replace(loop, rounds=None))


@plans("run_loop", "repeats.round_index_belongs")
def outer_round_is_lost_after_an_inner_loop(self, loop):
    Planner.run_loop(self, loop)
    self.round_index = 0


@plans("run_loop", "repeats")
def loop_of_one_round_is_inlined(self, loop):
    if loop.times == 1 and not loop.flag and not loop.rounds:
        self.run_steps(loop.body)
    else:
        Planner.run_loop(self, loop)


@plans("run_loop", "repeats.a_repeat")
def directly_nested_loops_are_merged(self, loop):
    inner = loop.body[0] if len(loop.body) == 1 else None
    if isinstance(inner, Loop) and not (loop.flag or inner.flag or inner.rounds or loop.rounds):
        loop = replace(inner, times=loop.times * inner.times)
    Planner.run_loop(self, loop)


@plans("run_when", "conditions.when")
def when_always_runs(self, loop):
    self.run_steps(loop.body)


@plans("run_when", "conditions.when")
def when_counts_rounds_of_its_own(self, loop):
    Planner.run_loop(self, loop)


@plans("run_when", "conditions.when")
def when_runs_only_for_a_flag_of_one(self, loop):
    if word(loop.limit)[0] == 1:
        self.run_steps(loop.body)


@plans("times_of", "conditions.a_count")
def count_of_zero_runs_one_round(self, loop):
    return max(Planner.times_of(self, loop), not loop.is_when)


@plans("run_loop", "conditions.a_count")
def rounds_is_not_stored_for_a_count_of_zero(self, loop):
    if self.times_of(loop):
        Planner.run_loop(self, loop)


@plans("run_loop", "conditions.a_count")
def flag_is_cleared_for_a_count_of_zero(self, loop):
    if loop.flag:
        word(loop.flag)[0] = 0
    Planner.run_loop(self, loop)


@overriding(Remembering, "times_of", "conditions")
def count_is_read_only_in_the_first_outer_round(self, loop):
    if not self.round_index or loop not in self.seen:
        self.seen[loop] = Planner.times_of(self, loop)
    return self.seen[loop]


@plans("dispatch", "swaps")
def swap_only_copies(self, step):
    if step.program.name == "swap":
        bytes_of(step.views[0])[:] = bytes_of(step.views[1])
    else:
        Planner.dispatch(self, step)


@plans("limited", "limits")
def limit_may_raise_the_lane_count(self, step):
    size = step.program.workgroup[0]
    whole = -(-step.lanes[0] // size) * size
    return Planner.limited(self, replace(step, lanes=(whole, *step.lanes[1:])))


@plans("limited", "limits")
def limit_of_zero_means_none(self, step):
    return Planner.limited(self, step) if word(step.limit)[0] else step.lanes


@plans("limited", "limits")
def limit_is_taken_as_signed(self, step):
    return Planner.limited(self, step) if word(step.limit)[0] < 2**31 else (0, 0, 0)


@plans("limited", "limits")
def limit_flattens_the_launch(self, step):
    return Planner.limited(self, step)[0], 1, 1


@overriding(Remembering, "limited", "limits.a_limit_is_read")
def limit_is_read_only_in_the_first_round(self, step):
    if not self.round_index or step not in self.seen:
        self.seen[step] = Planner.limited(self, step)
    return self.seen[step]


@plans("results", "ranges")
def overlapping_ranges_of_two_handles_are_mixed_up(self, plan):
    self.wait()
    spans = {(read.byte_offset, read.nbytes): read for read in plan.reads}
    return np.concatenate([bytes_of(spans[read.byte_offset, read.nbytes]) for read in plan.reads])


@plans("results", "ranges")
def nearby_ranges_are_merged_without_their_gap(self, plan):
    reads = [plan.reads[0]]
    for read in plan.reads[1:]:
        end = reads[-1].byte_offset + reads[-1].nbytes
        near = read.memory is reads[-1].memory and 0 < read.byte_offset - end < 8
        reads.append(replace(read, byte_offset=end) if near else read)
    return Planner.results(self, replace(plan, reads=tuple(reads)))


@plans("results", "ranges")
def only_1024_ranges_are_gathered(self, plan):
    packed = Planner.results(self, plan)
    packed[sum(read.nbytes for read in plan.reads[:1024]) :] = 0
    return packed


@overriding(Remembering, "results", "ranges.a_result")
def result_is_a_view_of_the_staging_buffer(self, plan):
    staging = self.seen.setdefault(plan, np.empty(plan.read_bytes, np.uint8))
    staging[:] = Planner.results(self, plan)
    return staging


@plans("submit", "scalars.queued")
def queued_calls_share_one_copy_of_the_scalars(self, plan, scalars, stats):
    self.queue = [(plan, scalars, stats) if call[0] is plan else call for call in self.queue]
    Planner.submit(self, plan, scalars, stats)


@overriding(Remembering, "submit", "scalars")
def graph_recorded_at_the_second_call_keeps_its_scalars(self, plan, scalars, stats):
    calls = self.seen.setdefault(plan, [])
    calls.append(scalars)
    Planner.submit(self, plan, calls[:2][-1], stats)


@plans("write", "fill_copy.an_upload")
def upload_overtakes_queued_work(self, memory, byte_offset, data):
    Compiler.write(self, memory, byte_offset, data)


@mutant("lifetime.freeing")
class MemoryIsReusedWhileWorkIsQueued(Planner):
    def free(self, memory):
        memory[:] = 0
        Compiler.free(self, memory)
