"""Wrappers of the reference that are right as they stand. A mutant overrides one hook."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vyre_conformance.recording import WrappedReference
from vyre_core import Expr
from vyre_core.plugin import Binding, CallScalar, Launch, Loop, walk


class Mutant(NamedTuple):
    """`first` matches the ids of the cases to try before the rest, which only saves time."""

    open: Callable
    first: str


MUTANTS = {}


class Compiler(WrappedReference):
    """Rebuilds each program through `expression`, `statement` and `body`."""

    def expression(self, expr):
        """What stands for an expression, or None to keep it."""

    def statement(self, node):
        """The list that stands for a statement, or None to keep it."""

    def body(self, nodes):
        """What stands for the whole body."""
        return nodes

    def alter(self, launch):
        """What is launched in place of `launch`."""
        return launch

    def compile(self, program):
        self.program = program
        self.buffers = {buffer.name: buffer for buffer in program.buffers}
        rebuilt = replace(program, body=self.body(self._block(program.body, {})))
        return rebuilt, super().compile(rebuilt)

    def launch(self, kernel, launch):
        program, compiled = kernel
        super().launch(compiled, self.alter(replace(launch, program=program)))

    def _block(self, nodes, done):
        block = []
        for node in nodes:
            for expr in walk(node.args):
                if expr not in done:
                    done[expr] = self._expression(expr, [done[arg] for arg in expr.args])
            args = tuple(done[arg] for arg in node.args)
            blocks = tuple(self._block(inner, done) for inner in node.blocks)
            kept = replace(node, args=args, blocks=blocks)
            block += self.statement(kept) or [kept]
        return tuple(block)

    def _expression(self, expr, args):
        kept = Expr(expr.op, tuple(args), expr.name, expr.bits, expr.dtype)
        changed = self.expression(kept)
        return replace(changed, _stated=expr.dtype) if changed else kept


class Planner(Compiler):
    """Takes whole plans and queues them, as a backend with graphs and a stream does."""

    def __init__(self):
        super().__init__()
        self.kernels = {}
        self.queue = []

    def prepare(self, plan, stats):
        def bind(slots):
            bound = on_memory(plan, slots)

            def execute(scalars):
                self.submit(bound, scalars, stats)
                if not plan.reads:
                    return None
                stats.waits += 1
                return self.results(bound)

            return execute

        return bind

    def submit(self, plan, scalars, stats):
        """Queue one call."""
        self.queue.append((plan, scalars, stats))

    def wait(self):
        while self.queue:
            self.run_call(*self.queue.pop(0))

    def write(self, memory, byte_offset, data):
        self.wait()
        super().write(memory, byte_offset, data)

    def free(self, memory):
        self.wait()
        super().free(memory)

    def results(self, plan):
        """The bytes of the plan's reads."""
        self.wait()
        return np.concatenate([bytes_of(read) for read in plan.reads])

    def run_call(self, plan, scalars, stats):
        """Run one queued call."""
        self.scalars, self.stats, self.round_index = scalars, stats, 0
        self.run_steps(plan.steps)

    def run_steps(self, steps):
        """Run steps in order."""
        for step in steps:
            if isinstance(step, Loop) and step.is_when:
                self.run_when(step)
            elif isinstance(step, Loop):
                self.run_loop(step)
            else:
                self.dispatch(step)

    def run_loop(self, loop):
        """Run a loop's rounds, and store their number."""
        outer, done, times = self.round_index, 0, self.times_of(loop)
        while done < times:
            self.run_round(loop, done)
            done += 1
            if (loop.flag and not self.goes_on(loop, done)) or (loop.stop and word(loop.stop)[0]):
                break
        if loop.rounds:
            word(loop.rounds)[0] = done
        self.round_index = outer

    def run_when(self, loop):
        """Run the steps of a `when`, in the round of the loop around it."""
        if self.times_of(loop):
            self.run_steps(loop.body)

    def times_of(self, loop):
        """The most rounds, after any limit."""
        return min(loop.times, int(word(loop.limit)[0])) if loop.limit else loop.times

    def run_round(self, loop, index):
        """Clear the flag and run the body."""
        if loop.flag:
            word(loop.flag)[0] = 0
        self.round_index = index
        self.run_steps(loop.body)

    def goes_on(self, loop, done):
        """Whether the flag asks for another round."""
        return word(loop.flag)[0] != 0

    def limited(self, step):
        """The lanes of a step that has a limit."""
        return (min(step.lanes[0], int(word(step.limit)[0])), *step.lanes[1:])

    def dispatch(self, step):
        """Launch one step."""
        program, lanes = step.program, self.limited(step) if step.limit else step.lanes
        if program not in self.kernels:
            self.kernels[program] = self.compile(program)
            self.stats.compiles += 1
        if 0 in lanes:
            return
        values = tuple(
            np.frombuffer(self.scalars, scalar.dtype.numpy, 1, given.offset)[0]
            if isinstance(given, CallScalar)
            else scalar.dtype.from_bits(given)
            for scalar, given in zip(program.scalars, step.scalars, strict=True)
        )
        grid = covering(lanes, program)
        launch = Launch(program, grid, lanes, step.views, values, self.round_index, step.label)
        self.launch(self.kernels[program], launch)


def on_memory(plan, slots):
    """The plan with a `Binding` in place of each view."""

    def binding(view):
        if view is None:
            return None
        slot, offset = slots[view.slot], view.byte_offset
        return Binding(
            slot.memory, offset, view.length, view.dtype, slot.address + offset, view.shape
        )

    def bound(step):
        if isinstance(step, Loop):
            return replace(
                step,
                body=tuple(map(bound, step.body)),
                flag=binding(step.flag),
                rounds=binding(step.rounds),
                stop=binding(step.stop),
                limit=binding(step.limit),
            )
        return replace(step, views=tuple(map(binding, step.views)), limit=binding(step.limit))

    return replace(plan, steps=tuple(map(bound, plan.steps)), reads=tuple(map(binding, plan.reads)))


def covering(lanes, program):
    """The grid that covers the lanes."""
    return tuple(-(-count // size) for count, size in zip(lanes, program.workgroup, strict=True))


def bytes_of(binding):
    """A view of a binding. The reference's memory is a NumPy array of bytes."""
    return binding.memory[binding.byte_offset : binding.byte_offset + binding.nbytes]


def word(binding):
    """A view of a u32."""
    return bytes_of(binding).view(np.uint32)


def mutant(first):
    """Register a subclass of a wrapper."""

    def register(driver):
        assert driver.__name__ not in MUTANTS, driver.__name__
        MUTANTS[driver.__name__] = Mutant(driver, first)
        return driver

    return register


def overriding(wrapper, hook, first):
    """Register a function as the one hook in which a mutant differs from `wrapper`."""
    return lambda function: mutant(first)(type(function.__name__, (wrapper,), {hook: function}))


def miscompiles(ops, first, types=None):
    """Register a function of an expression and its operands, for the operators named in `ops`.

    `types` limits it to those types of the first operand, or of the expression if it has none.
    """

    def register(function):
        def expression(self, expr):
            if expr.op in ops.split() and (not types or (*expr.args, expr)[0].dtype in types):
                return function(expr, *expr.args)
            return None

        expression.__name__ = function.__name__
        return overriding(Compiler, "expression", first)(expression)

    return register


def like(expr, value):
    """A literal of an expression's type."""
    return Expr.literal(value, expr.dtype)
