"""Backends that make sums in their own way, or get wrong what core's way rests on."""

from dataclasses import replace

import numpy as np

from vyre_conformance.build import F32, F64, U32, U64
from vyre_core import Expr, Node

from .wrappers import Compiler, like, mutant, overriding

SUMS = ("sum", "total")


class Summer(Compiler):
    """Takes sums as they are written, as a driver with a reduction of its own would."""

    takes_programs_as_written = True


def sums_wrongly(first, ops=SUMS, types=(F32, F64)):
    """Register a function that gives the statement to stand for a sum, its index and its term."""

    def register(function):
        def statement(self, node):
            if node.op in ops and node.args[-1].dtype in types:
                return [function(node, node.args[:-1], node.args[-1])]

        statement.__name__ = function.__name__
        return overriding(Summer, "statement", first)(statement)

    return register


@sums_wrongly("sums.a_total", ["total"])
def a_total_is_added_in_the_order_of_the_lanes(node, index, term):
    return Node.atomic("add", node.name, index, term)


@sums_wrongly("sums.each_cell", ["sum"])
def a_scatter_uses_float_atomics(node, index, term):
    return Node.atomic("add", node.name, index, term)


@sums_wrongly("sums.integers", types=[U32])
def an_integer_sum_loses_updates(node, index, term):
    return Node.store(node.name, index, Expr.add(Expr.load(node.name, index), term))


@sums_wrongly("sums.a_t", ["total"], [F64])
def a_total_keeps_no_more_digits_than_a_scatter(node, index, term):
    return replace(node, op="sum")


def only_where(node, index, term, condition):
    return replace(node, args=(*index, Expr.select(condition, term, like(term, -0.0))))


@sums_wrongly("sums.*subnormal")
def subnormal_terms_are_flushed(node, index, term):
    is_small = Expr.lt(Expr.abs(term), like(term, np.finfo(term.dtype.numpy).tiny))
    return only_where(
        node, index, term, Expr.or_(Expr.not_(is_small), Expr.eq(term, like(term, 0)))
    )


@sums_wrongly("sums.*special")
def a_term_that_is_not_finite_is_skipped(node, index, term):
    return only_where(node, index, term, Expr.is_finite(term))


@sums_wrongly("sums.*special")
def a_term_of_zero_is_skipped(node, index, term):
    return only_where(node, index, term, Expr.ne(term, like(term, 0)))


@mutant("sums.a_total")
class TheScratchOfSumsIsNotCleared(Compiler):
    def statement(self, node):
        if self.program.name == "finish_sums" and node.op == "store" and node.name == "words":
            return [Node.if_then(Expr.bool(False), [node])]


@mutant("sums.a_total")
class AWideAtomicDropsItsHighWord(Compiler):
    def statement(self, node):
        if node.op == "atomic_add" and node.args[-1].dtype is U64 and not node.result:
            return [
                replace(node, args=(node.args[0], Expr.cast(Expr.cast(node.args[1], U32), U64)))
            ]
