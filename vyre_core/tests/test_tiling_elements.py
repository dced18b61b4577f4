"""Grids of vectors, complex numbers and small types are tiled in time, with the same bits."""

import numpy as np
import pytest

import vyre_core as vy

wide = vy.vec(3, vy.f64)
colour = vy.vec(3, vy.u8)


def smoothing(kind):
    @vy.kernel
    def smooth(a: vy.Read2[kind], b: vy.Write2[kind]):
        i, j = vy.index()
        if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
            b[i, j] = a[i - 1, j] - a[i + 1, j] + a[i, j - 1] - a[i, j + 1]

    return smooth.step


@vy.kernel
def react(a: vy.Read2[vy.vec2], b: vy.Write2[vy.vec2]):
    i, j = vy.index()
    near, (u, v) = vy.wrapped(a), a[i, j]
    spread = near[i - 1, j] + near[i + 1, j] + near[i, j - 1] + near[i, j + 1] - 4 * a[i, j]
    b[i, j] = a[i, j] + 0.1 * spread + vy.vec2(-u * v * v, u * v * v)


@vy.kernel
def one_component(a: vy.Read2[vy.vec3], b: vy.Write2[vy.vec3]):
    i, j = vy.index()
    b[i, j].y = vy.clamped(a)[i - 1, j].y * a[i, j].z + vy.padded(a)[i, j + 1].x


@vy.kernel
def turn(a: vy.Read2[vy.c64], b: vy.Write2[vy.c64]):
    i, j = vy.index()
    b[i, j] = 0.5j * (vy.padded(a)[i - 1, j] + vy.padded(a)[i, j + 1]) * a[i, j]


@vy.kernel
def last_axis(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]):
    i, j = vy.index()
    for k in range(3):
        g[i, j, k] = vy.wrapped(f)[i + k - 1, j - 1, 2 - k] + float(f.shape[2])


@vy.kernel
def spread(a: vy.Read2[vy.bool8], b: vy.Write2[vy.bool8]):
    i, j = vy.index()
    b[i, j] = vy.padded(a, False)[i - 1, j] != vy.padded(a, True)[i, j + 1]


@vy.kernel
def channels(a: vy.Read3[vy.f32], b: vy.Write3[vy.f32]):
    i, j, c = vy.index()
    u = vy.clamped(a)
    b[i, j, c] = u[i - 1, j, c] + u[i, j + 1, c] * a[i, j, (c + 1) % a.shape[2]]


CX, CY = [0, 1, 0, -1, 0, 1, -1, -1, 1], [0, 0, 1, 0, -1, 1, 1, -1, -1]
WEIGHTS, OPPOSITE = [4 / 9, *[1 / 9] * 4, *[1 / 36] * 4], [0, 3, 4, 1, 2, 7, 8, 5, 6]


@vy.kernel
def lattice(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]):
    i, j = vy.index()
    came = [vy.wrapped(f)[i - CX[k], j - CY[k], k] for k in range(9)]
    for k in range(9):
        settled = WEIGHTS[k] * (CX[k] * came[1] + CY[k] * came[2])
        g[i, j, k] = came[OPPOSITE[k]] if i == j else came[k] + 1.2 * (settled - came[k])


SWEEPS = {
    "channels": (channels.step, vy.f32, (3,)),
    "tables by the counter": (lambda a, b: lattice.step(a, b, shape=a.shape[:2]), vy.f32, (9,)),
    "vec2": (react.step, vy.f32, (2,)),
    "vec3": (smoothing(vy.vec3), vy.f32, (3,)),
    "one component": (one_component.step, vy.f32, (3,)),
    "wide": (smoothing(wide), vy.f64, (3,)),
    "colour": (smoothing(colour), vy.u8, (3,)),
    "mat2": (smoothing(vy.mat2), vy.f32, (2, 2)),
    "c64": (turn.step, vy.c64, ()),
    "c128": (smoothing(vy.c128), vy.c128, ()),
    "last axis": (lambda a, b: last_axis.step(a, b, shape=a.shape[:2]), vy.f32, (3,)),
    "f16": (smoothing(vy.f16), vy.f16, ()),
    "bf16": (smoothing(vy.bf16), vy.bf16, ()),
    "bool8": (spread.step, vy.bool8, ()),
}


def grid(backend, seed, shape, kind):
    """Its numbers have any bits, and so some are NaNs with payloads."""
    array, top = backend.empty(shape, kind), 2 if kind is vy.bool8 else 256
    raw = array.view(vy.u8)
    raw.upload(np.random.default_rng(seed).integers(0, top, raw.shape, "u1"))
    return array


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize(
    ("device", "columns"), [("gpu,subgroup_size=8", 24), ("gpu,subgroup_size=8", 21), ("cpu", 6)]
)
@pytest.mark.parametrize("name", SWEEPS)
def test_each_kind_of_element_is_tiled_without_a_race(backend, device, columns, name):
    (sweep, kind, element), found = SWEEPS[name], []
    with vy.open_backend(f"reference:optimize=true,check=true,lower={device}") as tiling:
        shape = (16 * tiling.device.cpu_cores + 35, columns, *element)
        for each in (backend, tiling):
            a, b = (grid(each, seed, shape, kind) for seed in range(2))
            steps = [
                vy.repeat([sweep(a, b), vy.swap(a, b) if columns % 2 == 0 else sweep(b, a)], 11)
            ]
            found.append([array.tobytes() for array in each.run(steps, [a, b])])
        assert ", tiled" in (text := tiling.explain(steps)), text
    assert found[0] == found[1]


@vy.kernel
def sources(a: vy.ReadWrite2[vy.vec3]):
    a[9, 5] += vy.vec3(1, 2, vy.f32(vy.round_index()))


@vy.kernel
def line_of_sources(a: vy.ReadWrite2[vy.vec3]):
    a[9, 2 * vy.index() + 1] += vy.vec3(1, 2, 3)


PLACES = [(k, 5 * k + 1, 17 * k % 24) for k in range(7)]


@vy.kernel
def receivers(a: vy.Read2[vy.vec3], traces: vy.Write2[vy.vec3]):
    for k, i, j in PLACES:
        traces[vy.round_index(), k] = a[i, j]


@pytest.mark.usefixtures("tiny_tiles")
def test_sources_and_receivers_of_vectors_are_tiled(backend):
    sweep, shape, found = smoothing(vy.vec3), (40, 24), []
    with vy.open_backend("reference:optimize=true,check=true,lower=gpu,subgroup_size=8") as tiling:
        for each in (backend, tiling):
            a, b, traces = (each.zeros(size, vy.vec3) for size in (shape, shape, (8, 7)))
            body = [sweep(a, b), sweep(b, a), sources.step(a, shape=1)]
            body += line_of_sources.step(a, shape=9), receivers.step(a, traces, shape=1)
            steps = [vy.repeat(body, 8)]
            found.append([array.tobytes() for array in each.run(steps, [a, b, traces])])
        assert ", tiled" in (text := tiling.explain(steps)), text
    assert found[0] == found[1]


@vy.kernel
def measured(a: vy.Read3[vy.f64], b: vy.Write3[vy.f64], total: vy.ReadWrite[vy.f64], last: int):
    i, j, c = vy.index()
    assert (i, j, c, vy.i32(vy.round_index())) != (20, 7, 2, last)
    b[i, j, c] = 0.7 * (vy.clamped(a)[i - 1, j, c] - vy.wrapped(a)[i, j + 1, c])
    total[0] += b[i, j, c]


@pytest.mark.usefixtures("tiny_tiles")
def test_a_launch_over_channels_keeps_its_totals_and_names_the_lane_that_fails(backend):
    start, found = np.random.default_rng(0).random((40, 24, 3)), []
    with vy.open_backend("reference:optimize=true,check=true,lower=gpu,subgroup_size=8") as tiling:
        for each in (backend, tiling):
            a, b, total = each.array(start), each.array(start), each.zeros(1, vy.f64)
            sound, failing = (
                [vy.repeat([measured.step(a, b, total, last, over=a), vy.swap(a, b)], 8)]
                for last in (9, 5)
            )
            found.append([array.tobytes() for array in each.run(sound, [a, total])])
            with pytest.raises(vy.CheckFailed) as raised:
                each.run(failing, [a])
            found[-1].append(raised.value.message)
        assert "in tiles" in tiling.explain(sound)
        assert "in tiles" in tiling.explain(failing)
    assert found[0] == found[1]
