"""What a call is made of: steps to run and ranges to read.

These only record what was asked for. The call that receives them does the checking.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, NoReturn, TypeAlias, cast

from numpy.typing import NDArray

from vyre_core.analysis.accesses import stride_scalars
from vyre_core.errors import InvalidLaunch, InvalidProgram, InvalidResource, shown
from vyre_core.ir.arguments import is_count, listed, plain_name, triple
from vyre_core.ir.elements import Element
from vyre_core.ir.program import Program
from vyre_core.ir.types import Number, Triple
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.packing import pack_scalar, parts_of

Resource: TypeAlias = "ResidentHandle | Array | NDArray[Any] | bytes | bytearray | memoryview"
Sizes: TypeAlias = int | tuple[int, ...] | list[int]

MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class Param:
    """A scalar that is supplied each time a prepared sequence is called.

    If what is supplied is a vector or a complex number, this is the one at `place` of its parts.
    """

    name: str
    whole: Element | None = None
    place: int = 0

    def __repr__(self) -> str:
        return f"vy.param({self.name!r})"

    def among(self, params: Mapping[str, Any]) -> Any:
        """Its number, given the value of each parameter."""
        value = params[self.name]
        return value if self.whole is None else parts_of(value, self.whole, self.name)[self.place]


def param(name: str) -> Param:
    """Stands for a scalar in `backend.prepare`: `vy.param("dt")`, then `prepared(dt=0.1)`."""
    return Param(plain_name(name, InvalidLaunch))


def scalars_of(value: object, whole: Element, name: str) -> list[Any]:
    """The scalars that a step takes for a vector, a matrix or a complex number."""
    if isinstance(value, Param):
        return [Param(value.name, whole, place) for place in range(math.prod(whole.parts))]
    if not isinstance(value, Array):
        return parts_of(value, whole, name)
    if value.dtype is not whole.dtype or value.shape not in (whole.shape, (1, *whole.shape)):
        raise InvalidResource(
            f"{name!r} is one {whole}, but was given {shown(value)}.",
            f"pass a value, or one element, such as backend.zeros(1, {whole!r}) or values[3].",
        )
    parts = value.reshape(-1).view(whole.dtype.part)
    return [parts[place] for place in range(parts.size)]


# What can stand for a scalar whose value comes later.
_LATER = (Param, Array)

# The structure of a step, a read or an array, and the serial numbers of its allocations.
Key: TypeAlias = tuple[Hashable, tuple[int, ...]]

NO_KEY: Key = (None, ())


class Signature(NamedTuple):
    """A step's `key`, by which plans and calls are cached, and its scalars, which are not in it.

    The key is None if the step borrows host memory or has a parameter. `size` counts the step
    and all that it holds.
    """

    key: Key | None
    scalars: bytes
    size: int = 1


def joined_key(structure: Hashable, keys: Iterable[Key | None]) -> Key | None:
    """The key of something whose parts have these."""
    forms, serials = [structure], list[int]()
    for key in keys:
        if key is None:
            return None
        forms.append(key[0])
        serials += key[1]
    return tuple(forms), tuple(serials)


def keys_of(*operands: object) -> list[Key | None]:
    """The keys of a step's arrays and parameters, of which some may not have been given."""
    return [NO_KEY if operand is None else getattr(operand, "_key", None) for operand in operands]


def _refuse_deep_copy(self: object, memo: object) -> NoReturn:
    """A copy would keep the original's cached key, and its arrays would no longer overlap."""
    raise InvalidResource(
        f"A {type(self).__name__} cannot be deep-copied: it refers to memory on a device.",
        "copy the arrays, and make it again from the copies.",
    )


class Step:
    """Anything that can stand in a sequence."""

    _size = 1
    _nesting = 0
    __deepcopy__ = _refuse_deep_copy

    @cached_property
    def _signature(self) -> Signature:
        raise InvalidLaunch(
            f"A bare {type(self).__name__} does nothing.",
            "make steps with vy.ResidentDispatchStep, vy.repeat, vy.fill and vy.copy.",
        )


# A step, or a list or a tuple of those.
Steps: TypeAlias = "Step | Sequence[Steps]"


@dataclass(frozen=True, eq=False)
class ResidentDispatchStep(Step):
    """One launch of a program.

    `resources` follow the program's binding numbers in ascending order, and `scalars` its
    scalar declarations. A one-element array among those is read when the step starts.

    A buffer with several axes has the shape of its array. Where a resource has none, as a handle
    has not, the shapes of all such buffers follow the scalars.

    The launch is sized by `lanes`, or by `grid_override` in workgroups, or else covers the longest
    buffer. `limit`, a one-element u32 array, lowers the lane count along x to the value that it
    holds when the step starts.
    """

    program: Program
    resources: Sequence[Resource]
    grid_override: Sizes | None = None
    workgroup_override: Sizes | None = None
    scalars: Sequence[Number | Param | Array] = ()
    lanes: Sizes | None = None
    limit: Resource | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "resources", listed(self.resources, "resources"))
        object.__setattr__(self, "scalars", listed(self.scalars, "scalars"))
        for name in ("grid_override", "workgroup_override", "lanes"):
            if type(sizes := getattr(self, name)) is list:
                object.__setattr__(self, name, tuple(sizes))

    @cached_property
    def _sizes(self) -> tuple[Triple | None, Triple | None, Triple | None]:
        """The grid, the workgroup and the lanes, each if it was given."""
        if self.grid_override is not None and self.lanes is not None:
            raise InvalidLaunch("A step has both grid_override and lanes.", "give only one.")
        grid, workgroup, lanes = (
            None
            if (sizes := getattr(self, name)) is None
            else triple(sizes, name, low, InvalidLaunch)
            for name, low in (("grid_override", 0), ("workgroup_override", 1), ("lanes", 0))
        )
        return grid, workgroup, lanes

    @cached_property
    def _signature(self) -> Signature:
        if not isinstance(self.program, Program):
            raise InvalidProgram(
                f"A step's program is a {type(self.program).__name__}.", "pass a vy.Program."
            )
        declared, shapes = self.program.scalars, self._shapes
        later = {k: value for k, value in enumerate(self.scalars) if isinstance(value, _LATER)}
        packed = [
            pack_scalar(0 if isinstance(value, _LATER) else value, scalar.dtype, scalar.name)
            for value, scalar in zip(self.scalars, declared, strict=False)
        ]
        strides = [packed[place] for place in stride_scalars(self.program)]
        structure = (self.program._located_digest, self._sizes, shapes, *strides, *later)
        key = joined_key(structure, keys_of(self.limit, *self.resources, *later.values()))
        return Signature(key, b"".join(packed))

    @cached_property
    def _shapes(self) -> tuple[tuple[int, ...] | None, ...] | None:
        """The shape of each buffer with several axes, if the step gives those after its scalars."""
        declared, ranks = self.program.scalars, [b.rank for b in self.program.bound_buffers]
        if len(self.scalars) == len(declared):
            return None
        sizes = self.scalars[len(declared) :]
        if len(self.scalars) != len(declared) + sum(rank for rank in ranks if rank > 1):
            raise InvalidLaunch(
                f"The program takes {len(declared)} scalars but was given {len(self.scalars)}.",
                f"give scalars= one number for each of {[scalar.name for scalar in declared]}"
                + (", and then all the shapes or none." if max(ranks, default=1) > 1 else "."),
            )
        if not all(is_count(size, 0, 1 << 32) for size in sizes):
            raise InvalidLaunch(
                f"The shapes that follow the scalars are {shown(sizes)}.",
                "give each size as an integer, or leave them out and pass arrays of those shapes.",
            )
        rest = map(int, cast(Sequence[int], sizes))
        return tuple([tuple(islice(rest, rank)) if rank > 1 else None for rank in ranks])


@dataclass(frozen=True, eq=False)
class LabelledStep(ResidentDispatchStep):
    """A launch that messages call by its `label`, and not by its place in the call.

    A driver that hands a plan on to another backend gives each launch its `Dispatch.label`.
    """

    label: str = field(kw_only=True)

    @cached_property
    def _signature(self) -> Signature:
        key, scalars, size = super()._signature
        return Signature(joined_key(self.label, [key]), scalars, size)


@dataclass(frozen=True, eq=False)
class ResidentReadRange:
    """`byte_len` bytes of a resource, from `byte_offset`. No alignment is needed."""

    resource: Resource
    byte_offset: int
    byte_len: int

    __deepcopy__ = _refuse_deep_copy

    @cached_property
    def _key(self) -> Key | None:
        if not (is_count(self.byte_offset, 0, 1 << 63) and is_count(self.byte_len, 0, 1 << 63)):
            raise InvalidResource(
                f"A read range has offset {shown(self.byte_offset)} "
                f"and length {shown(self.byte_len)}.",
                "give both in bytes, as integers, 0 or more.",
            )
        place = ("range", int(self.byte_offset), int(self.byte_len))
        return joined_key(place, [getattr(self.resource, "_key", None)])


Readable: TypeAlias = Array | ResidentHandle | ResidentReadRange


def check_steps(steps: Sequence[Steps]) -> tuple[Step, ...]:
    """The steps in one flat tuple, if all of them are steps and there are not too many."""
    flat: list[Step] = []
    # The lists that are being read, outermost first, and what is left of each.
    reading: dict[int, Iterator[Steps]] = {id(steps): iter(steps)}
    size = lists = 0
    while reading:
        for step in next(reversed(reading.values())):
            if isinstance(step, Step):
                flat.append(step)
                size += step._size
                continue
            if not isinstance(step, list | tuple):
                raise InvalidLaunch(
                    f"A {type(step).__name__} stands where a step should.",
                    "write kernel.step(...), since kernel(...) runs at once and returns None."
                    if step is None
                    else "give steps, such as kernel.step(...) or vy.repeat, or lists of them.",
                )
            if id(step) in reading:
                raise InvalidLaunch(
                    "A list of steps contains itself.", "use vy.repeat for steps that recur."
                )
            reading[id(step)] = iter(step)
            lists += 1
            break
        else:
            reading.popitem()
        if max(size, lists) > MAX_STEPS:
            raise InvalidLaunch(
                f"A sequence has more than {MAX_STEPS:,} steps, or lists of steps.",
                "use vy.repeat for steps that recur, or make several calls.",
            )
    return tuple(flat)


def sequence_signature(steps: Sequence[Steps]) -> tuple[tuple[Key, ...] | None, bytes]:
    """The keys and the scalars of several steps."""
    try:
        signatures = [step._signature for step in steps]  # type: ignore[union-attr]
    except AttributeError:
        signatures = [step._signature for step in check_steps(steps)]
    if not signatures:
        return (), b""
    try:
        keys, scalars, sizes = zip(*signatures, strict=True)
    except TypeError:
        check_steps(steps)
        raise
    # A large repeat that is listed many times must be refused before it is joined and hashed.
    if sum(sizes) > MAX_STEPS:
        check_steps(steps)
    return None if None in keys else keys, b"".join(scalars)


def call_signature(
    steps: Sequence[Steps], reads: tuple[Readable, ...]
) -> tuple[tuple[Key, ...] | None, bytes]:
    """The keys and the scalars of a whole call."""
    keys, scalars = sequence_signature(steps)
    read_keys = [getattr(read, "_key", None) for read in reads]
    return None if keys is None or None in read_keys else (*keys, NO_KEY, *read_keys), scalars  # type: ignore[arg-type]
