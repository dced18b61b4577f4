"""What the front end makes of views, `vy.index`, `assert` and `print`, and what it refuses."""

import numpy as np
import pytest

import vyre_core as vy

Line, Result = vy.Read[vy.f32], vy.Write[vy.f32]


@vy.func
def before(u: Line, i: vy.i32) -> vy.f32:
    return u[i - 2] + vy.f32(len(u))


@pytest.mark.parametrize("index", [vy.i32, vy.i64])
def test_a_helper_reads_through_the_view_that_it_is_given(backend, index):
    @vy.kernel(index=index)
    def kernel(a: Line, out: vy.Write2[vy.f32], edge: vy.f32):
        i = vy.i32(vy.index())
        views = vy.padded(a, value=edge), vy.clamped(a), vy.wrapped(a), vy.padded(a, -0.0)
        edge = 0
        for row, view in enumerate(views):
            out[row, i] = before(view, i)
        out[4, i] = views[3][-1]

    out = backend.zeros((5, 3), vy.f32)
    kernel(backend.array([10, 20, 30], vy.f32), out, 5, shape=3)
    assert out.numpy()[:4].tolist() == [[8, 8, 13], [13, 13, 13], [23, 33, 13], [3, 3, 13]]
    assert np.signbit(out.numpy()[4]).all()


def test_an_empty_array_has_no_edge_to_clamp_to(backend):
    @vy.kernel
    def kernel(a: Line, out: Result):
        out[vy.index()] = vy.clamped(a)[0]

    out = backend.zeros(1, vy.f32)
    with pytest.raises(vy.OutOfBounds, match=r"shape is \(0,\)"):
        backend.run([kernel.step(out[:0], out, over=out)], read=[out])


def test_the_place_is_in_the_arrays_order(backend):
    @vy.kernel
    def kernel(out: vy.Write3[vy.i32]):
        i, j, k = vy.index()
        place = vy.index(3)
        out[vy.index()] = 100 * i + 10 * j + k + (place[0] - i)

    out = backend.zeros((2, 3, 4), vy.i32)
    kernel(out)
    assert np.array_equal(out.numpy(), np.tensordot([100, 10, 1], np.indices(out.shape), 1))


def stores(a: Result):
    vy.padded(a)[0] = 1


def adds(a: Result):
    vy.atomic_add(vy.wrapped(a), 0, 1)


def nests(a: Result):
    a[0] = vy.padded(vy.wrapped(a))[0]


def unsigned(a: Result):
    a[0] = vy.clamped(a)[vy.u32(vy.index()) - 1]


def two_places(a: Result):
    i, j = vy.index()
    a[vy.index()] = vy.f32(i + j)


def five_axes(a: Result):
    _, _, _, _, _ = vy.index()


def whole_array(a: Result):
    print(a)


def float_as_integer(a: Result):
    print(f"{a[0]:d}")


def computed_format(a: Result):
    print(f"{a[0]:{len(a)}}")


def to_a_file(a: Result):
    print(a[0], file=None)


def many_values(a: Result):
    four = a[0], a[1], a[2], a[3]
    print(four, four, four, four, len(a))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (stores, "only for plain loads"),
        (adds, "only for plain loads"),
        (nests, "not another view"),
        (unsigned, "must be signed"),
        (two_places, "1 axes here, but 2 earlier"),
        (five_axes, "one to four axes"),
        (whole_array, "cannot format the buffer 'a'"),
        (float_as_integer, "cannot be formatted"),
        (computed_format, "must be a constant"),
        (to_a_file, "no file"),
        (many_values, "17 values; the limit is 16"),
    ],
)
def test_a_misuse_is_refused_with_its_line(function, cause):
    with pytest.raises(vy.InvalidProgram, match=rf"(?s)test_views.py:\d+: .*{cause}.*\^"):
        vy.kernel(function)


def test_outside_has_two_values():
    with pytest.raises(vy.InvalidProgram, match="outside='clamp'"):
        vy.kernel(outside="clamp")(stores)
