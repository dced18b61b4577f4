"""What cannot be differentiated is refused, at the line that is marked here."""

import inspect

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import gradient
from vyre_autodiff.steps import activity
from vyre_autodiff.steps.blocks import Blocks
from vyre_autodiff.steps.reader import Reader
from vyre_core.plugin import NativeStep

from .kernels import square

In, Out, Words = vy.Read[vy.f32], vy.ReadWrite[vy.f32], vy.ReadWrite[vy.u32]


def ticket(x: In, y: Out, words: Words):
    at = vy.atomic_add(words, 0, 1)  # depends on the order of the lanes
    y[at] = x[vy.index()]


def last_lane(x: In, y: Out, words: Words):
    vy.atomic_store(y, 0, x[vy.index()])  # depends on the order of the lanes


def largest(x: In, y: Out, words: Words):
    vy.atomic_max(y, 0, x[vy.index()])  # atomic_max has no derivative


def through_shared(x: In, y: Out, words: Words):
    tile = vy.shared(vy.f32, 32)
    tile[vy.local_id_x()] = x[vy.index()]  # its lanes work together
    vy.barrier()
    y[vy.index()] = tile[31 - vy.local_id_x()]


def shuffled(x: In, y: Out, words: Words):
    i = vy.index()
    y[i] = vy.subgroup_shuffle(x[i], 0)  # its lanes work together


def as_bits(x: In, y: Out, words: Words):
    i = vy.index()
    bits = vy.bitcast(2 * x[i], vy.u32)  # is taken as bits
    y[i] = vy.bitcast(bits, vy.f32)


def as_half(x: In, y: Out, words: Words):
    i = vy.index()
    y[i] = vy.f16(x[i])  # stored in 16 of them


def reinterpreted(x: In, y: Out, words: Words):
    i = vy.index()
    y[i] = x[i]
    y[i] += vy.f32(words[i])  # more than one type


def to_host(x: In, y: Out, words: Words):
    i = vy.index()
    y[i] = x[i]
    words[i] = 1  # an array of the host's


@pytest.mark.parametrize(
    "function",
    [
        *(ticket, last_lane, largest, through_shared, shuffled),
        *(as_bits, as_half, reinterpreted, to_host),
    ],
)
def test_a_refusal_names_its_line(vyre_backend, function):
    lines, first = inspect.getsourcelines(function)
    ((line, cause),) = [
        (k, x.split("# ")[1].strip()) for k, x in enumerate(lines, first) if "#" in x
    ]
    x, y, words = (vyre_backend.zeros(32, dtype) for dtype in (vy.f32, vy.f32, vy.u32))
    words = {reinterpreted: x.view(vy.u32), to_host: np.zeros(32, np.uint32)}.get(function, words)
    step = vy.kernel(workgroup=32)(function).step(x, y, words)
    with pytest.raises(vy.Unsupported, match=rf"test_refusals\.py:{line}: .*{cause}"):
        gradient(vyre_backend, [step], of=y, wrt=[x])


def test_a_step_that_the_result_does_not_need_may_be_anything(vyre_backend):
    x, y, z = (vyre_backend.full(32, 3, vy.f32) for _ in range(3))
    words = vyre_backend.zeros(32, vy.u32)
    steps = [vy.copy(x, y), vy.kernel(ticket).step(x, z, words)]
    (found,) = gradient(vyre_backend, steps, of=y, wrt=[x])([2] * 32)
    assert (found.numpy().tolist(), int(words[0])) == ([2] * 32, 32)


def test_a_hand_written_kernel_is_refused_by_name(vyre_backend):
    x, y = vyre_backend.zeros(1, vy.f64), vyre_backend.zeros(1, vy.f64)
    step = NativeStep(square.program, [x, y], lanes=1, driver=None, launch="square")
    trees = Reader(vyre_backend).trees([step])
    with pytest.raises(vy.Unsupported, match=r"square cannot .* hand-written"):
        activity.active(trees, Blocks([x, y]), y, set())


def test_bad_arguments(vyre_backend):
    x, y, other = (vyre_backend.zeros(2, vy.f64) for _ in range(3))
    steps = [vy.repeat([square.step(x, y)], vy.param("n"))]
    for options, message in [
        ({"wrt": x}, "give a list"),
        ({"wrt": [np.zeros(2)]}, "not on the device"),
        ({"wrt": [x.view(vy.i64)]}, r"wrt\[0\] .* no derivative"),
        ({"wrt": [vyre_backend.zeros(2, vy.f16)]}, r"wrt\[0\] .* no derivative"),
        ({"wrt": [x, other]}, r"wrt\[1\] .* do not use"),
        ({"wrt": [vy.param("m")]}, r"is vy.param\('m'\), which the steps do not use"),
        *(({"wrt": [number]}, "give the steps a vy.param") for number in (0.5, "n")),
        ({"wrt": [(x, y)]}, "unpack it"),
        ({"wrt": [vy.param("n")]}, "as an integer"),
        ({"of": other}, "of is .* do not use"),
        ({"wrt": [x[::-1]]}, "with gaps or in reverse"),
        ({"of": x[:0]}, "not empty"),
        *(({"memory": bad}, "a count of bytes") for bad in (-1, 0.5, "1G", np.nan, True)),
    ]:
        with pytest.raises(vy.InvalidInput, match=message):
            gradient(vyre_backend, steps, **{"of": y, "wrt": [x]} | options)
    grad = gradient(vyre_backend, steps, of=y, wrt=[x], memory=1e6)
    for seed, message in [(None, "not one real number"), ([1, 2, 3], "The seed is")]:
        with pytest.raises(vy.InvalidInput, match=message):
            grad(seed, n=1)
    with pytest.raises(vy.InvalidLaunch, match=r"call it as grad\(n=\.\.\.\)"):
        grad(1)
    with pytest.raises(vy.InvalidLaunch, match="Prepared stands where a step should"):
        gradient(vyre_backend, vyre_backend.prepare(steps), of=y, wrt=[x])
    with vy.open_backend("reference") as other, pytest.raises(vy.InvalidInput, match="another"):
        gradient(other, steps, of=y, wrt=[x])
