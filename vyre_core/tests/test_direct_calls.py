"""Helpers that Python calls, on numbers and NumPy arrays."""

import numpy as np
import pytest

import vyre_core as vy

OFFSET = 1


@vy.func
def lerp(a: vy.f32, b: vy.f32, t: vy.f32 = 0.5) -> vy.f32:
    return a + t * (b - a)


@vy.func
def bump(x: vy.f32) -> vy.f32:
    if x < 0:
        return vy.sqrt(-x)
    return vy.fma(vy.exp(-x), vy.sin(x), lerp(x, 0.1))


@vy.func
def twice(x):
    return x + x


@vy.func
def at(table, i):
    return table[i]


@vy.func
def tally(counts: vy.ReadWrite[vy.u32], k: vy.i32):
    vy.atomic_add(counts, k, 1)


def assert_bits(found, expected):
    assert type(found) is type(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def test_numbers_are_worked_out_in_the_declared_type():
    a, b, t = np.float32([0.1, 0.7, 0.3])
    assert_bits(lerp(0.1, 0.7, 0.3), a + t * (b - a))
    assert_bits(lerp(t=np.float64(0.3), b=b, a=0.1), a + t * (b - a))
    assert_bits(lerp(1, 2), np.float32(1.5))


def test_branches_and_maths_give_the_bits_of_a_kernel(backend):
    @vy.kernel
    def apply(x: vy.ReadWrite[vy.f32]):
        x[vy.gid_x()] = bump(x[vy.gid_x()])

    host = np.linspace(-3, 9, 300, dtype=np.float32)
    apply(x := backend.array(host))
    assert_bits(bump(host), x.numpy())
    assert_bits(bump(float(host[200])), x.numpy()[200])


@pytest.mark.parametrize("shape", [(0,), (2, 1), (2, 1, 2, 3)])
def test_arrays_for_numbers_broadcast_as_in_numpy(shape):
    a = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    b = np.float32([1, 5, 7, 9, 2, 3])[::-2] if a.size else np.float32([1])
    assert_bits(lerp(a, b, 0.25), a + np.float32(0.25) * (b - a))


def test_a_parameter_without_a_type_takes_its_arguments():
    assert_bits(twice(np.uint8([1, 200])), np.uint8([2, 144]))
    assert_bits(twice(np.float32(0.1)), np.float32(0.2))
    assert (twice(0.1), twice(2**40)) == (0.2, 2**41)


def test_a_buffer_parameter_takes_the_whole_array():
    @vy.func
    def below(grid: vy.Read2[vy.i16], i: vy.i32, j: vy.i32):
        return grid[i + 1, j]

    grid = np.arange(6, dtype=np.int16).reshape(2, 3).T
    assert_bits(below(grid, 1, 1), grid[2, 1])
    assert_bits(below(grid, np.int32([0, 1]), 0), grid[1:, 0])
    assert_bits(at(np.float64([5, 6, 7]), np.int64([2, 0])), np.float64([7, 5]))


def test_an_index_outside_raises_unless_it_goes_through_a_view():
    @vy.func
    def before(line, i):
        return vy.padded(line, 7.0)[i - 1]

    line = np.float32([1, 2])
    assert_bits(before(line, np.arange(3)), np.float32([7, 1, 2]))
    with pytest.raises(vy.OutOfBounds, match=r"table\[-1\]"):
        at(line, np.int32([0, -1]))


def test_a_written_buffer_is_changed_in_place():
    counts = np.zeros(3, np.uint32)
    assert tally(counts, np.int32([2, 0, 2])) is None
    assert counts.tolist() == [1, 0, 2]


def test_elements_that_race_are_reported():
    @vy.func
    def keep(out: vy.Write[vy.i32], value: vy.i32):
        out[0] = value

    with pytest.raises(vy.CheckFailed, match="race"):
        keep(np.zeros(1, np.int32), np.int32([1, 2]))


def test_tuples_types_and_helpers_go_in_and_tuples_come_out():
    @vy.func
    def mixed(lane: tuple[vy.f32, vy.f32], result, out, *more):
        return result(lane[0]), (out(lane[1]), lane[0] > more[0]), True

    x = np.float32([1.5, 2.5])
    whole, (doubled, is_more), always = mixed((x, 0.25), vy.u8, twice, 2)
    assert_bits(whole, np.uint8([1, 2]))
    assert_bits(doubled, np.float32([0.5, 0.5]))
    assert_bits(is_more, x > 2)
    assert_bits(always, np.ones(2, bool))


def test_each_call_reads_outer_names_afresh(monkeypatch):
    @vy.func
    def shifted(x: vy.i32):
        return x + OFFSET

    assert shifted(1) == 2
    monkeypatch.setitem(globals(), "OFFSET", 5)
    assert shifted(1) == 6


def test_mistaken_calls_say_what_is_wrong(backend):
    @vy.func
    def own(x: vy.Read[vy.f32]):
        return x[vy.gid_x()]

    @vy.func
    def itself(x: vy.Read[vy.f32]):
        return x

    x = np.zeros(2, np.float32)
    mistakes = {
        "missing a required argument": lambda: lerp(1),
        r"a\.astype\(np\.float32\)": lambda: lerp(np.zeros(2), 1),
        "broadcast to one shape": lambda: lerp(x, np.zeros(3, np.float32)),
        r"np\.asarray\(a\)": lambda: lerp(backend.array(x), 1),
        r"np\.asarray\(b\)": lambda: lerp(1, [1, 2]),
        "masked": lambda: twice(np.ma.masked_equal(x, 0)),
        "not an element type": lambda: twice(np.zeros(2, object)),
        "does not fit i32": lambda: tally(np.zeros(1, np.uint32), 2**31),
        "one to four axes": lambda: tally(np.zeros((), np.uint32), 0),
        "only inside a kernel": lambda: own(x),
        "returns the buffer 'x'": lambda: itself(x),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(vy.BackendError, match=cause):
            mistake()
