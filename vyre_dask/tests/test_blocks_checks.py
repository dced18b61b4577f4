"""Under `map_blocks`, views, checks and asserts are those of the whole array."""

import os
import random
import runpy
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest

import vyre_core as vy
from vyre_dask import map_blocks

SEEDS = int(os.environ.get("VYRE_SEQUENCES", "20"))
INNERS = ["reference", "reference:optimize=true,lower=gpu"]


def outcome(call):
    try:
        return call().tolist()
    except vy.CheckFailed as error:
        return type(error), str(error)


def whole(sequence, host, rounds=1):
    def call():
        with vy.open_backend("reference") as backend:
            src = backend.array(host)
            for _ in range(rounds):
                dst = backend.zeros(host.shape, host.dtype)
                backend.run(sequence(src, dst))
                src = dst
            return src.numpy()

    return outcome(call)


def mapped(sequence, host, chunks, inner="reference", **options):
    lazy = map_blocks(sequence, da.from_array(host, chunks), inner=inner, **options)
    return outcome(lambda: lazy.compute(scheduler="synchronous"))


def one(kernel, *scalars, **sizes):
    return lambda src, dst: [kernel.step(src, dst, *scalars, **sizes)]


def random_kernel(dice, shape, path):
    """Elements are odd, so a lane that loads a 0 from beyond a halo fails its assert."""
    letters = "ijk"[: len(shape)]
    own, rank = ", ".join(letters), len(shape) if len(shape) > 1 else ""

    def load():
        view = dice.choice(["padded(src, 5)", "clamped(src)", "wrapped(src)"][: dice.randint(2, 3)])
        return f"vy.{view}[{', '.join(f'{x} + {dice.randint(-2, 1)}' for x in letters)}]"

    lane = " and ".join(f"{x} == {dice.randrange(n)}" for x, n in zip(letters, shape, strict=True))
    failure = dice.choice(
        [
            "assert total == 0, f'{total:#x} {vy.f32(total) / 3} {total > 0} {src.shape}'",
            f"total += src[{own} + {shape[-1]}]",
            "total += (1, 2)[i + 2]",
            "total += vy.local(vy.i32, 2)[-1 - i]",
        ]
    )
    path.write_text(
        f"import vyre_core as vy\n@vy.kernel\n"
        f"def made(src: vy.Read{rank}[vy.i32], dst: vy.Write{rank}[vy.i32], due: vy.i32):\n"
        f"    {own} = vy.index()\n"
        f"    a, b = {load()}, {load()}\n"
        f"    assert a * b % 2 == 1\n"
        f"    total = (3 * a + b + i + vy.round_index()) | 1\n"
        f"    if {lane} and vy.round_index() == due:\n"
        f"        {failure}\n"
        f"    dst[{own}] = total\n"
    )
    return runpy.run_path(str(path))["made"]


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_sequences_give_the_whole_arrays_bits_or_its_error(axes, seed, tmp_path):
    dice = random.Random(100 * seed + axes)
    shape = [dice.randint(3, 12) for _ in range(axes)]
    shape[dice.randrange(axes)] = dice.choice([dice.randint(20, 90), 400])
    chunks = [-(-size // dice.randint(1, 2 if size < 20 else 4)) for size in shape]
    first, second = (random_kernel(dice, shape, tmp_path / f"{name}.py") for name in "ab")
    due, form = dice.choice([-1, -1, 0, 1, 2]), dice.randrange(4)

    def sequence(src, dst):
        other = src.backend.zeros(src.shape, vy.i32)
        there, back = first.step(src, other, -1), second.step(other, src, due)
        last = first.step(src, dst, -1)
        return [
            [second.step(src, dst, due)],
            [there, back, last],
            [vy.repeat([there, back], 3), last],
            [vy.repeat([vy.repeat([there, back], 2), there, vy.copy(other, src)], 2), last],
        ][form]

    host = np.random.default_rng(seed).integers(0, 1000, shape, np.int32) | 1
    rounds, inner = dice.choice([1, 2, 5] if form < 2 else [1, 2]), INNERS[seed % 5 == 4]
    assert mapped(sequence, host, chunks, inner, rounds=rounds) == whole(sequence, host, rounds)


@vy.kernel
def views(src: vy.Read2[vy.i32], dst: vy.Write2[vy.i32]):
    i, j = vy.index()
    dst[i, j] = vy.padded(src, 7)[i - 1, j + 2] + 3 * vy.clamped(src)[i + 2, j - 1]
    dst[i, j] += 5 * vy.wrapped(src)[i - 2, j + 1]


@pytest.mark.parametrize("chunks", [(7, 30), (20, 8), (5, 11), (19, 29), (1, 30)])
def test_the_views_apply_at_the_whole_arrays_edges(chunks):
    host = np.arange(600, dtype=np.int32).reshape(20, 30) ** 2
    expected = np.pad(host, 2, constant_values=7)[1:-3, 4:] + 3 * np.pad(host, 2, "edge")[4:, 1:-3]
    assert mapped(views, host, chunks) == (expected + 5 * np.roll(host, (2, -1), (0, 1))).tolist()


@vy.kernel
def turn(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    dst[i] = vy.wrapped(src)[i - 1]


@vy.kernel
def push(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    dst[(i + 1) % len(dst)] = src[i]


@pytest.mark.parametrize("kernel", [turn, push])
def test_a_ring_turns_over_many_rounds_and_stays_in_blocks(kernel):
    lazy = map_blocks(kernel, da.arange(300, dtype="i4", chunks=100), rounds=31, inner="reference")
    assert lazy.numblocks == (3,)
    np.testing.assert_array_equal(lazy.compute(), np.roll(np.arange(300), 31))


def test_a_launch_may_have_a_shape_of_its_own():
    host = np.arange(1, 13, dtype=np.int32)
    assert mapped(one(turn, shape=9), host, 4) == [12, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0]
    assert mapped(one(push, shape=9), host, 4) == [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 0]


@vy.kernel
def hop(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    dst[i] = vy.wrapped(src)[i - src[i] % 4]


def test_a_halo_that_is_given_is_measured_around_the_ring():
    host = np.arange(3, 43, dtype=np.int32)
    with pytest.raises(vy.InvalidInput, match="at least 3"):
        mapped(hop, host, 10, halo=2)
    assert mapped(hop, host, 10, halo=3) == host[np.arange(40) - host % 4].tolist()


@vy.kernel(workgroup=4)
def turn_in_groups(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    dst[i] = vy.wrapped(src)[i - 1] + vy.local_id_x()


@vy.kernel
def say(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    print(src[vy.index()])


@vy.kernel
def say_much(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    assert i >= 0, f"{i} {i} {i} {i} {i} {i} {i} {i} {i} {i} {i} {i}"


@pytest.mark.parametrize(
    ("sequence", "cause"),
    [
        (one(turn_in_groups), "workgroups"),
        (lambda s, d: [turn.step(s, d), vy.fill(d[:2], 1)], "slices"),
        (one(say), "prints in say"),
        (one(say_much), "more than 11 values"),
    ],
)
def test_what_blocks_cannot_do_is_refused_until_the_array_is_one_block(sequence, cause, capsys):
    host = np.arange(12, dtype=np.int32)
    with pytest.raises(vy.Unsupported, match=rf"(?s){cause}.*rechunk"):
        mapped(sequence, host, 4)
    assert (mapped(sequence, host, -1), capsys.readouterr()) == (
        whole(sequence, host),
        capsys.readouterr(),
    )


@vy.kernel
def right(src: vy.Read2[vy.i32], dst: vy.Write2[vy.i32]):
    i, j = vy.index()
    dst[i, j] = src[i, j + 1] if i == 13 or j < 29 else 0


@pytest.mark.parametrize("inner", INNERS)
@pytest.mark.parametrize("chunks", [(7, 8), -1])
def test_an_index_outside_is_told_in_the_whole_arrays_terms(chunks, inner):
    kind, text = mapped(right, np.zeros((20, 30), np.int32), chunks, inner)
    assert kind is vy.OutOfBounds
    assert text.startswith(
        "src[13, 30] is outside 'src', whose shape is (20, 30).\n"
        f"In step 0 (right), lane (y=13, x=29), at {__file__}:"
    )


@vy.kernel
def positive(src: vy.Read[vy.i32]):
    assert src[vy.index()] > 0


@vy.kernel
def first_is_positive(table: vy.Read[vy.i32]):
    assert table[vy.index()] > 0


@pytest.mark.parametrize(
    "check", [positive.step, lambda src: first_is_positive.step(np.zeros(1, np.int32))]
)
def test_a_step_that_only_checks_is_run(check):
    def sequence(src, dst):
        return [vy.copy(src, dst), check(src)]

    host = np.array([1, 2, 3, 4, 5, 0, 7, 8], np.int32)
    kind, text = mapped(sequence, host, 3)
    assert (kind, text) == whole(sequence, host)
    assert "step 1" in text


@vy.kernel
def halve(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    n = vy.clamped(src)[i + 1]
    assert n > 0
    while n % 2 == 0:
        n //= 2
    dst[i] = n


def test_a_slice_fails_if_and_only_if_it_depends_on_a_lane_that_fails():
    host = np.full(300, 12, np.int32)
    host[102] = 0
    lazy = map_blocks(halve, da.from_array(host, 100), rounds=3, inner="reference")
    assert lazy[250:252].compute().tolist() == [3, 3]
    with pytest.raises(vy.CheckFailed, match="lane 101,"):
        lazy[:100].compute()


@vy.kernel(workgroup=8)
def reverse_tiles(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    tile = vy.shared(vy.i32, 8)
    tile[vy.local_id_x()] = vy.clamped(src)[vy.gid_x() + 1]
    vy.barrier()
    assert tile[7 - vy.local_id_x()] > 0
    dst[vy.gid_x()] = tile[7 - vy.local_id_x()]


@pytest.mark.parametrize("size", [1000, 1001])
def test_workgroups_in_a_halo_do_not_fail_and_those_past_the_end_do(size):
    host = np.arange(1, size + 1, dtype=np.int32)
    got = mapped(reverse_tiles, host, 333, halo=1, rounds=4)
    assert got == whole(one(reverse_tiles), host, 4)
    assert (got[0] is vy.OutOfBounds) == (size == 1001)


@vy.kernel
def chase(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    i = vy.index()
    dst[i] = src[src[i]]
    assert dst[i] > 0


def test_too_small_a_halo_is_not_taken_for_a_failed_assert():
    host = np.minimum(np.arange(5, 45, dtype=np.int32), 39)
    with pytest.raises(vy.InvalidInput, match="at least 5"):
        mapped(chase, host, 10, halo=1)
    assert mapped(chase, host, 10, halo=5) == host[host].tolist()


def test_tasks_that_share_a_backend_get_their_own_failures():
    hosts = [np.full(2000, k % 2, np.int32) for k in range(8)]
    lazy = [map_blocks(halve, da.from_array(h, -1), rounds=20, inner="reference") for h in hosts]
    with ThreadPoolExecutor(8) as threads:
        got = list(threads.map(lambda each: outcome(each.compute)[0], lazy))
    assert got == [vy.CheckFailed, 1] * 4
