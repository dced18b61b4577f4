"""Which programs are valid, and how large they may be."""

import pickle

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl

ONE, HALF, TRUE, LANE = Expr.u32(1), Expr.f32(0.5), Expr.bool(True), Expr.gid_x()
BUFFERS = [
    BufferDecl.read("in", 0, vy.u32),
    BufferDecl.output("out", 1, vy.u32),
    BufferDecl.output("real", 2, vy.f32),
    BufferDecl.output("small", 3, vy.u8),
    BufferDecl.local("own", 2, vy.u32),
]


def build(*body):
    return Program.wrapped(BUFFERS, 64, body)


def let(value):
    return Node.let("v", value)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([let(Expr.add(ONE, Expr.i32(1)))], "is i32, but must be u32"),
        ([let(Expr.add(TRUE, TRUE))], "add is bool"),
        ([let(Expr.sqrt(ONE))], "must be f32 or f64"),
        ([let(Expr.rem(HALF, HALF))], "rem is f32"),
        ([let(Expr.shl(ONE, HALF))], "Operand 2 of shl"),
        ([let(Expr.lt(TRUE, TRUE))], "lt is bool"),
        ([let(Expr.and_(ONE, ONE))], "must be bool"),
        ([let(Expr.select(ONE, ONE, ONE))], "Operand 1 of select"),
        ([let(Expr.select(TRUE, ONE, HALF))], "Operand 3 of select"),
        ([let(Expr.bitcast(ONE, vy.f64))], "bitcast"),
        ([let(Expr.bitcast(ONE, vy.bool_))], "bitcast"),
        ([let(Expr.subgroup_add(HALF))], "subgroup_add is f32"),
        ([let(Expr.load("in", HALF))], "index is f32"),
        ([let(Expr.load("gone", ONE))], "no buffer 'gone'"),
        ([let(Expr.buffer_len("gone"))], "no buffer 'gone'"),
        ([let(Expr.scalar("gone"))], "no scalar 'gone'"),
        ([let(Expr.var("v"))], "no variable 'v'"),
        ([let(7)], "where an expression should"),
        ([[let(ONE)]], "where a statement should"),
        ([let(ONE), let(ONE)], "in use"),
        ([let(ONE), Node.assign("v", HALF)], "is f32, but must be u32"),
        ([Node.if_then(TRUE, [let(ONE)]), Node.assign("v", ONE)], "no variable 'v'"),
        ([Node.loop("k", ONE, ONE, []), let(Expr.var("k"))], "no variable 'k'"),
        ([Node.loop("k", ONE, ONE, [Node.assign("k", ONE)])], "loop counter"),
        ([Node.loop("k", HALF, HALF, [])], "start is f32"),
        ([Node.loop("k", ONE, Expr.i32(3), [])], "stop is i32"),
        ([Node.if_then(ONE, [])], "condition is u32"),
        ([Node.while_(ONE, [])], "condition is u32"),
        ([Node.while_(TRUE, []), Node.break_()], "outside any loop"),
        ([Node.if_then(TRUE, [Node.continue_()])], "outside any loop"),
        ([Node.store("in", ONE, ONE)], "read-only"),
        ([Node.store("out", ONE, HALF)], "is f32, but must be u32"),
        ([Node.store("out", TRUE, ONE)], "index is bool"),
        ([Node.atomic("add", "in", ONE, ONE)], "read-only"),
        ([Node.atomic("add", "own", ONE, ONE)], "local"),
        ([Node.atomic("add", "small", ONE, Expr.u8(1))], "u8"),
        ([Node.atomic("xor", "real", ONE, HALF)], "f32"),
        ([Node.atomic("nand", "out", ONE, ONE)], "no statement 'atomic_nand'"),
        ([Node.atomic("compare_exchange", "out", ONE, ONE)], "2 operands"),
        ([let(Expr("add", (ONE, ONE), "stray"))], "takes no name"),
    ],
)
def test_a_broken_rule_is_refused_with_its_cause(body, cause):
    with pytest.raises(vy.InvalidProgram, match=cause):
        build(*body)


@pytest.mark.parametrize(
    ("expr", "dtype"),
    [
        (Expr.shl(Expr.u8(1), Expr.i64(3)), vy.u8),
        (Expr.popcount(Expr.i16(1)), vy.i16),
        (Expr.eq(TRUE, TRUE), vy.bool_),
        (Expr.is_nan(HALF), vy.bool_),
        (Expr.cast(TRUE, vy.f64), vy.f64),
        (Expr.bitcast(HALF, vy.i32), vy.i32),
        (Expr.load("real", Expr.i8(-1)), vy.f32),
        (Expr.buffer_len("real"), vy.u32),
        (Expr.round_index(), vy.u32),
        (Expr.subgroup_ballot(TRUE), vy.u64),
        (Expr.subgroup_shuffle(HALF, ONE), vy.f32),
    ],
)
def test_an_expression_gets_the_type_of_its_operator(expr, dtype):
    assert build(let(expr)).body[0].args[0].dtype is dtype


def test_a_name_is_free_again_after_its_block_even_for_another_type():
    copy = Node.let("w", Expr.var("v"))
    program = build(Node.if_then(TRUE, [let(ONE), copy]), let(HALF), copy)
    assert program.body[0].blocks[0][1].args[0].dtype is vy.u32
    assert program.body[2].args[0].dtype is vy.f32


def test_a_refusal_quotes_the_file_and_line():
    with pytest.raises(vy.InvalidProgram, match=r"relax\.py:12: "):
        build(Node.store("in", ONE, ONE).at("relax.py", 12))


@pytest.mark.parametrize(
    ("dtype", "value", "bits"),
    [
        (vy.i8, -128, 0x80),
        (vy.u64, 2**64 - 1, 2**64 - 1),
        (vy.f32, -0.0, 0x80000000),
        (vy.f32, -float("nan"), 0x7FC00000),
        (vy.f32, 2.0**-149, 1),
        # Just above a tie: rounding to f64 first would land on the tie and then go down.
        (vy.f32, 2**60 + 2**36 + 1, 0x5D800001),
        (vy.f32, -(2**60 + 2**36 + 1), 0xDD800001),
        (vy.f64, np.float32(1.5), 0x3FF8000000000000),
        (vy.bool_, np.True_, 1),
    ],
)
def test_a_literal_has_the_bits_of_its_value(dtype, value, bits):
    assert Expr.literal(value, dtype).bits == bits


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(vy.u8, 256), (vy.u32, -1), (vy.i64, 2**63), (vy.u32, 1.5), (vy.f32, 1e39), (vy.bool_, 2)],
)
def test_a_literal_that_does_not_fit_is_refused(dtype, value):
    with pytest.raises(vy.InvalidProgram, match="literal"):
        Expr.literal(value, dtype)


@pytest.mark.parametrize(
    ("buffers", "scalars"),
    [
        ([BufferDecl.read("a", 0, vy.u8), BufferDecl.workgroup("a", 1, vy.u8)], []),
        ([BufferDecl.read("a", 0, vy.u8), BufferDecl.read("b", 0, vy.u8)], []),
        ([], [ScalarDecl("a", vy.u8), ScalarDecl("a", vy.f32)]),
    ],
)
def test_a_name_or_binding_is_declared_once(buffers, scalars):
    with pytest.raises(vy.InvalidProgram, match="its own"):
        Program.wrapped(buffers, 1, [], scalars)


def leave_if(condition):
    return Node.if_then(condition, [Node.return_()])


@pytest.mark.parametrize(
    "before",
    [
        [leave_if(Expr.lt(LANE, ONE))],
        [let(Expr.load("in", Expr.local_id_x())), leave_if(Expr.lt(Expr.var("v"), ONE))],
        [Node.loop("k", ONE, LANE, [Node.return_()])],
        [leave_if(Expr.lt(LANE, ONE)), leave_if(Expr.lt(Expr.workgroup_id_x(), ONE))],
    ],
)
def test_a_return_that_depends_on_the_lane_is_refused_before_a_barrier(before):
    with pytest.raises(vy.InvalidProgram, match="never reach the barrier"):
        build(*before, Node.barrier())


@pytest.mark.parametrize(
    "body",
    [
        [leave_if(Expr.lt(Expr.workgroup_id_x(), ONE)), Node.barrier()],
        [leave_if(Expr.lt(Expr.gid_y(), ONE)), Node.barrier()],
        [Node.barrier(), leave_if(Expr.lt(LANE, ONE))],
        [let(LANE), Node.assign("v", ONE), leave_if(Expr.lt(Expr.var("v"), ONE)), Node.barrier()],
        [
            Node.if_then(
                Expr.lt(Expr.workgroup_id_x(), ONE), [leave_if(Expr.lt(LANE, ONE)), Node.return_()]
            ),
            Node.barrier(),
        ],
    ],
)
def test_a_barrier_that_all_lanes_or_none_reach_is_accepted(body):
    assert build(*body).runs_whole_workgroups


def chain(depth):
    expr = LANE
    for _ in range(depth - 1):
        expr = Expr.add(expr, expr)
    return expr


def nest(levels, node):
    for _ in range(levels):
        node = Node.while_(TRUE, [node])
    return node


def with_nodes(count):
    pairs, spare = divmod(count, 2)
    return build(let(ONE), *[Node.assign("v", ONE)] * (pairs - 1), *[Node.return_()] * spare)


LIMITS = {
    "nodes": (100_000, with_nodes),
    "nesting": (64, lambda n: build(Node.barrier(), nest(n, let(chain(256))))),
    "depth": (256, lambda n: build(let(chain(n)))),
    "buffers": (
        32,
        lambda n: Program.wrapped([BufferDecl.read(str(k), k, vy.u8) for k in range(n)], 1, []),
    ),
    "scalars": (
        64,
        lambda n: Program.wrapped([], 1, [], [ScalarDecl(str(k), vy.u8) for k in range(n)]),
    ),
    "local bytes": (1024, lambda n: Program.wrapped([BufferDecl.local("a", n, vy.u8)], 1, [])),
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", LIMITS)
def test_a_program_at_a_limit_survives_json_and_pickle(limit):
    most, make = LIMITS[limit]
    program = make(most)
    again = pickle.loads(pickle.dumps(program))
    assert {program: "found"}[again] == "found"


@pytest.mark.parametrize("limit", LIMITS)
def test_a_program_past_a_limit_is_refused_with_the_limit(limit):
    most, make = LIMITS[limit]
    with pytest.raises(vy.InvalidProgram, match=f"{most}|{most:,}"):
        make(most + 1)


def test_depth_counts_the_longest_way_to_a_shared_expression():
    deep = chain(255)
    with pytest.raises(vy.InvalidProgram, match="256 deep"):
        build(let(Expr.add(deep, Expr.neg(deep))))


def test_far_too_deep_is_refused_without_exhausting_the_stack():
    for node in (let(chain(5000)), nest(5000, Node.break_())):
        with pytest.raises(vy.InvalidProgram, match="deep"):
            build(node)


def test_exponentially_shared_statements_are_refused_without_being_expanded():
    node = Node.return_()
    for _ in range(60):
        node = Node.if_then_else(TRUE, [node], [node])
    with pytest.raises(vy.InvalidProgram, match="100,000"):
        build(node)


def test_a_statement_with_very_many_parts_is_refused_without_being_walked():
    for node in (Node("let", "v", (ONE,) * 50_000), Node("if", blocks=((),) * 50_000)):
        with pytest.raises(vy.InvalidProgram, match="malformed"):
            build(*[node] * 50_000)


def test_resources_follow_binding_numbers_and_workgroup_memory_takes_none(sample):
    plan = vy.BindingPlan.of(sample)
    assert plan.required_handles == 3
    assert [buffer.binding for buffer in plan.bindings] == [0, 3, 7]
    assert plan.shared_indices == (1,)
