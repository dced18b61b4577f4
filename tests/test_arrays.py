"""Slices and conversions, on each backend."""

import numpy as np

import vyre_core as vy


def test_slices_with_gaps_are_read_uploaded_to_and_converted(vyre_backend):
    host = np.arange(7 * 9 * 11).astype(np.uint8).reshape(7, 9, 11)
    array = vyre_backend.array(host)
    for index in np.s_[:, 3, 1], np.s_[::-2, 1:-1, ::3]:
        host[index] = ~host[index]
        array[index].upload(host[index])
        part, whole = vyre_backend.run([], read=[array[index], array])
        np.testing.assert_array_equal(part, host[index], strict=True)
        np.testing.assert_array_equal(whole, host)
    floats = array[:, 3, 1].astype(vy.f32).numpy()
    np.testing.assert_array_equal(floats, host[:, 3, 1].astype(np.float32), strict=True)
