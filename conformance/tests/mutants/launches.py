"""Faults in the geometry, bindings and scalars of a launch, and in what is cached."""

from dataclasses import replace

import numpy as np

from vyre_conformance.build import BOOL
from vyre_core.plugin import statements, walk

from .wrappers import Compiler, bytes_of, covering, mutant, overriding


def alters(first):
    return overriding(Compiler, "alter", first)


def with_lanes(launch, count):
    lanes = (count, *launch.lanes[1:])
    return replace(launch, lanes=lanes, grid=covering(lanes, launch.program))


def with_bindings(launch, change):
    return replace(
        launch, bindings=tuple(map(change, launch.program.bound_buffers, launch.bindings))
    )


def copied(binding):
    return replace(binding, memory=bytes_of(binding).copy(), byte_offset=0, address=0)


@alters("geometry")
def dropped_last_workgroup(self, launch):
    count, size = launch.lanes[0], launch.program.workgroup[0]
    return with_lanes(launch, count - count % size or count)


@alters("geometry")
def last_workgroup_runs_whole(self, launch):
    return with_lanes(launch, launch.grid[0] * launch.program.workgroup[0])


@alters("lanewise.a_large")
def grid_is_capped_at_65535(self, launch):
    return with_lanes(launch, min(launch.lanes[0], 65535 * launch.program.workgroup[0]))


@alters("lanewise")
def long_vectorised_launch_drops_its_tail(self, launch):
    count = launch.lanes[0]
    return with_lanes(launch, count & ~3 if count > 8192 else count)


@alters("lanewise")
def offsets_are_rounded_down_to_16_bytes(self, launch):
    return with_bindings(launch, lambda _, b: replace(b, byte_offset=b.byte_offset & ~15))


@alters("bounds")
def bounds_check_is_off_by_one(self, launch):
    def longer(buffer, binding):
        room = (binding.memory.size - binding.byte_offset) // binding.dtype.itemsize
        length = min(binding.length + 1, room)
        return binding if buffer.rank > 1 else replace(binding, length=length, shape=(length,))

    return with_bindings(launch, longer)


@alters("bindings")
def resources_are_bound_in_declaration_order(self, launch):
    declared = [buffer for buffer in launch.program.buffers if buffer.is_bound]
    given = dict(zip(declared, launch.bindings, strict=True))
    return with_bindings(launch, lambda b, own: given[b] if given[b].dtype is b.dtype else own)


@alters("bindings")
def read_buffers_are_assumed_not_to_alias(self, launch):
    return with_bindings(launch, lambda buffer, b: copied(b) if buffer.kind == "read" else b)


@mutant("bindings")
class TypesAreAssumedNotToAlias(Compiler):
    def launch(self, kernel, launch):
        def apart(buffer, binding):
            others = [other for other in launch.bindings if other.dtype is not binding.dtype]
            return (
                copied(binding)
                if buffer.dtype.is_float and any(map(binding.overlaps, others))
                else binding
            )

        separate = with_bindings(launch, apart)
        super().launch(kernel, separate)
        for binding, used in zip(launch.bindings, separate.bindings, strict=True):
            bytes_of(binding)[:] = bytes_of(used)


@alters(r"operators.*buffers\[bool")
def bool_is_loaded_by_its_low_byte(self, launch):
    def low_bytes(buffer, binding):
        if buffer.kind == "read" and buffer.dtype is BOOL:
            binding = copied(binding)
            binding.memory.view(np.uint32)[:] &= 0xFF
        return binding

    return with_bindings(launch, low_bytes)


@alters("repeats.round_index_counts")
def round_index_is_a_byte(self, launch):
    return replace(launch, round_index=launch.round_index % 256)


@alters(r"scalars.a_parameter.*\[i64")
def wide_scalar_is_passed_as_32_bits(self, launch):
    cut = (x.astype("i4").astype("i8") if x.dtype == "i8" else x for x in launch.scalars)
    return replace(launch, scalars=tuple(cut))


@alters(r"scalars.a_parameter.*\[f32")
def subnormal_scalar_is_flushed(self, launch):
    tiny = np.finfo("f4").tiny
    flushed = (x * 0 if x.dtype == "f4" and abs(x) < tiny else x for x in launch.scalars)
    return replace(launch, scalars=tuple(flushed))


class Remembering(Compiler):
    def __init__(self):
        super().__init__()
        self.seen = {}


@overriding(Remembering, "alter", "scalars")
def stale_cached_scalar(self, launch):
    key = (launch.program, launch.label)
    return replace(launch, scalars=self.seen.setdefault(key, launch.scalars))


@overriding(Remembering, "alter", r"scalars.a_parameter.*\[f32")
def scalars_that_compare_equal_are_not_sent_again(self, launch):
    if self.seen.get(launch.program) != launch.scalars:
        self.seen[launch.program] = launch.scalars
    return replace(launch, scalars=self.seen[launch.program])


@overriding(Remembering, "alter", "geometry.the_same")
def lane_count_is_cached_by_grid(self, launch):
    key = (launch.program, launch.grid)
    return replace(launch, lanes=self.seen.setdefault(key, launch.lanes))


def expressions(program):
    return list(walk(arg for node in statements(program.body) for arg in node.args))


def outline(program):
    """All of a program but its workgroup size and the values of its literals."""
    nodes = [(node.op, node.name) for node in statements(program.body)]
    exprs = [(expr.op, expr.name, expr.dtype) for expr in expressions(program)]
    return (program.name, program.buffers, program.scalars, *nodes, *exprs)


@overriding(Remembering, "compile", "bindings.programs")
def kernel_cache_compares_literals_by_value(self, program):
    values = [expr.value for expr in expressions(program) if expr.op == "literal"]
    key = (outline(program), program.workgroup, *values)
    return self.seen.setdefault(key, Compiler.compile(self, program))


@overriding(Remembering, "compile", "geometry")
def kernel_cache_ignores_the_workgroup_size(self, program):
    key = (outline(program), *(expr.bits for expr in expressions(program)))
    return self.seen.setdefault(key, Compiler.compile(self, program))
