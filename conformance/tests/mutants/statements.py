"""Faults in control flow, bounds checks, private memory and atomics."""

import re
from dataclasses import replace

from vyre_conformance.build import F32, GID, I8, I64, U8, U32, U64, u32
from vyre_core import Expr, Node

from .wrappers import Compiler, like, miscompiles, mutant, overriding


def translates(first):
    return overriding(Compiler, "statement", first)


def renamed(nodes, old, new):
    """Swap one kind of statement for another, without entering loops."""

    def rename(node):
        if node.op == "if":
            return replace(node, blocks=tuple(renamed(inner, old, new) for inner in node.blocks))
        return Node(new) if node.op == old else node

    return tuple(map(rename, nodes))


def inside(buffer, index):
    return Expr.lt(Expr.cast(index, U64), Expr.cast(Expr.buffer_len(buffer), U64))


@translates("control")
def loop_bound_is_evaluated_each_turn(self, node):
    if node.op == "loop" and node.args[0].dtype is U32:
        start, stop = node.args
        leave = Node.if_then(Expr.ge(Expr.var(node.name), stop), [Node.break_()])
        return [Node.loop(node.name, start, u32(2**32 - 1), [leave, *node.blocks[0]])]


@translates("control")
def empty_loop_runs_once(self, node):
    if node.op == "loop":
        start, stop = node.args
        stop = Expr.select(Expr.eq(start, stop), Expr.add(start, like(start, 1)), stop)
        return [replace(node, args=(start, stop))]


@translates("control")
def wide_counter_is_compared_as_signed(self, node):
    if node.op == "loop" and node.args[0].dtype is U64:
        return [Node.if_then(Expr.lt(*(Expr.cast(bound, I64) for bound in node.args)), [node])]


@translates("control")
def continue_leaves_a_while(self, node):
    if node.op == "while":
        return [replace(node, blocks=(renamed(node.blocks[0], "continue", "break"),))]


@translates("control")
def return_leaves_only_the_loop(self, node):
    if node.op in ("while", "loop"):
        return [replace(node, blocks=(renamed(node.blocks[0], "return", "break"),))]


@translates("control")
def else_tests_the_condition_again(self, node):
    if node.op == "if" and node.blocks[1]:
        (condition,), (then, otherwise) = node.args, node.blocks
        return [Node.if_then(condition, then), Node.if_then(Expr.not_(condition), otherwise)]


@translates("control")
def while_gives_up_after_1024_turns(self, node):
    if node.op == "while":
        leave = Node.if_then(Expr.not_(node.args[0]), [Node.break_()])
        return [Node.loop(f"turn {id(node)}", u32(0), u32(1024), [leave, *node.blocks[0]])]


@miscompiles("load", "bounds")
def load_outside_gives_element_0(expr, index):
    return Expr.select(inside(expr.name, index), expr, Expr.load(expr.name, u32(0)))


@miscompiles("load", "bounds", [U64, I64])
def index_is_cut_to_32_bits(expr, index):
    return Expr.load(expr.name, Expr.cast(index, U32))


@miscompiles("load", "bounds", [I8])
def narrow_index_is_taken_as_unsigned(expr, index):
    return Expr.load(expr.name, Expr.cast(index, U8))


@translates("bounds")
def byte_offset_of_a_store_wraps(self, node):
    if node.op == "store" and node.args[0].op == "load" and node.args[0].dtype is U32:
        buffer = self.buffers[node.name]
        mask = u32(2**32 // (buffer.dtype.itemsize if buffer.is_bound else 1) - 1)
        return [Node.store(node.name, Expr.bitand(node.args[0], mask), node.args[1])]


@translates("bounds")
def local_array_index_wraps_round(self, node):
    if node.op == "store" and self.buffers[node.name].kind == "local":
        index = Expr.rem(Expr.cast(node.args[0], U32), Expr.buffer_len(node.name))
        return [Node.store(node.name, index, node.args[1])]


@translates("bounds")
def atomic_outside_hits_the_last_element(self, node):
    if node.op.startswith("atomic_"):
        last = Expr.sub(Expr.buffer_len(node.name), u32(1))
        index = Expr.select(inside(node.name, node.args[0]), Expr.cast(node.args[0], U32), last)
        return [replace(node, args=(index, *node.args[1:]))]


def soiling(compiler, kind, condition):
    """Statements that leave a 1 in the last element of each array of a kind."""
    arrays = [buffer for buffer in compiler.buffers.values() if buffer.kind == kind]
    stores = [Node.store(array.name, u32(array.count - 1), like(array, 1)) for array in arrays]
    return [Node.if_then(condition, stores)] if stores else []


@overriding(Compiler, "body", "workgroups.workgroup_memory")
def workgroup_memory_is_dirty_in_late_workgroups(self, nodes):
    return [*soiling(self, "workgroup", Expr.ge(Expr.workgroup_id_x(), u32(1056))), *nodes]


@overriding(Compiler, "body", "workgroups.a_local")
def local_array_is_zeroed_once_for_a_thread(self, nodes):
    return [*soiling(self, "local", Expr.ge(GID, u32(1024))), *nodes]


@mutant("workgroups")
class BarrierHoldsOnlyASubgroup(Compiler):
    def statement(self, node):
        if node.op == "barrier":
            return [Node.if_then(Expr.bool(False), [])]

    def body(self, nodes):
        if "barrier" not in self.program.ops:
            return nodes
        mine = Expr.eq(Expr.div(Expr.local_id_x(), u32(32)), Expr.var("warp"))
        return [Node.barrier(), Node.loop("warp", u32(0), u32(32), [Node.if_then(mine, nodes)])]


@translates("workgroups.barriers_in")
def lanes_past_the_count_skip_workgroup_stores(self, node):
    if node.op == "store" and self.buffers[node.name].kind == "workgroup":
        return [Node.if_then(Expr.lt(GID, Expr.lanes_x()), [node])]


@translates("atomics.no_update")
def workgroup_xor_is_not_atomic(self, node):
    if node.op == "atomic_xor" and self.buffers[node.name].kind == "workgroup":
        index, value = node.args
        old = node.result or f"old {id(node)}"
        update = Node.store(node.name, index, Expr.bitxor(Expr.var(old), value))
        return [Node.let(old, Expr.load(node.name, index)), update]


@translates(r"atomics.each.*\[u32")
def atomic_sub_returns_the_new_value(self, node):
    if node.op == "atomic_sub" and node.result:
        return [node, Node.assign(node.result, Expr.load(node.name, node.args[0]))]


@translates(r"atomics.each.*\[f32")
def atomic_max_ignores_nan(self, node):
    if node.op == "atomic_max" and node.args[1].dtype is F32:
        index, value = node.args
        ignored = Expr.select(Expr.is_nan(value), like(value, float("-inf")), value)
        return [replace(node, args=(index, ignored))]


@translates(r"atomics.each.*\[u64")
def compare_exchange_compares_the_low_word(self, node):
    if node.op == "atomic_compare_exchange":
        index, expected, new = node.args
        old = Expr.load(node.name, index)
        same = Expr.eq(Expr.cast(old, U32), Expr.cast(expected, U32))
        return [replace(node, args=(index, Expr.select(same, old, expected), new))]


@overriding(Compiler, "expression", "names")
def names_collide_once_made_identifiers(self, expr):
    if expr.op == "scalar":
        names = {re.sub(r"\W", "_", scalar.name): scalar.name for scalar in self.program.scalars}
        return Expr.scalar(names[re.sub(r"\W", "_", expr.name)])
