"""Failed checks, prints and repeats that must settle, as core brings them to the host.

The conformance suite has what every backend must show.
"""

import gc
import json
import weakref

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.runtime import log

Words, Results = vy.Read[vy.i32], vy.Write[vy.i32]


@pytest.fixture(params=[None, "plain", "gpu", "cpu"])
def any_backend(request):
    with vy.open_backend("reference", lower=request.param, optimize=bool(request.param)) as opened:
        yield opened


@vy.kernel
def gather(a: Words, where: Words, out: Results):
    i = vy.index()
    out[i] = a[where[i]]


def gathering(backend, *where):
    a, out = backend.array(np.arange(10, 14, dtype=np.int32)), backend.zeros(len(where), vy.i32)
    return gather.step(a, backend.array(where, vy.i32), out, over=out), out


def test_an_index_that_was_meant_to_wrap_is_an_error_whose_fix_works(any_backend):
    @vy.kernel
    def rotate(a: Words, out: Results):
        i = vy.index()
        out[i] = a[i - 1]

    @vy.kernel
    def mended(a: Words, out: Results):
        i = vy.index()
        out[i] = vy.wrapped(a)[i - 1]

    a, out = any_backend.array([1, 2, 3], vy.i32), any_backend.zeros(3, vy.i32)
    rotate(a, out)
    with pytest.raises(
        IndexError, match=r"a\[-1\] is outside 'a', whose shape is \(3,\)"
    ) as caught:
        out.numpy()
    assert "step 0 (rotate), lane 0, at " in caught.value.message
    assert caught.value.message.endswith("\n    out[i] = a[i - 1]")
    assert "vy.wrapped(a)" in caught.value.fix
    mended(a, out)
    assert out.numpy().tolist() == [3, 1, 2]


def test_a_negative_index_in_a_variable_does_not_count_from_the_end(any_backend):
    @vy.kernel
    def final(a: Words, out: Results):
        last = -1
        out[0] = a[last]

    a = any_backend.zeros(3, vy.i32)
    with pytest.raises(vy.OutOfBounds, match=r"a\[-1\]"):
        any_backend.run([final.step(a, a[:1], lanes=1)], read=[a])


def test_lanes_in_the_arrays_order_fall_outside_it(any_backend):
    @vy.kernel
    def ones(a: vy.Write2[vy.i32]):
        a[vy.gid_y(), vy.gid_x()] = 1

    a = any_backend.zeros((2, 4), vy.i32)
    with pytest.raises(
        vy.OutOfBounds, match=r"a\[[23], [01]\] is outside 'a', whose shape is \(2, 4"
    ):
        any_backend.run([ones.step(a, lanes=a.shape)], read=[a])


def test_a_cached_launch_that_fails_while_it_waits_is_not_run_twice():
    @vy.kernel
    def tally(a: Words, calls: vy.ReadWrite[vy.i32], at: vy.i32):
        calls[0] += 1
        print(end="")
        calls[1] = a[at]

    with vy.open_backend("reference") as backend:
        a, calls = backend.zeros(2, vy.i32), backend.zeros(2, vy.i32)
        for _ in range(3):
            tally(a, calls, 0, lanes=1)
        with pytest.raises(vy.OutOfBounds):
            tally(a, calls, 2, lanes=1)
        assert calls.numpy()[0] == 4


def test_a_failure_leaves_borrowed_memory_as_it_was(any_backend):
    out = np.full(2, 7, np.int32)
    with pytest.raises(vy.OutOfBounds):
        any_backend.run([gather.step(np.int32([1, 2]), np.int32([0, 2]), out)])
    assert out.tolist() == [7, 7]


def test_leaving_a_block_by_an_exception_keeps_that_exception():
    backend = vy.open_backend("reference", lower="plain")
    backend.run([gathering(backend, 9)[0]])
    with pytest.raises(KeyError), backend:
        raise KeyError


def test_a_failure_keeps_no_array_alive(any_backend):
    gc.disable()
    try:
        step, out = gathering(any_backend, 9)
        alive = weakref.ref(out)
        try:
            any_backend.run([step], read=[out])
        except vy.OutOfBounds:
            del step, out
        assert alive() is None
    finally:
        gc.enable()


def test_plans_that_nothing_waits_for_are_not_remembered_without_end(monkeypatch):
    monkeypatch.setattr(log, "_MOST_PLANS", 3)
    with vy.open_backend("reference", lower="plain") as backend:
        for length in range(1, 8):
            backend.run([gathering(backend, *[0] * length)[0]])
        assert backend.stats().waits == 2


def test_the_log_is_in_no_counter(any_backend):
    step, out = gathering(any_backend, 3, 0)
    before = any_backend.stats()
    assert any_backend.run([step], read=[out])[0].tolist() == [13, 10]
    after = any_backend.stats()
    assert (after.live_bytes, after.waits, after.bytes_downloaded) == (before.live_bytes, 1, 8)
    assert "Reads: 8 bytes in 1 ranges" in any_backend.explain([step], read=[out])


def test_steps_that_differ_in_place_share_their_code():
    with vy.open_backend("reference", lower="plain") as backend:
        (good, out), (bad, _) = gathering(backend, 0), gathering(backend, 4)
        with pytest.raises(vy.OutOfBounds, match=r"step 40 \(gather\)"):
            backend.run([good] * 40 + [bad, good], read=[out])
        assert backend.stats().compiles == 1


@vy.kernel
def halve(x: vy.ReadWrite[vy.f32], moved: vy.Write[vy.u32]):
    i = vy.index()
    if x[i] > 1:
        x[i] /= 2
        moved[0] = 1


def test_a_solver_that_runs_out_of_rounds_says_so_and_keeps_its_arrays(any_backend):
    x, moved, rounds = np.float32([64]), *(any_backend.zeros(1, vy.u32) for _ in range(2))
    with pytest.raises(vy.NotSettled, match=r"step 0 \(repeat\).* after all 3 rounds"):
        any_backend.run([vy.repeat([halve.step(x, moved)], 3, moved, rounds)])
    assert (x[0], int(rounds), int(moved)) == (8, 3, 1)
    any_backend.run([vy.repeat([halve.step(x, moved)], 1, moved, may_run_out=True)])
    any_backend.run([vy.repeat([halve.step(x, moved)], while_set=moved, rounds=rounds)])
    assert (x[0], int(rounds)) == (1, 3)


def test_a_repeat_needs_an_end():
    with pytest.raises(vy.InvalidLaunch, match="never end"):
        vy.repeat([])


def test_printed_text_stays_text(backend, capsys):
    name = "{0.__class__} %s \\n"

    @vy.kernel
    def show(a: vy.Read[vy.f32]):
        print(name, f"{{}} {name!r:>24} {a[0]=} {a.shape} {a[0]:+.{2}e}", sep="{", end="}")

    show(backend.array([0.1], vy.f32))
    wanted = f"{name}{{{{}} {name!r:>24} a[0]=0.1 (1,) +1.00e-01}}"
    assert capsys.readouterr().out == wanted


@pytest.mark.parametrize("template", ["{0.real}", "{!r}", "{:99999}", "{:c}", "{} {}", "{", "{:s}"])
def test_a_stored_template_that_could_do_more_than_show_a_number_is_refused(template):
    program = vy.Program.wrapped([], 1, [vy.Node("print", "{}", (vy.Expr.gid_x(),))])
    stored = json.loads(program.to_json())
    stored["nodes"][-1]["name"] = template
    with pytest.raises(vy.InvalidProgram, match="cannot be formatted"):
        vy.Program.from_json(json.dumps(stored))


def test_only_a_lone_access_can_be_checked():
    i = vy.Expr.gid_x()
    nested = vy.Expr.load("a", vy.Expr.load("a", i))
    for value in (i, nested):
        node = vy.Node("let", "x", (value,), checked=True)
        with pytest.raises(vy.InvalidProgram, match="malformed"):
            vy.Program.wrapped([vy.BufferDecl.read("a", 0, vy.u32)], 1, [node])


def test_the_optimiser_drops_no_check_of_a_driver_that_takes_programs_as_written():
    @vy.kernel
    def add(x: vy.ReadWrite[vy.i32], terms: Words):
        x[vy.index()] += terms[vy.index()]

    with vy.open_backend("reference", optimize=True) as backend:
        x, enough, too_few = (backend.zeros(size, vy.i32) for size in (4, 4, 3))
        assert "fused\n" in backend.explain([add.step(x, enough, over=x)] * 2) + "\n"
        with pytest.raises(vy.OutOfBounds, match=r"terms\[3\]"):
            backend.run([add.step(x, too_few, over=x)] * 2, [x])


def test_a_call_after_a_failure_prints_nothing(any_backend, capsys):
    @vy.kernel
    def say(a: Words):
        print("went on with", a[vy.index()])

    step, out = gathering(any_backend, 9)
    any_backend.run([step])
    with pytest.raises(vy.OutOfBounds):
        say(out)
    assert capsys.readouterr().out == ""
    say(any_backend.array([5], vy.i32))
    assert capsys.readouterr().out == "went on with 5\n"


@pytest.mark.parametrize("word", ["flag", "rounds"])
def test_a_word_that_a_later_repeat_takes_over_excuses_no_earlier_one(any_backend, word):
    flag, other, rounds = (any_backend.zeros(1, vy.u32) for _ in range(3))
    runs_out = vy.repeat([vy.fill(flag, 1)], 3, flag, rounds)
    words = {"while_set": flag} if word == "flag" else {"while_set": other, "rounds": rounds}
    settles = vy.repeat([vy.fill(other, 0)], 3, **words)
    read = [flag if word == "flag" else rounds]
    with pytest.raises(vy.NotSettled, match="step 0"):
        any_backend.run([runs_out, settles], read)
    assert any_backend.run([settles, runs_out], read)[0][0] == (1 if word == "flag" else 3)


def test_a_failure_that_numpy_swallows_is_raised_by_the_next_wait(any_backend):
    step, out = gathering(any_backend, 0, 9)
    for wait in (out.numpy, any_backend.synchronize):
        any_backend.run([step])
        assert not np.array_equal(out, [10, 0])
        with pytest.raises(vy.OutOfBounds, match=r"a\[9\]"):
            wait()
        assert out.numpy().shape == (2,)


def test_an_empty_array_is_not_told_to_be_clamped(backend):
    @vy.kernel
    def first(a: Words, out: Results):
        out[0] = vy.clamped(a)[0]

    first(backend.zeros(0, vy.i32), backend.zeros(1, vy.i32), shape=1)
    with pytest.raises(vy.OutOfBounds, match=r"no edge to clamp or wrap to, use vy.padded\(a, 0\)"):
        backend.synchronize()
