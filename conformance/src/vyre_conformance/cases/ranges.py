"""Read ranges of every shape, after a step that changes every byte."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre_conformance.build import U8, U32, own, program, put, resident, step
from vyre_conformance.case import Area
from vyre_conformance.compare import expect, expect_bits, refused
from vyre_conformance.mirror import CALLS
from vyre_conformance.values import generator, hashed
from vyre_core import Backend, Expr, InvalidResource, ResidentReadRange, fill

AREA = Area("ranges")

_SMALL, _LARGE = 1 << 16, 6 << 20


def _scattered(count: int, size: int, longest: int) -> list[tuple[int, int]]:
    random = generator("scattered", count)
    starts, lengths = random.integers(0, size - longest, count), random.integers(0, longest, count)
    return list(zip(starts.tolist(), lengths.tolist(), strict=True))


# Byte ranges, as (offset, length). They are dealt out to two handles in turn.
_SHAPES: dict[str, Callable[[], list[tuple[int, int]]]] = {
    "none": list,
    "one_byte": lambda: [(_SMALL - 1, 1)],
    "only_empty": lambda: [(0, 0), (_SMALL, 0), (5, 0)],
    "empty_among_others": lambda: [(3, 0), (3, 5), (_SMALL, 0), (9, 0), (1, 2)],
    "every_alignment": lambda: [(97 * k, length) for k in range(17) for length in (1, 4, 19)],
    "aligned": lambda: [(256 * k, 16 * k) for k in range(1, 12)],
    "adjacent": lambda: [(7 * (k // 2), 7) for k in range(40)],
    "overlapping": lambda: [(3 * k, 50) for k in range(20)],
    "nested_and_repeated": lambda: [(0, 999), (0, 999), (10, 5), (10, 5), (0, 999), (998, 3)],
    "descending": lambda: [(_SMALL - 100 * k, 33) for k in range(1, 50)],
    "thousands_scattered": lambda: _scattered(3000, 1 << 20, 40),
    "many_long": lambda: _scattered(40, _LARGE, 200_000),
    "megabytes": lambda: [(1, _LARGE - 2)],
    "megabytes_among_bytes": lambda: [(0, 1), (7, 2), (5, 3 << 20), (99, 2 << 20), (_LARGE - 3, 3)],
}


@AREA.case(shape=_SHAPES)
def each_output_gets_exactly_its_range(backend: Backend, shape: str) -> None:
    """A `bytearray` is resized, whatever it held."""
    spans = [(number % 2, *span) for number, span in enumerate(_SHAPES[shape]())]
    words = -(-max([_SMALL, *(start + length for _, start, length in spans)]) // 4)
    handles = [backend.allocate_resident(4 * words) for _ in range(2)]
    invert = program([put("x", Expr.bitnot(own("x")))], writes={"x": U32})
    steps = [step(invert, handle) for handle in handles]
    ranges = [ResidentReadRange(handles[which], start, length) for which, start, length in spans]
    for call in range(CALLS):
        hosts = [hashed(U8, 4 * words, which, call) for which in range(2)]
        for handle, host in zip(handles, hosts, strict=True):
            backend.upload_resident(handle, ~host)
        outputs = [bytearray(b"stale") for _ in ranges]
        backend.dispatch_resident_sequence_read_ranges_into(steps, ranges, outputs)
        for (which, start, length), output in zip(spans, outputs, strict=True):
            what = f"call {call + 1}, {length} bytes at {start} of handle {which}"
            expect_bits(what, np.frombuffer(output, np.uint8), hosts[which][start : start + length])


@AREA.case()
def a_buffer_of_the_exact_size_is_filled_in_place(backend: Backend) -> None:
    """Its neighbours are not."""
    data, into = hashed(U8, 64, "data"), np.zeros(12, np.uint8)
    ranges = [ResidentReadRange(resident(backend, data), 5, 7)]
    backend.dispatch_resident_sequence_read_ranges_into([], ranges, [into[2:9]])
    expect_bits("the output", into, np.pad(data[5:12], (2, 3)))


@AREA.case(count=(4, 1 << 18))
def a_result_is_not_changed_by_later_calls(backend: Backend, count: int) -> None:
    """It must not be a view of a staging buffer."""
    x = backend.zeros(count, U32)
    results = [backend.run([fill(x, value)], read=[x])[0] for value in range(5)]
    for value, got in enumerate(results):
        expect_bits(f"result {value}", got, np.full(count, value, np.uint32))


@AREA.case()
def only_the_bytes_asked_for_come_back_after_one_wait(backend: Backend) -> None:
    """By the backend's own counters."""
    x = backend.zeros(1 << 18, U32)
    steps, reads = [fill(x, 1)], [x[:4], x[2:6], x[100_000:100_001], x[-1:]]
    for _ in range(CALLS):
        before = backend.stats()
        backend.run(steps, read=reads)
        after = backend.stats()
        moved, waits = after.bytes_downloaded - before.bytes_downloaded, after.waits - before.waits
        expect((moved, waits) == (32, 1), f"reading 32 bytes moved {moved}, with {waits} waits")


@AREA.case()
def a_range_past_the_end_is_refused_and_changes_nothing(backend: Backend) -> None:
    """Neither the device's data nor the outputs."""
    x, outputs = backend.zeros(4, U32), [bytearray(b"kept"), bytearray()]
    for start, length in ((13, 4), (17, 0), (0, 17)):
        ranges = [ResidentReadRange(x, 0, 2), ResidentReadRange(x, start, length)]
        with refused(InvalidResource, f"{length} bytes at {start} of 16"):
            backend.dispatch_resident_sequence_read_ranges_into([fill(x, 1)], ranges, outputs)
    expect(outputs == [b"kept", b""], f"a refused call changed its outputs to {outputs}")
    expect_bits("x", x.numpy(), [0] * 4)
