"""A lazy result is right, or refused, however and whenever it is computed."""

import dask.array as da
import numpy as np
import pytest

import vyre_core as vy
from vyre_dask import map_blocks


@vy.kernel
def move(src: vy.Read[vy.i32], dst: vy.ReadWrite[vy.i32]):
    vy.atomic_add(dst, vy.gid_x() + src[vy.gid_x()], 1)


@vy.kernel
def scale(src: vy.Read[vy.i32], factor: vy.Read[vy.i32], dst: vy.Write[vy.i32]):
    dst[vy.gid_x()] = src[vy.gid_x()] * factor[0]


def test_a_slice_sees_a_store_past_the_halo_from_any_block():
    jumps = np.zeros(40, np.int32)
    jumps[0] = 35
    result = map_blocks(move, da.from_array(jumps, chunks=10), halo=2, inner="reference")
    with pytest.raises(vy.InvalidInput, match="reaches 35"):
        result[34:37].compute()
    result = map_blocks(move, da.from_array(jumps, chunks=10), halo={-1: 35}, inner="reference")
    assert result[34:37].compute().tolist() == [1, 2, 1]


@pytest.mark.parametrize("chunks", [2, -1])
def test_host_memory_is_taken_as_it_was_at_the_call(chunks):
    factor, ones, results = np.zeros(1, np.int32), da.ones(4, dtype=np.int32, chunks=chunks), []
    for factor[0] in (1, 2, 3):
        results.append(
            map_blocks(lambda s, d: scale.step(s, factor, d, over=d), ones, inner="reference")
        )
    assert [result.compute()[0] for result in results] == [1, 2, 3]


@pytest.mark.parametrize(
    "spoil", [lambda block: block.astype(np.float32), lambda block: block[1:]], ids=["type", "size"]
)
def test_a_block_that_is_not_what_its_array_declares_is_refused(spoil):
    spoilt = da.ones(8, dtype=np.int32, chunks=4).map_blocks(spoil, dtype=np.int32)
    with pytest.raises(vy.InvalidInput, match="declares int32"):
        map_blocks(lambda src, dst: vy.copy(src, dst), spoilt, inner="reference").compute()
