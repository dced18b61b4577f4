"""Annotations mean what they did at the `def`, though Python 3.14 evaluates them later."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import vyre_core as vy

deferred = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")


def third_by(helper, backend):
    @vy.kernel
    def store(out: vy.Write[vy.f64]):
        out[0] = vy.f64(helper(1.0))

    out = backend.zeros(1, vy.f64)
    store(out)
    return out.numpy()[0]


THIRDS = [1 / 3, float(np.float32(1 / 3))]


def test_helpers_from_a_loop_keep_the_type_of_their_own_pass(backend):
    helpers, settings = [], SimpleNamespace()
    for real in (vy.f64, vy.f32):
        settings.real = real

        @vy.func
        def third(x: real) -> settings.real:
            return x / 3

        helpers.append(third)
    assert [third_by(helper, backend) for helper in helpers] == THIRDS


@deferred
def test_they_keep_it_beside_a_name_that_is_defined_later(backend):
    helpers = []
    for real in (vy.f64, vy.f32):

        @vy.func
        def third(x: real, parts: Count = 3) -> real:  # noqa: F821
            return x / 3 if parts == 3 else x

        helpers.append(third)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "Count", vy.u32)
        assert [third_by(helper, backend) for helper in helpers] == THIRDS


@deferred
def test_an_annotation_that_names_nothing_is_refused_with_its_line():
    def kernel(x: vy.Read[vy.f33]): ...

    with pytest.raises(vy.InvalidProgram, match=r"(?s)f33.*def kernel"):
        vy.kernel(kernel)


def test_a_kernel_whose_annotations_name_a_local_can_be_pickled(backend):
    real = vy.f32

    @vy.kernel
    def double(x: vy.ReadWrite[real]):
        x[vy.gid_x()] *= 2

    x = backend.array([1.5], real)
    pickle.loads(pickle.dumps(double))(x)
    assert x.numpy().tolist() == [3]
