"""Additions with `+=` from many lanes, against exact arithmetic."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_conformance import exact
from vyre_conformance.case import Area, type_needs
from vyre_conformance.compare import expect_bits, refused
from vyre_conformance.values import Values, generator, hashed, random_bits
from vyre_core import Backend, DataType

AREA = Area("sums")

_FLOATS = (vy.f32, vy.f64)
_FLOAT, _DOUBLE = type_needs(DataType.F32), type_needs(DataType.F64)
_KINDS = ("ordinary", "any_size", "cancelling", "subnormal", "huge", "special")
# Sums are made with 64-bit atomics where a device has them.
_WIDE = frozenset({"atomics64"})


def _terms(dtype: DataType, kind: str, count: int, *seed: object) -> Values:
    random, info = generator(kind, *seed), np.finfo(dtype.numpy)
    if kind == "ordinary":
        return hashed(dtype, count, *seed)
    if kind in ("subnormal", "huge"):
        unit = info.smallest_subnormal if kind == "subnormal" else info.max / 64
        return np.asarray(random.integers(-60, 61, count).astype(dtype.numpy) * unit)
    if kind == "special":
        values = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype.numpy)
        return random.choice(values, count, p=[0.1, 0.5, 0.15, 0.15, 0.04, 0.04, 0.02])
    wide = random_bits(dtype, count, *seed)
    wide[~np.isfinite(wide)] = 1
    if kind == "cancelling":
        pairs = count // 2 - 1
        wide[pairs : 2 * pairs] = -wide[:pairs]
        wide[2 * pairs :] = hashed(dtype, count - 2 * pairs, *seed)
    return random.permutation(wide)


@cache
def _total(dtype: Any) -> vy.Kernel:
    @vy.kernel
    def total(terms: vy.Read[dtype], sums: vy.ReadWrite[dtype]) -> None:
        sums[0] += terms[vy.index()]

    return total


@cache
def _scatter(dtype: Any) -> vy.Kernel:
    @vy.kernel
    def scatter(terms: vy.Read[dtype], cells: vy.Read[vy.i32], sums: vy.ReadWrite[dtype]) -> None:
        i = vy.index()
        sums[cells[i]] += terms[i]

    return scatter


def _check_total(backend: Backend, terms: Values, old: Values, **launch: Any) -> None:
    on_device, sums = backend.array(terms), backend.array(old)
    step = _total(sums.dtype).step(on_device, sums, shape=terms.size, **launch)
    wanted = exact.sums(old, np.zeros(terms.size, int), terms)
    expect_bits(f"the total of {terms.size} terms", backend.run([step], [sums])[0], wanted)


@AREA.case(_WIDE, dtype=_FLOATS, kind=_KINDS)
def a_total_is_exact_and_rounded_once(backend: Backend, dtype: DataType, kind: str) -> None:
    """The element's old value is one of the terms, and its neighbour stays as it is."""
    for count in (2, 3, 4, 5, 70, 1500):
        terms = _terms(dtype, kind, count + 2, count)
        _check_total(backend, terms[1:-1], terms[[0, -1]])
        _check_total(backend, terms, np.array([-0.0, 5], dtype.numpy))


@AREA.case(_WIDE, dtype=_FLOATS)
def a_tie_goes_to_even_unless_a_far_term_breaks_it(backend: Backend, dtype: DataType) -> None:
    info = np.finfo(dtype.numpy)
    half, far = info.eps / 2, info.smallest_subnormal
    for sign in (1, -1):
        for terms in ([1, half, 0], [1 + info.eps, half, 0], [1, half, far], [1, -half / 2, -far]):
            _check_total(backend, sign * np.array(terms, dtype.numpy), np.zeros(1, dtype.numpy))


@AREA.case(_WIDE, dtype=_FLOATS)
def a_total_near_a_tie_is_right_at_any_scale(backend: Backend, dtype: DataType) -> None:
    """A term of any smaller size decides, and may be hidden among large ones that cancel."""
    info, random = np.finfo(dtype.numpy), generator("near ties")
    for exponent in np.linspace(info.minexp, info.maxexp - 2, 40).astype(int):
        odd, below, above = random.integers(0, (2, 3 * info.nmant, 70))
        exponents = np.array([0, -info.nmant - 1, -info.nmant - 2 - below, above, above])
        signs = random.choice([-1, 1]) * np.array([1, 1, random.choice([-1, 1]), 1, -1])
        terms = signs * np.array([1 + odd * info.eps, 1, 1, 1.7, 1.7])
        terms = np.ldexp(terms, np.minimum(exponent + exponents, info.maxexp - 1))
        terms = terms.astype(dtype.numpy)
        _check_total(backend, terms[1:], terms[:1])
        _check_total(backend, terms, np.zeros(1, dtype.numpy))


@AREA.case(_WIDE, dtype=_FLOATS, count=(40_001, 3_000_001), full=lambda dtype, count: count > 10**5)
def the_workgroup_changes_no_bit(backend: Backend, dtype: DataType, count: int) -> None:
    terms, old = hashed(dtype, count, "workgroups"), np.ones(1, dtype.numpy)
    for workgroup in (None, 48, 64) if count < 10**5 else (None,):
        _check_total(backend, terms, old, workgroup=workgroup)


def _check_scatter(backend: Backend, terms: Values, old: Values, used: int = 0) -> None:
    cells = generator("cells", old.size).integers(0, used or old.size, terms.size, np.int32)
    sums = backend.array(old)
    step = _scatter(sums.dtype).step(backend.array(terms), cells, sums, shape=terms.size)
    wanted = old
    # The second run shows that the first has left nothing behind.
    for _ in range(2):
        wanted = exact.sums(wanted, cells, terms, is_scatter=True)
        (got,) = backend.run([step], [sums])
        expect_bits(f"{terms.size} terms in {old.size} cells", got, wanted)


@AREA.case(_WIDE, dtype=_FLOATS, kind=_KINDS)
def each_cell_of_a_scatter_is_a_sum(backend: Backend, dtype: DataType, kind: str) -> None:
    """Some cells get no term, and some thousands."""
    for count, cells in ((400, 250), (3000, 4), (40, 1), (64, 300)):
        _check_scatter(backend, _terms(dtype, kind, count), _terms(dtype, kind, 300, "old")[:cells])


@AREA.case(_WIDE, dtype=_FLOATS, cells=(16, 70_000), full=True)
def a_large_scatter_loses_nothing(backend: Backend, dtype: DataType, cells: int) -> None:
    _check_scatter(backend, hashed(dtype, 1 << 20, "large"), np.zeros(cells, dtype.numpy))


@AREA.case(_WIDE, dtype=_FLOATS, full=True)
def a_hundred_runs_give_the_same_bits(backend: Backend, dtype: DataType) -> None:
    host, old = _terms(dtype, "ordinary", 20_000), np.zeros(16, dtype.numpy)
    cells = generator("runs").integers(0, old.size, host.size, np.int32)
    terms, total, sums = backend.array(host), backend.array(old), backend.array(old)
    steps = [vy.fill(total, 0), vy.fill(sums, 0), _total(dtype).step(terms, total, over=terms)]
    steps.append(_scatter(dtype).step(terms, backend.array(cells), sums, over=terms))
    wanted = exact.sums(old, cells * 0, host), exact.sums(old, cells, host, is_scatter=True)
    for _ in range(100):
        for got, expected in zip(backend.run(steps, [total, sums]), wanted, strict=True):
            expect_bits("the sums", got, expected)


@AREA.case(_FLOAT | _WIDE, sign=(1, -1))
def a_few_cells_of_many_take_terms_of_one_sign(backend: Backend, sign: int) -> None:
    """Terms of each size come in runs so long that their sum overflows 64 bits of any digit."""
    sizes = np.ldexp(np.float32(sign * (2 - 2.0**-23)), np.arange(-8, 24))
    _check_scatter(backend, sizes.repeat(1500), np.zeros(70_000, np.float32), used=2)


@AREA.case(
    lambda dtype: _WIDE if dtype.bits != 32 else (),
    dtype=(vy.u8, vy.i16, vy.i32, vy.u32, vy.i64, vy.u64),
)
def integers_wrap_and_lose_nothing(backend: Backend, dtype: DataType) -> None:
    terms = random_bits(dtype, 5000, "integers")
    _check_total(backend, terms, terms[:3])
    _check_scatter(backend, terms, terms[:7])
    _check_scatter(backend, terms[:100], terms[:600])


@vy.kernel
def _one_term(terms: vy.Read[vy.f32], sums: vy.ReadWrite[vy.f32], cells: vy.Read[vy.i32]) -> None:
    i = vy.index()
    sums[cells[i]] -= terms[i]


@AREA.case(_FLOAT | _WIDE)
def one_term_gives_the_plain_result(backend: Backend) -> None:
    values = np.concatenate([_terms(DataType.F32, kind, 12) for kind in _KINDS])
    old, terms = (each.ravel() for each in np.meshgrid(values, values))
    sums, cells = backend.array(old), np.arange(old.size, dtype=np.int32)
    with np.errstate(all="ignore"):
        wanted = np.where(np.isnan(old - terms), np.float32("nan"), old - terms)
    got = backend.run([_one_term.step(backend.array(terms), sums, cells)], [sums])[0]
    expect_bits("old - term", got, wanted, {"old": old, "term": terms})


@vy.kernel
def _moments(
    u: vy.Read2[vy.f32],
    moments: vy.ReadWrite[vy.f32],
    rows: vy.ReadWrite[vy.f32],
    least: vy.ReadWrite[vy.f32],
    count: vy.ReadWrite[vy.u32],
    second: int,
) -> None:
    i, j = vy.index()
    if j % 3 != 1:
        moments[0] += u[i, j]
        vy.atomic_sub(count, 0, 1)
    moments[second] += u[i, j] * u[i, j]
    for _ in range(j % 3):
        vy.atomic_add(rows, i, u[i, j])
    vy.atomic_min(least, 0, u[i, j])


@AREA.case(_FLOAT | _WIDE, shape=("37x70", "1100x1028"), full=lambda shape: len(shape) > 5)
def a_kernel_may_have_many_sums(backend: Backend, shape: str) -> None:
    """They stand in branches and loops, and two fixed indices may turn out to be one."""
    height, width = map(int, shape.split("x"))
    host = hashed(DataType.F32, height * width, "moments").reshape(height, width)
    (i, j), u = np.indices(host.shape), backend.array(host)
    for second in (1, 0):
        moments, rows, least = (backend.zeros(size, vy.f32) for size in (2, height, 1))
        count = backend.zeros(1, vy.u32)
        step = _moments.step(u, moments, rows, least, count, second, over=u)
        got = backend.run([step], [moments, rows, least, count])
        some, times = host[j % 3 != 1], (j % 3).ravel()
        terms = np.concatenate([some, (host * host).ravel()])
        places = np.repeat([0, second], [some.size, host.size])
        expect_bits("moments", got[0], exact.sums(np.zeros(2, np.float32), places, terms))
        wanted = exact.sums(np.zeros(height, np.float32), i.repeat(times), host.repeat(times))
        expect_bits("rows", got[1], wanted)
        expect_bits("least", got[2], [host.min()])
        expect_bits("count", got[3], [2**32 - some.size])


@vy.kernel
def _halve(x: vy.ReadWrite[vy.f64], history: vy.ReadWrite[vy.f64], go: vy.Write[vy.u32]) -> None:
    i = vy.index()
    x[i] *= 0.5
    history[vy.round_index()] += x[i]
    if vy.round_index() < 4:
        go[0] = 1


@AREA.case(_DOUBLE | _WIDE, repeat=("counted", "while_set", "nested"), count=(50, 5000))
def each_launch_of_a_repeat_rounds_its_sums(backend: Backend, repeat: str, count: int) -> None:
    """Two steps add to one element, which must not be one rounding even if they are fused."""
    host, wanted = hashed(DataType.F64, count, "rounds"), [np.zeros(5), np.zeros(1)]
    x, history, total = backend.array(host), *map(backend.array, wanted)
    go, add = backend.zeros(1, vy.u32), _total(vy.f64).step(x, total, over=x)
    body = [_halve.step(x, history, go, over=x), add, add]
    loop = vy.repeat(body, while_set=go) if repeat == "while_set" else vy.repeat(body, 5)
    got = backend.run([vy.repeat([loop], 2) if repeat == "nested" else loop], [history, total])
    for done in range(10 if repeat == "nested" else 5):
        host = host * 0.5
        wanted[0] = exact.sums(wanted[0], np.full(count, done % 5), host)
        for _ in range(2):
            wanted[1] = exact.sums(wanted[1], np.zeros(count, int), host)
    expect_bits("history", got[0], wanted[0])
    expect_bits("total", got[1], wanted[1])


@AREA.case(_FLOAT | _WIDE)
def only_the_lanes_below_a_limit_add(backend: Backend) -> None:
    host, old = hashed(DataType.F32, 300_000, "limit"), np.array([3], np.float32)
    terms = backend.array(host)
    for count in (0, 1, 33, 1001):
        sums, limit = backend.array(old), backend.array([count], vy.u32)
        got = backend.run([_total(vy.f32).step(terms, sums, over=terms, limit=limit)], [sums])[0]
        expect_bits(f"{count} lanes", got, exact.sums(old, np.zeros(count, int), host[:count]))


@vy.kernel(workgroup=64)
def _by_workgroup(terms: vy.Read[vy.f32], sums: vy.ReadWrite[vy.f32]) -> None:
    tile = vy.shared(vy.f32, 64)
    tile[vy.local_id_x()] = terms[vy.gid_x()]
    vy.barrier()
    sums[0] += tile[63 - vy.local_id_x()]


@AREA.case(_FLOAT | _WIDE | {"barriers"})
def a_kernel_with_barriers_can_sum(backend: Backend) -> None:
    terms, sums = hashed(DataType.F32, 640, "barriers"), backend.zeros(1, vy.f32)
    got = backend.run([_by_workgroup.step(backend.array(terms), sums, shape=640)], [sums])[0]
    expect_bits("total", got, exact.sums(np.zeros(1, np.float32), np.zeros(640, int), terms))


@AREA.case(_FLOAT | _WIDE)
def a_term_outside_is_an_error_and_leaves_nothing_behind(backend: Backend) -> None:
    terms, sums = backend.array([1, 2, 4], vy.f32), backend.zeros(2, vy.f32)
    cells = backend.array([0, 2, 0], vy.i32)
    step = _scatter(vy.f32).step(terms, cells, sums, over=terms)
    with refused(vy.OutOfBounds, "A term for the cell after the last"):
        backend.run([step], [sums])
    backend.run([vy.fill(cells, 1), vy.fill(sums, 0)])
    expect_bits("the next sum", backend.run([step], [sums])[0], [0, 7])
