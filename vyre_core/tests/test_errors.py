"""The error family, and wrong Python values given to public functions."""

import pickle

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ResidentDispatchStep, ResidentReadRange

KINDS = [
    "InvalidProgram",
    "InvalidLaunch",
    "InvalidResource",
    "InvalidInput",
    "Unsupported",
    "OutOfMemory",
    "CompileFailed",
    "DispatchFailed",
    "DeviceLost",
    "BackendUnavailable",
    "CheckFailed",
]

ONE = Expr.u32(1)
EMPTY = Program.wrapped([], 1, [])
WRONG = [
    None,
    object(),
    "text",
    b"abc",
    -1,
    1.5,
    slice(1),
    10**5000,
    [10**5000],
    [[None]],
    {"a": 1},
    list(range(10_000)),
    np.broadcast_to(1.5, ()),
    np.array(["a", "b"]),
    np.zeros((2, 2), "M8[s]"),
    int,
    vy.u32,
    ONE,
    vy.Step(),
]


@pytest.mark.parametrize("name", KINDS)
def test_an_error_ends_with_its_fix_and_survives_pickling(name):
    error = pickle.loads(pickle.dumps(getattr(vy, name)("It broke.", "mend it.")))
    assert isinstance(error, vy.BackendError)
    assert (type(error).__name__, error.fix) == (name, "mend it.")
    assert str(error) == "It broke.\nFix: mend it."


def check_refusals(call, errors):
    """Every wrong value is refused briefly, unless it happens to suit the argument."""
    refusals = []
    for value in WRONG:
        try:
            call(value)
        except errors as error:
            refusals.append(error)
    assert len(refusals) >= len(WRONG) - 5
    assert all(error.fix and len(str(error)) < 500 for error in refusals)


def holding(node):
    return Program.wrapped([BufferDecl.output("out", 0, vy.u32)], 1, [node]).to_json()


@pytest.mark.parametrize(
    "call",
    [
        lambda v: BufferDecl.read(v, 0, vy.u32),
        lambda v: BufferDecl.read("a", v, vy.u32),
        lambda v: BufferDecl.read("a", 0, v),
        lambda v: BufferDecl("a", v, vy.u32, 0),
        lambda v: BufferDecl.workgroup("a", v, vy.u32),
        lambda v: BufferDecl.read("a", 0, vy.u32).with_count(v),
        lambda v: vy.ScalarDecl(v, vy.u32),
        lambda v: Expr.u32(v),
        lambda v: Expr.f64(v),
        lambda v: Expr.cast(ONE, v),
        lambda v: Expr.add(v),
        lambda v: Expr.gid_x(v),
        lambda v: holding(v),
        lambda v: holding(Node(v)),
        lambda v: holding(Node("let", "v", v)),
        lambda v: holding(Node("if", "", (ONE,), v)),
        lambda v: holding(Node("return", location=v)),
        lambda v: holding(Node.let("v", Expr(v))),
        lambda v: holding(Node.let("v", Expr("literal", bits=v, _stated=vy.u32))),
        lambda v: holding(Node.let(v, ONE)),
        lambda v: holding(Node.let("v", Expr.neg(v))),
        lambda v: holding(Node.let("v", Expr.var(v))),
        lambda v: holding(Node.let("v", Expr.load(v, ONE))),
        lambda v: holding(Node.assign(v, ONE)),
        lambda v: holding(Node.store(v, ONE, ONE)),
        lambda v: holding(Node.loop(v, ONE, ONE, [])),
        lambda v: holding(Node.if_then(Expr.bool(True), v)),
        lambda v: holding(Node.atomic(v, "out", ONE)),
        lambda v: holding(Node.atomic("load", "out", ONE, result=v)),
        lambda v: holding(Node.return_().at(v, 1)),
        lambda v: holding(Node.return_().at("file", v)),
        lambda v: Program.wrapped(v, 1, []),
        lambda v: Program.wrapped([], v, []),
        lambda v: Program.wrapped([], 1, v),
        lambda v: Program.wrapped([], 1, [], v),
        lambda v: Program.wrapped([], 1, [], name=v),
        vy.BindingPlan.of,
    ],
)
def test_a_wrong_value_in_a_program_is_an_invalid_program(call):
    check_refusals(call, vy.InvalidProgram)


@pytest.mark.parametrize(
    ("call", "errors"),
    [
        (lambda b, x, v: vy.Backend(v), vy.BackendUnavailable),
        (lambda b, x, v: Program.from_json(v), vy.InvalidInput),
        (lambda b, x, v: vy.open_backend([v]), vy.InvalidInput),
        (lambda b, x, v: vy.param(v), vy.InvalidLaunch),
        (lambda b, x, v: b.allocate_resident(v), (vy.InvalidResource, vy.OutOfMemory)),
        (lambda b, x, v: b.upload_resident(v, b""), vy.InvalidResource),
        (lambda b, x, v: b.upload_resident(x, v), (vy.InvalidInput, vy.InvalidResource)),
        (lambda b, x, v: b.upload_resident(x, b"", v), vy.InvalidResource),
        (lambda b, x, v: b.download_resident(v), vy.InvalidResource),
        (lambda b, x, v: b.free_resident(v), vy.InvalidResource),
        (lambda b, x, v: b.zeros(v, vy.u8), vy.InvalidInput),
        (lambda b, x, v: b.zeros(1, v), vy.InvalidInput),
        (lambda b, x, v: b.array(v), vy.InvalidInput),
        (lambda b, x, v: x.upload(v), vy.InvalidInput),
        (lambda b, x, v: x.view(v), vy.InvalidInput),
        (lambda b, x, v: x.reshape(v), vy.InvalidResource),
        (lambda b, x, v: x[v], vy.InvalidResource),
        (lambda b, x, v: b.run(v), vy.InvalidLaunch),
        (lambda b, x, v: b.run([v]), vy.InvalidLaunch),
        (lambda b, x, v: b.prepare([v]), vy.InvalidLaunch),
        (lambda b, x, v: b.run([], v), (vy.InvalidLaunch, vy.InvalidResource)),
        (lambda b, x, v: b.run([], [v]), vy.InvalidResource),
        (lambda b, x, v: b.run([], [ResidentReadRange(v, 0, 1)]), vy.InvalidResource),
        (lambda b, x, v: b.run([], [ResidentReadRange(x, v, 1)]), vy.InvalidResource),
        (lambda b, x, v: b.run([vy.repeat(v, 1)]), vy.InvalidLaunch),
        (lambda b, x, v: b.run([vy.repeat([], v)]), vy.InvalidLaunch),
        (lambda b, x, v: b.run([vy.repeat([], 1, v)]), vy.InvalidResource),
        (lambda b, x, v: b.run([vy.fill(v, 0)]), vy.InvalidResource),
        (lambda b, x, v: b.run([vy.fill(x, v)]), vy.InvalidLaunch),
        (lambda b, x, v: b.run([vy.copy(v, x)]), vy.InvalidResource),
        (lambda b, x, v: b.run([ResidentDispatchStep(v, [])]), vy.InvalidProgram),
        (lambda b, x, v: b.run([ResidentDispatchStep(EMPTY, [], scalars=v)]), vy.InvalidLaunch),
        (lambda b, x, v: b.run([ResidentDispatchStep(EMPTY, [], lanes=v)]), vy.InvalidLaunch),
        (lambda b, x, v: b.run([ResidentDispatchStep(EMPTY, [], limit=v)]), vy.InvalidResource),
        (
            lambda b, x, v: b.dispatch_resident_sequence_read_ranges_into([], [x], [v]),
            vy.InvalidInput,
        ),
    ],
)
def test_a_wrong_value_in_a_call_gets_its_own_error_and_changes_nothing(mock, driver, call, errors):
    x = mock.zeros(1, vy.u32)
    check_refusals(lambda value: call(mock, x, value), errors)
    assert not driver.calls("launch")
    assert mock.stats().live_bytes == 4
    assert len(driver.live) == 1


def test_steps_in_a_set_are_refused_because_they_have_no_order(mock):
    with pytest.raises(vy.InvalidLaunch, match="not a set"):
        mock.run({vy.repeat([], 1), vy.repeat([], 2)})


def test_an_empty_shape_that_numpy_cannot_hold_is_refused(mock):
    with pytest.raises(vy.InvalidInput, match="too large"):
        mock.zeros((0, 2**40, 2**40), vy.u8)
