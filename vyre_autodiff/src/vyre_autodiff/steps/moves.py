"""Small kernels that move whole arrays. They keep an array's axes, so that they can be tiled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import vyre_core as vy
from vyre_core import Expr, Node
from vyre_core.plugin import Param, default_workgroup, statements, walk

_GIDS = Expr.gid_z(), Expr.gid_y(), Expr.gid_x()
_Body = Callable[[tuple[Expr, ...], vy.DataType], list[Node]]


def _copy(at: tuple[Expr, ...], dtype: vy.DataType) -> list[Node]:
    return [Node.store("b", at, Expr.load("a", at))]


def _save(at: tuple[Expr, ...], dtype: vy.DataType) -> list[Node]:
    return [Node.store("b", (Expr.round_index(), *at), Expr.load("a", at))]


def _restore(at: tuple[Expr, ...], dtype: vy.DataType) -> list[Node]:
    slot = Expr.sub(Expr.scalar("last"), Expr.round_index())
    return [Node.store("b", at, Expr.load("a", (slot, *at)))]


def _settle(at: tuple[Expr, ...], dtype: vy.DataType) -> list[Node]:
    total = Expr.add(Expr.load("b", at), Expr.load("a", at))
    return [Node.store("b", at, total), Node.store("a", at, Expr.literal(0, dtype))]


@cache
def _program(body: _Body, dtype: vy.DataType, ranks: tuple[int, int]) -> vy.Program:
    kinds = (
        vy.BufferDecl.read_write if body is _settle else vy.BufferDecl.read,
        vy.BufferDecl.read_write,
    )
    buffers = [kinds[k]("ab"[k], k, dtype).with_rank(ranks[k]) for k in range(2)]
    scalars = [vy.ScalarDecl("last", vy.u32)] if body is _restore else []
    nodes = body(
        tuple(
            [Expr.cast(gid, vy.i64 if min(ranks) == 1 else vy.i32) for gid in _GIDS[-min(ranks) :]]
        ),
        dtype,
    )
    return vy.Program.wrapped(buffers, 256, nodes, scalars, body.__name__[1:])


def _step(body: _Body, a: vy.Array, b: vy.Array, *scalars: Any) -> vy.ResidentDispatchStep:
    """One of the arrays may have a further first axis."""
    axes = min(a.ndim, b.ndim)
    shape = a.shape[a.ndim - axes :]
    if not 0 < axes <= 3 or max(shape[:-1], default=0) > 1 << 15:
        a, b = (each.reshape(*each.shape[: each.ndim - axes], -1) for each in (a, b))
        shape = a.shape[-1:]
    x, y, z, *_ = *reversed(shape), 1, 1
    dtype = vy.DataType.BOOL if a.dtype is vy.DataType.BOOL8 else a.dtype
    program, lanes = _program(body, dtype, (a.ndim, b.ndim)), (x, y, z)
    return vy.ResidentDispatchStep(program, (a, b), None, default_workgroup(lanes), scalars, lanes)


def copying(src: vy.Array, dst: vy.Array) -> vy.ResidentDispatchStep:
    """`vy.copy`, as a program."""
    return _step(_copy, src, dst)


def saving(array: vy.Array, tape: vy.Array) -> vy.Step:
    """Copies an array to the round's slot of a tape."""
    return _step(_save, array, tape)


def restoring(tape: vy.Array, array: vy.Array, last: Param) -> vy.Step:
    """Copies it back, in a repeat that goes down from the `last` slot."""
    return _step(_restore, tape, array, last)


def settling(pending: vy.Array, adjoint: vy.Array) -> vy.Step:
    """Adds one array to another, and clears it."""
    return _step(_settle, pending, adjoint)


def filling(array: vy.Array, value: Any) -> vy.ResidentDispatchStep:
    """`vy.fill`, as a program."""
    return _filler(array.dtype).step(array.reshape(-1), value)


@cache
def _filler(dtype: Any) -> vy.Kernel:
    @vy.kernel(index=vy.i64)
    def fill(array: vy.Write[dtype], value: dtype) -> None:
        array[vy.index()] = value

    return fill


@lru_cache(1024)
def loaded(program: vy.Program) -> frozenset[str]:
    """The buffers whose elements a program loads."""
    exprs = walk(arg for node in statements(program.body) for arg in node.args)
    return frozenset(expr.name for expr in exprs if expr.op == "load")


def with_workgroup(program: vy.Program, workgroup: tuple[int, int, int]) -> vy.Program:
    """The program with that workgroup, if it can tell."""
    can_tell = any("workgroup" in op or "local_id" in op for op in program.ops)
    return replace(program, workgroup=workgroup) if can_tell else program
