"""How resources meet a program's buffers: their order, and what happens when they overlap."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import F32, GID, U8, U16, U32, U64, mix, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits, refused
from vyre_conformance.mirror import Mirror
from vyre_core import (
    Backend,
    BufferDecl,
    DataType,
    Expr,
    InvalidProgram,
    InvalidResource,
    Node,
    Program,
)

AREA = Area("bindings")

_COUNT = 1029


@AREA.case()
def resources_follow_binding_numbers_and_not_declarations(backend: Backend) -> None:
    """The numbers have gaps, a local array takes none, and one buffer is never used."""
    buffers = [
        BufferDecl.output("out", 7, U32),
        BufferDecl.local("mine", 1, U32),
        BufferDecl.read("b", 40, U32),
        BufferDecl.read("unused", 3, U8),
        BufferDecl.read("a", 2, U32),
    ]
    code = Program.wrapped(buffers, 64, [put("out", mix(own("a"), own("b")))])
    a, b, out = backend.array([1, 2], U32), backend.array([10, 20], U32), backend.zeros(2, U32)
    for resources in ([a, out, b], [a, a.view(U8), out, b, b]):
        with refused(InvalidProgram, f"{len(resources)} resources for 4 buffers"):
            backend.run([step(code, *resources)])
    expect_bits("out", backend.run([step(code, a, a.view(U8), out, b)], [out])[0], [13, 26])


@AREA.case()
def a_program_may_have_32_buffers_and_32_scalars(backend: Backend) -> None:
    """Each buffer gets its own scalar."""
    names = dict.fromkeys(map(str, range(32)), U64)
    code = program([put(name, Expr.scalar(name)) for name in names], None, names, names)
    arrays = [backend.zeros(9, U64) for _ in names]
    values = [2**63 + number for number in range(32)]
    got = backend.run([step(code, *arrays, scalars=values)], read=arrays)
    expect_bits("the buffers in order", np.concatenate(got), np.repeat(np.array(values, "u8"), 9))


@AREA.case(dtype=(U8, U32, U64), offset=(0, 1), full=lambda dtype, offset: dtype is not U32)
def one_array_at_several_bindings_is_one_buffer(
    backend: Backend, dtype: DataType, offset: int
) -> None:
    """The same program runs on separate arrays first, so that a cache could mix the two up."""
    body = [
        put("a", Expr.add(own("source"), own("source"))),
        put("b", Expr.add(own("b"), own("source"))),
        put("out", Expr.add(own("a"), own("source"))),
    ]
    code = program(body, {"source": dtype}, dict.fromkeys(("a", "b", "out"), dtype))
    mirror = Mirror(backend)
    pairs = [mirror.array(name, _COUNT, dtype) for name in "wxyz"]
    for chosen in ((0, 1, 2, 3), (0, 0, 2, 3), (0, 1, 1, 3), (0, 0, 0, 3), (0, 1, 2, 0), (0,) * 4):

        def model(chosen: tuple[int, ...] = chosen) -> None:
            source, a, b, out = (pairs[at][1][offset:] for at in chosen)
            a[:] = source + source
            b += source
            out[:] = a + source

        steps = [step(code, *(pairs[at][0][offset:] for at in chosen))]
        mirror.check(steps, model, f"with arrays {chosen}")


@AREA.case(["exact_floats"])
def buffers_of_different_types_may_alias(backend: Backend) -> None:
    """A compiler that assumes they cannot gives back the 1."""
    body = [put("u", u32(1)), put("f", Expr.f32(2.0)), put("out", own("u"))]
    code = program(body, writes={"u": U32, "f": F32, "out": U32})
    words, out = backend.zeros(_COUNT, U32), backend.zeros(_COUNT, U32)
    for got in backend.run([step(code, words, words.view(F32), out)], read=[out, words]):
        expect_bits("the word", got, [0x40000000] * _COUNT)


@AREA.case(narrow=(U8, U16, U32), full=lambda narrow: narrow is not U16)
def aliasing_is_defined_on_bytes(backend: Backend, narrow: DataType) -> None:
    """A lane writes its u64, changes the top part through a narrow view, and reads it back."""
    parts = 8 // narrow.itemsize
    top = Expr.add(Expr.mul(GID, u32(parts)), u32(parts - 1))
    body = [
        put("wide", Expr.bitnot(own("wide"))),
        Node.store("narrow", top, Expr.add(Expr.load("narrow", top), Expr.literal(3, narrow))),
        put("out", own("wide")),
    ]
    code = program(body, writes={"wide": U64, "narrow": narrow, "out": U64})
    mirror = Mirror(backend)
    (wide, host), (out, host_out) = (
        mirror.array("wide", _COUNT, U64),
        mirror.array("out", _COUNT, U64),
    )

    def model() -> None:
        host[:] = ~host
        host.view(narrow.numpy)[parts - 1 :: parts] += 3
        host_out[:] = host

    mirror.check([step(code, wide, wide.view(narrow), out, lanes=_COUNT)], model)


@AREA.case()
def overlapping_slices_are_safe_where_no_lanes_race(backend: Backend) -> None:
    """Even lanes write the element that odd lanes, which do nothing, would have read."""
    even = Expr.eq(Expr.bitand(GID, u32(1)), u32(0))
    body = [Node.if_then(even, [put("b", mix(own("a"), own("b"))), put("a", u32(5))])]
    mirror = Mirror(backend)
    x, host = mirror.array("x", 2050)

    def model() -> None:
        host[1::2] += 3 * host[::2]
        host[::2] = 5

    mirror.check([step(program(body, writes={"a": U32, "b": U32}), x, x[1:])], model)


@AREA.case()
def neighbouring_slices_of_one_allocation_stay_apart(backend: Backend) -> None:
    """The seam lies inside a word."""
    code = program([put("dst", Expr.bitnot(own("src")))], {"src": U8}, {"dst": U8})
    mirror = Mirror(backend)
    x, host = mirror.array("x", 2 * _COUNT + 5, U8)

    def model() -> None:
        host[_COUNT : 2 * _COUNT] = ~host[:_COUNT]

    mirror.check([step(code, x[:_COUNT], x[_COUNT : 2 * _COUNT])], model)


@AREA.case()
def a_misaligned_view_is_refused_before_it_reaches_the_device(backend: Backend) -> None:
    """The backend works on."""
    words = backend.array([1, 2, 3], U32)
    with refused(InvalidResource, "a u64 view that starts at byte 4"):
        backend.run(
            [step(program([put("x", Expr.u64(0))], writes={"x": U64}), words[1:].view(U64))]
        )
    expect_bits("words", words.numpy(), [1, 2, 3])


@AREA.case()
def programs_that_differ_in_one_literal_are_told_apart(backend: Backend) -> None:
    """They have one name and run on one array."""
    x = backend.zeros(3, U32)
    for k in (1, 2, 1, 2):
        code = program([put("x", u32(k))], writes={"x": U32})
        expect_bits(f"k = {k}", backend.run([step(code, x)], read=[x])[0], [k] * 3)


@AREA.case(["exact_floats"])
def programs_that_differ_in_the_sign_of_a_zero_are_told_apart(backend: Backend) -> None:
    """The two literals compare equal."""
    x = backend.zeros(3, F32)
    for zero in (0.0, -0.0):
        code = program([put("x", Expr.f32(zero))], writes={"x": F32})
        expect_bits(f"the literal {zero}", backend.run([step(code, x)], read=[x])[0], [zero] * 3)
