"""`map_blocks` gives the whole array's bits, or a refusal whose fix works."""

import os
import random
import re
import runpy

import dask.array as da
import numpy as np
import pytest

import vyre_core as vy
from vyre_dask import map_blocks

SEEDS = int(os.environ.get("VYRE_SEQUENCES", "40"))


def whole(sequence, host, rounds=1):
    with vy.open_backend("reference") as backend:
        src = backend.array(host)
        for _ in range(rounds):
            dst = backend.zeros(host.shape, host.dtype)
            backend.run(sequence(src, dst))
            src = dst
        return src.numpy()


def mapped(sequence, host, chunks, inner="reference", **options):
    array = da.from_array(host, chunks)
    return map_blocks(sequence, array, inner=inner, **options).compute(scheduler="synchronous")


def one(kernel, *scalars, **sizes):
    return lambda src, dst: [kernel.step(src, dst, *scalars, **sizes)]


def noise(*shape):
    return np.random.default_rng(0).integers(0, 1000, shape, np.int32)


NEAR = ["{i}", "{i} + {k}", "{i} - {k}", "{i} + r", "max({i} - {k}, 0)", "min({i} + {k}, {n} - 1)"]
NEAR += ["abs({i} - {k})", "({i} - 1 if {i} > 0 else 0)", "{i} + turn"]
FROM_DATA = ["{i} + src[{own}] % 3", "{i} - src[{own}] % 2"]
FAR = ["({i} + {k}) % {n}", "{n} - 1 - {i}", "{k}", "{i} // 2", "({i} - 1 if {i} else {n} - 1)"]
TERMS = ["{i}", "{n}", "vy.round_index()", "vy.lanes_{a}()", "vy.local_id_{a}()", "0"]
TERMS += ["vy.workgroup_id_{a}()", "vy.num_workgroups_{a}()"]
GUARDS = ["True", "0 < {i} < {n} - 1", "{i} >= {k}", "{i} % 3 != 1", "{i} != {n} // 2"]


def random_kernel(dice, axes, indices, path):
    letters = "zyx"[-axes:]
    own = ", ".join(letters)

    def spelled(choices, axis=None):
        axis = dice.randrange(axes) if axis is None else axis
        names = {"i": letters[axis], "a": letters[axis], "n": f"src.shape[{axis}]", "own": own}
        return dice.choice(choices).format(k=dice.randint(1, 3), **names)

    def load():
        return f"src[{', '.join(spelled(indices, axis) for axis in range(axes))}]"

    rank = "" if axes == 1 else axes
    target = ", ".join(f"{letter} + {dice.choice([0, 0, 0, 1, -1])}" for letter in letters)
    store = dice.choice([f"dst[{target}] = total", f"vy.atomic_add(dst, ({target}), total)"])
    path.write_text(
        f"import vyre_core as vy\n@vy.kernel(outside='zero')\n"
        f"def made(src: vy.Read{rank}[vy.i32], dst: vy.ReadWrite{rank}[vy.i32], r: vy.i32):\n"
        f"    {own} = {', '.join(f'vy.gid_{letter}()' for letter in letters)}\n"
        f"    total = {spelled(TERMS)} + vy.i32(1)\n"
        f"    for turn in range(-1, 1):\n"
        f"        total = 3 * total + {load()} + 5 * {load()}\n"
        f"    if {spelled(GUARDS)}:\n"
        f"        {store}\n"
    )
    return runpy.run_path(str(path))["made"]


def random_sequence(dice, axes, indices, folder):
    first, second = (random_kernel(dice, axes, indices, folder / f"{name}.py") for name in "ab")
    r, workgroup = dice.randint(-2, 2), dice.choice([None, (4, 3, 2)[:axes]])

    def through_scratch(src, dst):
        between = src.backend.zeros(src.shape, vy.i32)
        return [first.step(src, between, r), second.step(between, dst, r)]

    return dice.choice(
        [
            one(first, r, workgroup=workgroup),
            through_scratch,
            lambda s, d: [vy.repeat([first.step(s, d, r), second.step(d, s, r)], 2)],
            lambda s, d: [first.step(s[1:], d[:-1], r), vy.fill(d[-1], 7), vy.copy(d[2:4], d[:2])],
            lambda s, d: [first.step(s, d, r, lanes=[n - 2 for n in s.shape[::-1]])],
            lambda s, d: [first.step(s, d, r, lanes=[n + 2 for n in s.shape[::-1]])],
        ]
    )


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_sequences_give_the_whole_arrays_bits(axes, seed, tmp_path):
    dice = random.Random(100 * seed + axes)
    indices = [NEAR, NEAR, NEAR + FROM_DATA, NEAR + FROM_DATA + FAR][seed % 4]
    sequence = random_sequence(dice, axes, indices, tmp_path)
    shape = [dice.randint(5, 20) for _ in range(axes)]
    shape[dice.randrange(axes)] = dice.randint(30, 80)
    chunks = [-(-size // dice.randint(1, 5 - axes if size < 30 else 5)) for size in shape]
    host, rounds, halos = noise(*shape), dice.randint(1, 3), None
    for _ in range(20):
        try:
            got = mapped(sequence, host, chunks, rounds=rounds, halo=halos)
            break
        except (vy.InvalidInput, vy.Unsupported) as error:
            refusal = error
        assert indices is not NEAR, refusal
        halos, least = halos or [0] * axes, re.search(r"at least (\d+)", refusal.fix)
        halos[int(re.search(r"axis (\d)", refusal.message)[1])] = int(least[1]) if least else 0
    np.testing.assert_array_equal(got, whole(sequence, host, rounds))


@vy.kernel
def neighbours(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.gid_x()
    u = vy.padded(src, 0)
    dst[i] = u[i - 1] + u[i + 1]


@vy.kernel
def ring(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.gid_x()
    dst[i] = src[i + 1 if i < len(src) - 1 else 0]


@vy.kernel
def chase(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.gid_x()
    dst[i] = src[src[i]]


@vy.kernel
def run_length(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    end = vy.gid_x()
    while vy.padded(src, 0)[end] % 4:
        end += 1
    dst[vy.gid_x()] = end


@vy.kernel(workgroup=8, outside="zero")
def reverse_tiles(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    tile = vy.shared(vy.i32, 8)
    tile[vy.local_id_x()] = src[vy.gid_x() + 1]
    vy.barrier()
    dst[vy.gid_x()] = tile[7 - vy.local_id_x()]


@vy.kernel
def weighted(src: vy.Read[vy.i32], dst: vy.Write[vy.i32], weights: vy.Read[vy.i32]):
    i = vy.gid_x()
    for k in range(len(weights)):
        dst[i] += weights[k] * vy.clamped(src)[i + k - len(weights) // 2]


@vy.kernel
def swap_columns(src: vy.Read2[vy.i32], dst: vy.Write2[vy.i32]):
    i = vy.gid_x()
    dst[i, 0], dst[i, 1] = vy.wrapped(src)[i + 1, 1], src[i, 0]


def test_neighbours_need_no_halo_to_be_given():
    got = mapped(neighbours, np.arange(8, dtype=np.int32), 4)
    assert got.tolist() == [1, 2, 4, 6, 8, 10, 12, 6]


@pytest.mark.parametrize("inner", ["reference", "reference:optimize=true,lower=gpu"])
@pytest.mark.parametrize(
    ("sequence", "shape", "halo"),
    [
        (one(run_length), (99,), 30),
        (one(reverse_tiles), (203,), 1),
        (one(weighted, np.arange(41, dtype=np.int32), lanes=150), (150,), None),
        (lambda s, d: [weighted.step(s, d, s.backend.array([1, 2], vy.i32), over=s)], (9,), None),
        (lambda s, d: [swap_columns.step(s, d, lanes=len(s))], (30, 2), None),
        (lambda s, d: [vy.fill(d, len(s))], (30,), None),
    ],
)
def test_loops_tiles_tables_and_shapes_give_the_whole_arrays_bits(sequence, shape, halo, inner):
    host = noise(*shape)
    got = mapped(sequence, host, (shape[0] // 3, *shape[1:]), inner, halo=halo, rounds=2)
    np.testing.assert_array_equal(got, whole(sequence, host, 2))


def test_a_kernel_that_wraps_by_a_test_of_its_own_is_refused_until_its_axis_is_one_block():
    host = noise(40)
    with pytest.raises(vy.InvalidInput, match=r"rechunk\({0: -1}\)"):
        mapped(ring, host, 10)
    with pytest.raises(vy.InvalidInput, match=r"(?s)reaches 39 .*rechunk\({0: -1}\)"):
        mapped(ring, host, 10, halo=1)
    np.testing.assert_array_equal(mapped(ring, host, -1), np.roll(host, -1))


def test_stale_data_in_a_halo_is_not_taken_for_too_long_a_reach():
    host = np.minimum(np.arange(1, 61, dtype=np.int32), 59)

    def sequence(src, dst):
        return [vy.repeat([chase.step(src, dst), chase.step(dst, src)], 2)]

    np.testing.assert_array_equal(mapped(sequence, host, 30, halo=8), whole(sequence, host))


def test_too_long_a_reach_in_a_halo_is_refused_though_its_block_is_never_computed():
    host = np.arange(40, dtype=np.int32)
    host[20] = 39

    def sequence(src, dst):
        return [chase.step(src, dst), neighbours.step(dst, src), vy.copy(src, dst)]

    lazy = map_blocks(sequence, da.from_array(host, 20), halo=1, inner="reference")
    with pytest.raises(vy.InvalidInput, match="at least 19"):
        lazy[:20].compute(scheduler="synchronous")


def test_an_array_too_large_for_one_device_sees_its_own_places():
    @vy.kernel
    def place(src: vy.Read2[vy.i32], dst: vy.Write2[vy.i32]):
        y, x = vy.gid_y(), vy.gid_x()
        dst[y, x] = vy.padded(src, 0)[y + 1, x] + y - x

    ones = da.ones((80_000, 80_000), dtype=np.int32, chunks=((79_000, 998, 2), (5, 995, 79_000)))
    corner = map_blocks(place, ones, inner="reference")[-2:, :2].compute(scheduler="synchronous")
    assert corner.tolist() == [[79_999, 79_998], [79_999, 79_998]]


def until_settled(src, dst):
    return [vy.repeat([neighbours.step(src, dst)], 3, while_set=src.backend.zeros(1, vy.u32))]


def through_a_table(src, dst):
    table = src.backend.zeros(3, vy.i32)
    return [vy.copy(src[:3], table), weighted.step(src, dst, table, over=src)]


def flat(src, dst):
    return [neighbours.step(src.reshape(-1), dst.reshape(-1))]


@pytest.mark.parametrize(
    ("sequence", "shape"), [(until_settled, (12,)), (through_a_table, (12,)), (flat, (6, 6))]
)
def test_what_blocks_cannot_do_apart_is_refused_until_the_array_is_one_block(sequence, shape):
    host = noise(*shape)
    with pytest.raises(vy.Unsupported, match=r"rechunk\(-1\)"):
        mapped(sequence, host, 3)
    np.testing.assert_array_equal(mapped(sequence, host, -1, rounds=2), whole(sequence, host, 2))


def test_a_scatter_to_neighbours_is_summed_as_on_the_whole_array():
    @vy.kernel
    def spill(src: vy.Read2[vy.f32], dst: vy.ReadWrite2[vy.f32]):
        i, j = vy.index()
        for k in range(max(i - 1, 0), min(i + 2, len(dst))):
            dst[k, j] += src[i, j] / 3

    host = noise(20, 6).astype(np.float32)
    found = mapped(one(spill), host, (4, 3), halo=1)
    assert found.tobytes() == whole(one(spill), host).tobytes()


def test_a_total_in_a_field_is_not_split_among_blocks():
    @vy.kernel
    def add_up(src: vy.Read[vy.f32], dst: vy.ReadWrite[vy.f32]):
        dst[0] += src[vy.index()]

    with pytest.raises(vy.BackendError, match="reach"):
        mapped(one(add_up), np.ones(20, np.float32), 5)
