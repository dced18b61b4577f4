"""The primitives against NumPy. `--vyre-backend` chooses where most of these run."""

import math
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms import primitives
from vyre_algorithms.primitives import bitset

TILE = 4096
LENGTHS = (0, 1, 33, TILE, TILE + 1, 3 * TILE - 7)
UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}


def draw(dtype, length):
    """Integers from the whole range, or floats whose sums are exact."""
    rng = np.random.default_rng(length)
    if np.dtype(dtype).kind == "f":
        return rng.integers(-99, 99, length).astype(dtype)
    return np.frombuffer(rng.bytes(length * np.dtype(dtype).itemsize), dtype)


def unaligned(backend, host):
    """The data as a slice that starts one element in, between neighbours that must be ignored."""
    edge = np.ones(1, host.dtype)
    return backend.array(np.concatenate([edge, host, edge]))[1:-1]


def assert_bits(found, expected):
    found = np.asarray(found)
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected)
    assert found.tobytes() == expected.tobytes()


@pytest.fixture(params=[32, 1])
def checker(request):
    with vy.open_backend(
        "reference", check=True, bounds=True, subgroup_size=request.param
    ) as found:
        yield found


@pytest.mark.parametrize("length", LENGTHS)
def test_sums_of_any_length_widen_as_in_numpy(vyre_backend, length):
    host = draw("u4", length)
    x, sums = unaligned(vyre_backend, host), host.cumsum()
    assert_bits(primitives.reduce(x), host.sum())
    assert_bits(primitives.scan(x), sums)
    assert_bits(primitives.scan(x, exclusive=True), sums - host)


@pytest.mark.parametrize(("dtype", "value"), [("u1", 200), ("i1", -100), ("i4", -(2**31))])
def test_a_sum_that_passes_the_type_of_its_terms_is_numpys(vyre_backend, dtype, value):
    host = np.full(3, value, dtype)
    assert_bits(primitives.reduce(vyre_backend.array(host)), host.sum())
    assert_bits(primitives.scan(vyre_backend.array(host)), host.cumsum())


@pytest.mark.parametrize(
    ("dtype", "results"), [("u1", ["u1", "i2", "u4"]), ("i2", ["i2", "i8"]), ("f4", ["f8"])]
)
def test_a_sum_has_the_type_of_out(vyre_backend, dtype, results):
    host = draw(dtype, TILE + 5)
    x = unaligned(vyre_backend, host)
    for result in map(np.dtype, results):
        sums, total = vyre_backend.zeros(len(host), result), vyre_backend.zeros(1, result)
        expected = host.cumsum(dtype=result)
        assert_bits(primitives.scan(x, out=sums), expected)
        steps = primitives.scan_steps(x, sums, exclusive=True) + primitives.reduce_steps(x, total)
        vyre_backend.run(steps)
        assert_bits(sums, expected - host)
        assert_bits(total, expected[-1:])


@pytest.mark.parametrize("op", UFUNCS)
@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f4"])
def test_reduce_agrees_with_numpy(vyre_backend, dtype, op):
    host = draw(dtype, TILE + 5)
    found = primitives.reduce(unaligned(vyre_backend, host), op)
    assert_bits(found, UFUNCS[op].reduce(host))


def test_nothing_reduces_to_the_identity_and_a_nan_wins(vyre_backend):
    assert primitives.reduce(vyre_backend.zeros(0, vy.f32), "min") == np.inf
    assert primitives.reduce(vyre_backend.zeros(0, vy.i8), "max") == -128
    assert np.isnan(primitives.reduce(vyre_backend.array([1, np.nan, 2], vy.f32), "max"))


@pytest.mark.parametrize(("dtype", "op", "identity"), [("i1", "min", 127), ("f8", "max", -np.inf)])
def test_an_exclusive_scan_starts_from_the_identity(vyre_backend, dtype, op, identity):
    host = draw(dtype, TILE + 5)
    expected = UFUNCS[op].accumulate(np.insert(host, 0, identity))[:-1]
    assert_bits(primitives.scan(unaligned(vyre_backend, host), op, exclusive=True), expected)


def test_float_sums_do_not_depend_on_the_backend_or_its_subgroups(vyre_backend):
    host = np.random.default_rng(0).random(2 * TILE + 9, np.float32)
    x = vyre_backend.array(host)
    total, sums = primitives.reduce(x), primitives.scan(x).numpy()
    np.testing.assert_allclose(total, host.sum(dtype="f8"), rtol=1e-6)
    np.testing.assert_allclose(sums, host.cumsum(dtype="f8"), rtol=1e-6)
    with vy.open_backend("reference", subgroup_size=1) as other:
        assert_bits(primitives.reduce(other.array(host)), total)
        assert_bits(primitives.scan(other.array(host)), sums)


@pytest.mark.parametrize("length", LENGTHS)
def test_compact_keeps_flagged_values_in_order(vyre_backend, length):
    host = draw("u4", length).view("f4")  # Some are NaNs with payloads.
    keep = host.view("u4") % 3 != 0
    found = primitives.compact(unaligned(vyre_backend, host), unaligned(vyre_backend, keep))
    assert_bits(found, host[keep])


def test_a_short_output_gets_the_first_that_fit_and_the_full_count(vyre_backend):
    x = vyre_backend.array([5, 0, 6, 7], vy.u32)
    out, count = vyre_backend.zeros(3, vy.u32), vyre_backend.zeros(1, vy.u32)
    found = vyre_backend.run(primitives.compact_steps(x, x, out[:2], count), read=[out, count])
    assert [array.tolist() for array in found] == [[5, 6, 0], [3]]
    found = vyre_backend.run(bitset.members_steps(x, out[:2], count), read=[out, count])
    assert [array.tolist() for array in found] == [[0, 2, 0], [7]]


@pytest.mark.parametrize("length", LENGTHS)
def test_sort_takes_any_length_and_leaves_its_input(vyre_backend, length):
    host = draw("u4", length)
    keys = unaligned(vyre_backend, host)
    assert_bits(primitives.sort(keys), np.sort(host))
    assert_bits(keys, host)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "u8", "f4", "f8"])
def test_sort_is_stable_and_in_numpys_order(vyre_backend, dtype):
    if dtype[0] == "f":
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]
    else:
        edges = [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    rng = np.random.default_rng(0)
    pool = np.concatenate([np.array(edges, dtype), draw(f"u{dtype[1]}", 99).view(dtype)])
    host = rng.choice(pool, TILE + 99)
    keys, order = primitives.sort(
        unaligned(vyre_backend, host), unaligned(vyre_backend, np.arange(len(host), dtype="i4"))
    )
    expected = np.argsort(host, kind="stable").astype("i4")
    assert_bits(order, expected)
    assert_bits(keys, host[expected])


def test_sort_is_stable_across_the_long_tiles_of_a_cpu(vyre_backend):
    host = draw("u1", 9 * TILE + 5)
    places = vyre_backend.array(np.arange(len(host), dtype=np.uint32))
    keys, order = primitives.sort(vyre_backend.array(host), places)
    assert_bits(keys, np.sort(host))
    assert_bits(order, np.argsort(host, kind="stable").astype(np.uint32))


def test_sort_fits_the_least_workgroup_memory_that_a_backend_may_have():
    host = draw("u2", 1500)
    with vy.open_backend("reference") as backend:
        limits = replace(backend.device.limits, max_workgroup_bytes=16 << 10)
        backend.device = replace(backend.device, limits=limits)
        keys, values = backend.array(host), backend.array(host.astype("f8"))
        steps = primitives.sort_steps(keys, keys, values=values, out_values=values)
        launches = [step for step in steps if isinstance(step, vy.ResidentDispatchStep)]
        assert max(step.program.workgroup_bytes for step in launches) <= 16 << 10
        assert_bits(backend.run(steps, read=[values])[0], np.sort(host).astype("f8"))


@pytest.mark.parametrize("size", [0, 1, 32, 33, 32 * TILE + 45])
def test_bitsets_agree_with_packbits(vyre_backend, size):
    flags = draw("u1", size) < 60
    words = np.packbits(np.pad(flags, (0, -size % 32)), bitorder="little").view("u4")
    assert_bits(bitset.pack(unaligned(vyre_backend, flags)), words)
    bits = unaligned(vyre_backend, words)
    assert_bits(bitset.unpack(bits, size), flags)
    assert bitset.count(bits) == flags.sum()
    assert_bits(bitset.members(bits), np.flatnonzero(flags).astype("u4"))


def test_only_one_lane_is_first_to_insert_a_member(vyre_backend):
    @vy.kernel
    def claim(v: vy.Read[vy.u32], bits: vy.ReadWrite[vy.u32], first: vy.Write[vy.bool_]):
        first[vy.gid_x()] = bitset.insert(bits, v[vy.gid_x()])

    host = np.array([3, 33, 3, 0, 33, 3, 64], "u4")
    bits, first = vyre_backend.array([1, 0], vy.u32), vyre_backend.zeros(7, vy.bool_)
    claim(vyre_backend.array(host), bits, first, over=first)
    assert bits.numpy().tolist() == [9, 2]
    assert sorted(host[first.numpy()]) == [3, 33]


def test_a_number_past_a_bitsets_last_word_is_no_member(vyre_backend):
    @vy.kernel
    def look_up(v: vy.Read[vy.u32], bits: vy.Read[vy.u32], found: vy.Write[vy.bool_]):
        found[vy.index()] = bitset.contains(bits, v[vy.index()])

    v, found = vyre_backend.array([0, 31, 32, 2**32 - 1], vy.u32), vyre_backend.zeros(4, vy.bool_)
    look_up(v, vyre_backend.array([2**32 - 1], vy.u32), found, shape=4)
    assert found.numpy().tolist() == [True, True, False, False]


@pytest.mark.parametrize("subgroup_size", [1, 32])
@pytest.mark.parametrize("length", [100, 2 * TILE, 2 * TILE + 9])
def test_every_check_in_the_primitives_is_proved_away(length, subgroup_size):
    with vy.open_backend("reference", lower="gpu", subgroup_size=subgroup_size) as backend:
        x, y, out, out_values = (backend.zeros(length, vy.u32) for _ in range(4))
        bits, count = backend.zeros(bitset.words_for(length), vy.u32), backend.zeros(1, vy.u32)
        steps = [
            *primitives.reduce_steps(x, count),
            *primitives.scan_steps(x, out),
            *primitives.compact_steps(x, y, out, count),
            *primitives.sort_steps(x, out, values=y, out_values=out_values),
            *bitset.pack_steps(x, bits),
            *bitset.members_steps(bits, out, count),
        ]
        assert "checked as it runs" not in backend.explain(steps, most_lines=None)


@pytest.mark.parametrize("length", [100, TILE + 9])
def test_steps_work_in_place_inside_a_repeat(vyre_backend, length):
    host = draw("u4", length)
    x, kept = vyre_backend.array(host), vyre_backend.zeros(length, vy.u32)
    total, count = vyre_backend.zeros(1, vy.u32), vyre_backend.zeros(1, vy.u32)
    steps = [
        *primitives.scan_steps(x, x),
        *primitives.sort_steps(x, x),
        *primitives.compact_steps(x, x, kept, count),
        *primitives.reduce_steps(kept, total),
    ]
    vyre_backend.run([vy.repeat(steps, times=2)])
    for _ in range(2):
        host = np.sort(host.cumsum(dtype="u4"))
    assert_bits(kept, host)
    assert (total.numpy()[0], count.numpy()[0]) == (host.sum(dtype="u4"), length)


def test_every_kernel_is_free_of_races_and_stray_indices(checker):
    host = draw("u4", TILE + 77)
    x, keep = checker.array(host), host % 2
    assert primitives.reduce(x) == host.sum()
    assert_bits(primitives.scan(x), host.cumsum())
    assert_bits(primitives.compact(x, checker.array(keep)), host[keep == 1])
    bits = bitset.pack(checker.array(keep))
    assert_bits(bitset.members(bits), np.flatnonzero(keep).astype("u4"))
    assert_bits(bitset.unpack(bits, len(host)), keep == 1)
    keys, order = checker.array(host.astype("u1")), checker.array(np.arange(len(host), dtype="i4"))
    checker.run(primitives.sort_steps(keys, keys, values=order, out_values=order))
    assert_bits(order, np.argsort(host.astype("u1"), kind="stable").astype("i4"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: primitives.reduce(np.zeros(3)), "not a vy.Array"),
        (lambda x: primitives.reduce(x, "mean"), "op is 'mean'"),
        (lambda x: primitives.scan(x.reshape(2, 4)), "2 axes"),
        (lambda x: primitives.sort(x.view(vy.bool_)), "holds bool"),
        (lambda x: primitives.reduce_steps(x, x), "length 8"),
        (lambda x: primitives.scan(x, out=x.view(vy.f32)), "holds f32"),
        (lambda x: primitives.scan(x, out=x.view(vy.i32)), "holds i32"),
        (lambda x: primitives.reduce_steps(x, x.view(vy.u8)[:1]), "holds u8"),
        (lambda x: primitives.reduce_steps(x[2:], x.view(vy.u64)[:1], "max"), "holds u64"),
        (lambda x: primitives.scan(x[:4], out=x.view(vy.u64)), "out overlaps values"),
        (lambda x: primitives.scan(x[1:], out=x[:-1]), "out overlaps values"),
        (lambda x: primitives.compact(x, x[1:]), "keep has length 7"),
        (lambda x: primitives.compact_steps(x[:4], x[:4], x[3:7], x[7:]), "out overlaps values"),
        (lambda x: primitives.sort(x, x[1:]), "values has length 7"),
        (lambda x: primitives.sort_steps(x, x, values=x), "Only one"),
        (lambda x: primitives.sort_steps(x, x, values=x, out_values=x), "out overlaps values"),
        (lambda x: bitset.unpack(x, 257), "bits has length 8"),
        (lambda x: bitset.count(x.view(vy.i32)), "holds i32"),
        (lambda x: bitset.words_for(-1), "cannot have -1 bits"),
    ],
)
def test_bad_arguments_are_refused_with_a_fix(vyre_backend, call, message):
    with pytest.raises(vy.BackendError, match=message) as caught:
        call(vyre_backend.zeros(8, vy.u32))
    assert caught.value.fix


def test_repeated_plain_calls_see_new_data_and_keep_nothing_once_the_arrays_go(vyre_backend):
    before = vyre_backend.stats().live_bytes
    x, out = vyre_backend.zeros(5000, vy.u32), vyre_backend.zeros(5000, vy.u32)
    for value in (1, 2):
        vyre_backend.run([vy.fill(x, value)])
        assert (primitives.reduce(x), primitives.reduce(x, "max")) == (5000 * value, value)
        assert primitives.scan(x, out=out).numpy()[-1] == 5000 * value
        assert primitives.scan(x, exclusive=True, out=out).numpy()[-1] == 4999 * value
    del x, out
    assert vyre_backend.stats().live_bytes <= before


@pytest.mark.parametrize("shape", [(0, 3), (7,), (30, 41), (4, 5, 6)])
def test_reduce_dot_and_norm_take_any_shape_and_round_once(vyre_backend, shape):
    a, b = np.random.default_rng(0).standard_normal((2, *shape)) * 1e3
    ours = [vyre_backend.array(each) for each in (a, b)]
    assert primitives.reduce(ours[0]) == math.fsum(a.ravel())
    assert primitives.reduce(ours[0], "max") == a.max(initial=-np.inf)
    assert primitives.dot(*ours) == math.fsum((a * b).ravel())
    assert primitives.norm(ours[1]) == math.sqrt(math.fsum((b * b).ravel()))


def test_products_are_worked_out_in_the_type_of_the_result(vyre_backend):
    small, large = vyre_backend.array([200, 100], vy.u8), vyre_backend.array([3e30, 4e30], vy.f32)
    assert primitives.dot(small, small) == 50_000
    assert primitives.norm(small) == math.sqrt(50_000)
    out = vyre_backend.zeros(1, vy.f64)
    assert vyre_backend.run(primitives.norm_steps(large, out), [out])[0][0] == pytest.approx(5e30)


def test_a_sum_can_be_stored_over_one_of_its_terms(vyre_backend):
    x = vyre_backend.array([1, 2, 4], vy.f32)
    steps = [primitives.reduce_steps(x, x[:1]), primitives.dot_steps(x, x, x[1:2])]
    assert vyre_backend.run(steps, [x])[0].tolist() == [7, 69, 4]


def test_a_dot_product_of_two_shapes_or_types_is_refused(vyre_backend):
    a = vyre_backend.zeros((2, 3), vy.f32)
    with pytest.raises(vy.InvalidResource, match=r"\(2, 3\), and b has \(3, 2\)"):
        primitives.dot(a, a.reshape(3, 2))
    with pytest.raises(vy.InvalidResource, match="b holds i32"):
        primitives.dot(a, a.view(vy.i32))
