"""Short ways to write a program and to run it once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from vyre_conformance.values import Values
from vyre_core import (
    Backend,
    BufferDecl,
    DataType,
    Expr,
    Node,
    Program,
    ResidentDispatchStep,
    ResidentHandle,
    ScalarDecl,
    Step,
)

BOOL, U8, I8, U16, I16, U32, I32, U64, I64, F32, F64 = DataType
INTEGERS = tuple(dtype for dtype in DataType if dtype.is_integer)

GID = Expr.gid_x()
u32 = Expr.u32


def program(
    body: Iterable[Node],
    reads: Mapping[str, DataType] | None = None,
    writes: Mapping[str, DataType] | None = None,
    scalars: Mapping[str, DataType] | None = None,
    memory: Iterable[BufferDecl] = (),
    workgroup: int | tuple[int, ...] = 64,
    name: str = "case",
    ranks: Mapping[str, int] | None = None,
) -> Program:
    """A program whose resources are `reads` and then `writes`, in the order given."""
    buffers: list[BufferDecl] = []
    for declare, group in ((BufferDecl.read, reads), (BufferDecl.read_write, writes)):
        for buffer, dtype in (group or {}).items():
            buffers.append(
                declare(buffer, len(buffers), dtype).with_rank((ranks or {}).get(buffer, 1))
            )
    declared = [ScalarDecl(scalar, dtype) for scalar, dtype in (scalars or {}).items()]
    return Program.wrapped([*buffers, *memory], workgroup, body, declared, name)


def step(code: Program, *resources: Any, **launch: Any) -> Step:
    """One launch of a program."""
    return ResidentDispatchStep(code, resources, **launch)


def own(buffer: str) -> Expr:
    """The element at the lane's own index."""
    return Expr.load(buffer, GID)


def put(buffer: str, value: Expr) -> Node:
    """Store at the lane's own index."""
    return Node.store(buffer, GID, value)


def mix(state: Expr, value: Expr) -> Expr:
    """`3 * state + value` in u32. Unlike a sum, it shows the order in which values came."""
    return Expr.add(Expr.mul(state, u32(3)), value)


def remainder_is(value: Expr, divisor: int, remainder: int) -> Expr:
    """Whether a u32 leaves this remainder."""
    return Expr.eq(Expr.rem(value, u32(divisor)), u32(remainder))


def resident(backend: Backend, host: Values) -> ResidentHandle:
    """A new handle that holds the bytes of `host`."""
    handle = backend.allocate_resident(host.nbytes)
    backend.upload_resident(handle, np.ascontiguousarray(host))
    return handle


def launch(backend: Backend, code: Program, hosts: Sequence[Values], **sizes: Any) -> list[Values]:
    """Run a program on device copies of `hosts`, and return what each copy then holds."""
    handles = [resident(backend, host) for host in hosts]
    results = backend.run([step(code, *handles, **sizes)], read=handles)
    pairs = zip(results, hosts, strict=True)
    return [result.view(host.dtype).reshape(host.shape) for result, host in pairs]
