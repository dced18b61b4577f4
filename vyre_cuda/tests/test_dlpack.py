"""The flags of capsules. NumPy makes and reads the same ones as a GPU's libraries."""

from types import SimpleNamespace

import numpy as np
import pytest

from vyre_cuda import dlpack

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="needs NumPy's DLPack 1"
)


def consumed(capsule):
    return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))


def test_the_flags_that_a_producer_sets_are_read():
    host = np.arange(3)
    assert dlpack.flags_of(dlpack.capsule_of(host, None)) == 0
    assert dlpack.flags_of(host.__dlpack__(max_version=(1, 0), copy=True)) == dlpack.IS_COPIED
    host.flags.writeable = False
    assert dlpack.flags_of(dlpack.capsule_of(host, None)) == dlpack.READ_ONLY


def test_a_consumer_sees_the_read_only_flag_that_is_added():
    plain, marked = (dlpack.capsule_of(np.arange(3), None) for _ in range(2))
    dlpack.add_flags(marked, dlpack.READ_ONLY)
    assert [consumed(each).flags.writeable for each in (plain, marked)] == [True, False]


def test_a_producer_from_before_dlpack_1_is_asked_its_own_way_and_has_no_flags():
    old = SimpleNamespace(__dlpack__=lambda stream: np.arange(3).__dlpack__())
    capsule = dlpack.capsule_of(old, None)
    dlpack.add_flags(capsule, dlpack.READ_ONLY)
    assert dlpack.flags_of(capsule) == 0
    assert consumed(capsule).tolist() == [0, 1, 2]
