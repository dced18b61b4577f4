"""The checker's rules and reports, one at a time, on programs from the builder."""

import tracemalloc

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program

LANE, ZERO, ONE, TWO = Expr.gid_x(), Expr.u32(0), Expr.u32(1), Expr.u32(2)
READ = Node.let("seen", Expr.load("a", ZERO))


@pytest.fixture
def backend():
    with vy.open_backend("reference:check=true") as opened:
        yield opened


@pytest.fixture
def bounded():
    with vy.open_backend("reference:bounds=true") as opened:
        yield opened


def only(lane, *body):
    return Node.if_then(Expr.eq(LANE, Expr.u32(lane)), body)


def store(value):
    return Node.store("a", ZERO, value)


def words(count=1):
    return np.zeros(count, np.uint32)


RACY = {
    "a read, then a write": [only(0, READ), only(1, store(ONE))],
    "a write, then a read": [only(1, store(ONE)), only(0, READ)],
    "the first of many readers writes": [READ, only(0, store(ONE))],
    "the last of many readers writes": [READ, only(63, store(ONE))],
    "a read beside stores of the value that is there": [store(ZERO), only(5, READ)],
    "one of a lane's two values": [only(0, store(ONE), store(TWO)), only(1, store(TWO))],
    "a value that a lane comes back to": [
        only(0, store(ONE), store(TWO), store(ONE)),
        only(1, store(ONE)),
    ],
    "an atomic load and a store": [only(0, Node.atomic("load", "a", ZERO)), only(1, store(ONE))],
    "a failed exchange and a store": [
        only(0, Node.atomic("compare_exchange", "a", ZERO, TWO, ONE)),
        only(1, store(ONE)),
    ],
    "a successful exchange and a read": [
        only(0, Node.atomic("compare_exchange", "a", ZERO, ZERO, ONE)),
        only(1, READ),
    ],
    "a subgroup operation between": [
        only(0, store(ONE)),
        Node.let("sum", Expr.subgroup_add(LANE)),
        only(1, READ),
    ],
}
SOUND = {
    "one lane alone": [only(3, READ, store(ONE), store(TWO), Node.atomic("add", "a", ZERO, ONE))],
    "stores of one value": [store(ONE), store(ONE)],
    "atomics": [Node.atomic("add", "a", ZERO, ONE), Node.atomic("load", "a", ZERO)],
    "an atomic load and a read": [READ, Node.atomic("load", "a", ZERO)],
    "a failed exchange and a read": [READ, Node.atomic("compare_exchange", "a", ZERO, TWO, ONE)],
    "a barrier between": [only(0, store(ONE)), Node.barrier(), READ],
    "stores outside the buffer": [Node.store("a", ONE, LANE), READ],
}


@pytest.mark.parametrize("case", RACY)
def test_unordered_accesses_that_conflict_are_reported(run, case):
    with pytest.raises(vy.CheckFailed, match="a race on element 0 of 'a'"):
        run(RACY[case], 64, a=words())


@pytest.mark.parametrize("case", SOUND)
def test_other_accesses_run_as_they_do_unchecked(run, case):
    with vy.open_backend("reference") as plain:
        assert run(SOUND[case], 64, a=words()) == run(SOUND[case], 64, on=plain, a=words())


def test_floats_are_the_same_value_when_their_stored_bits_are(run):
    body = [store(Expr.load("given", LANE))]
    nans = np.array([0x7FC00001, 0xFFC00000], np.uint32).view(np.float32)
    assert np.isnan(run(body, 2, a=np.zeros(1, np.float32), given=nans)["a"])
    with pytest.raises(vy.CheckFailed, match="The values differ"):
        run(body, 2, a=np.zeros(1, np.float32), given=np.array([0.0, -0.0], np.float32))


def test_a_report_names_both_lanes_and_quotes_both_lines(run, tmp_path):
    source = tmp_path / "source.py"
    source.write_text("first\n    second\n")
    is_last = Expr.eq(Expr.add(LANE, Expr.gid_y()), Expr.u32(299 + 299))
    is_first = Expr.eq(Expr.add(LANE, Expr.gid_y()), ZERO)
    body = [
        Node.if_then(is_last, [Node.let("seen", Expr.load("a", TWO)).at(str(source), 1)]),
        Node.barrier(),
        Node.if_then(is_first, [Node.store("a", TWO, ONE).at(str(source), 2)]),
    ]
    with pytest.raises(vy.CheckFailed) as raised:
        run(body, (300, 300), workgroup=(10, 5), a=words(3))
    assert raised.value.message.splitlines() == [
        "step 0 (program): a race on element 2 of 'a'.",
        f"  write of a[2] by lane (0, 0) in workgroup (0, 0), at {source}:2",
        "    second",
        f"  read of a[2] by lane (299, 299) in workgroup (29, 59), at {source}:1",
        "    first",
        "Nothing within a step orders lanes of different workgroups.",
    ]
    assert "a later step" in raised.value.fix


def test_equal_programs_are_reported_at_their_own_lines(run):
    for line in (3, 9):
        with pytest.raises(vy.CheckFailed, match=rf"copy\.py:{line}\n"):
            run([store(LANE).at("copy.py", line)], 2, a=words())


def test_steps_and_rounds_never_race(backend):
    is_my_turn = Expr.eq(LANE, Expr.round_index())
    body = [Node.if_then(is_my_turn, [store(Expr.add(Expr.load("a", ZERO), ONE))])]
    program = Program.wrapped([BufferDecl.read_write("a", 0, vy.u32)], 2, body)
    total = backend.zeros(1, vy.u32)
    step = vy.ResidentDispatchStep(program, [total], lanes=8)
    assert backend.run([step, vy.repeat([step], 8)], read=[total])[0] == 9


INDEX = Expr.var("i")
NOT_OWN_INDICES = {
    "a narrow cast": [Node.store("a", Expr.cast(LANE, vy.u8), LANE)],
    "an assigned variable": [
        Node.let("i", LANE),
        Node.loop("k", ZERO, TWO, [Node.store("a", INDEX, LANE), Node.assign("i", ZERO)]),
    ],
    "a reused name": [
        only(0, Node.let("i", LANE), Node.store("a", INDEX, ONE)),
        only(1, Node.let("i", ZERO), Node.store("a", INDEX, TWO)),
    ],
}


@pytest.mark.parametrize("case", NOT_OWN_INDICES)
def test_an_index_that_only_resembles_the_lanes_own_is_checked(run, case):
    with pytest.raises(vy.CheckFailed, match="a race"):
        run(NOT_OWN_INDICES[case], 512, a=words(512))


@pytest.mark.parametrize("workgroup", [(2, 1), (2, 2)])
def test_lanes_of_different_rows_race_on_their_gid_x(run, workgroup):
    with pytest.raises(vy.CheckFailed, match="a race"):
        run([Node.store("a", LANE, Expr.gid_y())], (2, 2), workgroup=workgroup, a=words(2))


@pytest.mark.parametrize(("start", "dtype"), [(1, vy.u32), (0, vy.u8)])
def test_a_map_races_when_its_bindings_overlap_out_of_step(backend, start, dtype):
    buffers = [BufferDecl.read("src", 0, dtype), BufferDecl.output("dst", 1, vy.u32)]
    body = [Node.store("dst", LANE, Expr.cast(Expr.load("src", LANE), vy.u32))]
    data = backend.zeros(8, vy.u32)
    resources = [data[start:].view(dtype), data]
    with pytest.raises(vy.CheckFailed, match="'src' and 'dst' share these bytes") as raised:
        backend.run(
            [vy.ResidentDispatchStep(Program.wrapped(buffers, 4, body), resources, lanes=4)]
        )
    assert "do not overlap" in raised.value.fix


def test_a_few_lanes_over_a_huge_buffer_need_little_memory(backend):
    index = Expr.mul(Expr.rem(LANE, Expr.u32(255)), Expr.u32(1 << 18))
    buffers = [BufferDecl.output("a", 0, vy.u32)]
    program = Program.wrapped(buffers, 64, [Node.store("a", index, LANE)])
    step = vy.ResidentDispatchStep(program, [backend.zeros(1 << 26, vy.u32)], lanes=256)
    tracemalloc.start()
    with pytest.raises(vy.CheckFailed, match=r"(?s)lane 0 .*lane 255 "):
        backend.run([step])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


@pytest.mark.parametrize("buffer", ["a", "tile", "own"])
@pytest.mark.parametrize(
    ("index", "shown"),
    [(Expr.i8(-1), -1), (Expr.u8(4), 4), (Expr.u64(2**64 - 1), 2**64 - 1), (LANE, 4)],
)
def test_any_access_outside_any_buffer_is_reported(run, bounded, buffer, index, shown):
    scratch = [BufferDecl.workgroup("tile", 4, vy.u32), BufferDecl.local("own", 4, vy.u32)]
    accesses = [Node.let("seen", Expr.load(buffer, index)), Node.store(buffer, index, ONE)]
    accesses += [Node.atomic("add", buffer, index, ONE)] * (buffer != "own")
    for node in accesses:
        with pytest.raises(vy.OutOfBounds, match="leave out bounds=true") as raised:
            run(
                [only(4, node.at("k.py", 7))],
                6,
                workgroup=3,
                on=bounded,
                scratch=scratch,
                a=words(4),
            )
        assert raised.value.message.splitlines() == [
            f"{buffer}[{shown}] is outside {buffer!r}, whose shape is (4,).",
            "In step 0 (program), lane 4, at k.py:7",
        ]


def test_each_option_makes_only_its_own_check(run, bounded):
    racing, straying = [store(LANE)], [Node.store("a", LANE, ONE)]
    assert run(racing, 2, on=bounded, a=words())["a"] in (0, 1)
    assert run(straying, 2, a=words())["a"] == 1
    with vy.open_backend("reference:check=true,bounds=true") as both:
        for body, cause in ((racing, "a race"), (straying, "is outside")):
            with pytest.raises(vy.CheckFailed, match=cause):
                run(body, 2, on=both, a=words())
