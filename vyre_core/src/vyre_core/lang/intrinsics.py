"""The language's own functions, declared one by one so that editors and type checkers see them.

The compiler takes their meaning from the tables in ir/operators.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from vyre_core.ir.elements import HostVector
from vyre_core.ir.operators import COLLECTIVES, OPERATORS
from vyre_core.lang.helpers import KernelOnly, called_by_python
from vyre_core.lang.signatures import (
    Allocate,
    Analytic,
    AtomicLoad,
    AtomicUpdate,
    Binary,
    CompareExchange,
    Convert,
    Edges,
    OfThree,
    OfTwo,
    Pad,
    Place,
    Real,
    Round,
    Select,
    Shuffle,
    Unary,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from vyre_core.lang.vector_types import Matrix, Vector

    Vectorial: TypeAlias = Vector | Sequence[float] | NDArray[Any]

_ALGEBRA = ("dot", "cross", "length", "normalize", "outer", "transpose", "det", "inverse")


class Intrinsic(KernelOnly):
    """An operator, an atomic, a lane value, a view, or one of `barrier`, `shared` and `local`."""

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self.__name__ in _ALGEBRA and not kwargs:
            result = called_by_python(self, *map(_as_constant, args))
            is_typed = any(isinstance(each, HostVector) for each in args)
            return result.view(HostVector) if is_typed and result.ndim else result
        if kwargs or self.__name__ not in OPERATORS or self.__name__ in COLLECTIVES:
            return super().__call__(*args, **kwargs)
        return called_by_python(self, *args)

    def __reduce__(self) -> str:
        return self.__name__


def _as_constant(value: Any) -> Any:
    """As a kernel would take it from an outer name: only a `HostVector` has a type."""
    if isinstance(value, np.ndarray) and not isinstance(value, HostVector):
        value = value.tolist()
    return tuple(map(_as_constant, value)) if isinstance(value, list | tuple) else value


add: Binary = Intrinsic("add", "a + b.")
sub: Binary = Intrinsic("sub", "a - b.")
mul: Binary = Intrinsic("mul", "a * b.")
div: Binary = Intrinsic("div", "The quotient. Integers round toward zero.")
neg: Unary = Intrinsic("neg", "-x.")
abs: Unary = Intrinsic("abs", "The magnitude.")
min: Binary = Intrinsic("min", "The lesser, or NaN if either is NaN.")
max: Binary = Intrinsic("max", "The greater, or NaN if either is NaN.")
rem: Callable[[int, int], int] = Intrinsic("rem", "The remainder, with the sign of a.")
mulhi: Callable[[int, int], int] = Intrinsic("mulhi", "The high half of a * b.")
shl: Callable[[int, int], int] = Intrinsic("shl", "x << count.")
shr: Callable[[int, int], int] = Intrinsic("shr", "x >> count.")
rotl: Callable[[int, int], int] = Intrinsic("rotl", "x rotated left by count bits.")
rotr: Callable[[int, int], int] = Intrinsic("rotr", "x rotated right by count bits.")
bitand: Callable[[int, int], int] = Intrinsic("bitand", "a & b.")
bitor: Callable[[int, int], int] = Intrinsic("bitor", "a | b.")
bitxor: Callable[[int, int], int] = Intrinsic("bitxor", "a ^ b.")
bitnot: Callable[[int], int] = Intrinsic("bitnot", "~x.")
reverse_bits: Callable[[int], int] = Intrinsic("reverse_bits", "The bits in reverse order.")
popcount: Callable[[int], int] = Intrinsic("popcount", "How many bits are set.")
clz: Callable[[int], int] = Intrinsic("clz", "How many zeros lead.")
ctz: Callable[[int], int] = Intrinsic("ctz", "How many zeros trail.")
sqrt: Analytic = Intrinsic("sqrt", "The square root, correctly rounded.")
fma: OfThree = Intrinsic("fma", "a * b + c, rounded once.")
copysign: OfTwo = Intrinsic("copysign", "a with the sign of b.")
floor: Real = Intrinsic("floor", "x rounded down, as a float.")
ceil: Real = Intrinsic("ceil", "x rounded up, as a float.")
trunc: Real = Intrinsic("trunc", "x rounded toward zero, as a float.")
round: Real = Intrinsic("round", "The nearest whole float, ties to even.")
is_nan: Callable[[float], bool] = Intrinsic("is_nan", "Whether x is NaN.")
is_inf: Callable[[float], bool] = Intrinsic("is_inf", "Whether x is infinite.")
is_finite: Callable[[float], bool] = Intrinsic("is_finite", "Whether x is finite.")
eq: Callable[[float, float], bool] = Intrinsic("eq", "a == b.")
ne: Callable[[float, float], bool] = Intrinsic("ne", "a != b.")
lt: Callable[[float, float], bool] = Intrinsic("lt", "a < b.")
le: Callable[[float, float], bool] = Intrinsic("le", "a <= b.")
gt: Callable[[float, float], bool] = Intrinsic("gt", "a > b.")
ge: Callable[[float, float], bool] = Intrinsic("ge", "a >= b.")
and_: Callable[[bool, bool], bool] = Intrinsic("and_", "a and b, both evaluated.")
or_: Callable[[bool, bool], bool] = Intrinsic("or_", "a or b, both evaluated.")
not_: Callable[[bool], bool] = Intrinsic("not_", "not x.")
select: Select = Intrinsic("select", "a if condition else b, both evaluated.")
cast: Convert = Intrinsic("cast", "x converted to another type.")
bitcast: Convert = Intrinsic("bitcast", "The same bits as another type of that width.")
subgroup_ballot: Callable[[bool], int] = Intrinsic("subgroup_ballot", "Each lane's vote, as a u64.")
subgroup_shuffle: Shuffle = Intrinsic("subgroup_shuffle", "The value that another lane gave.")
subgroup_add: Callable[[int], int] = Intrinsic("subgroup_add", "The sum over the subgroup.")
subgroup_min: Callable[[int], int] = Intrinsic("subgroup_min", "The subgroup's least value.")
subgroup_max: Callable[[int], int] = Intrinsic("subgroup_max", "The subgroup's greatest value.")

atomic_load: AtomicLoad = Intrinsic("atomic_load", "Read an element atomically.")
atomic_store: AtomicUpdate = Intrinsic("atomic_store", "Write an element atomically.")
atomic_exchange: AtomicUpdate = Intrinsic("atomic_exchange", "Replace; gives the old value.")
atomic_add: AtomicUpdate = Intrinsic("atomic_add", "Add; gives the old value.")
atomic_min: AtomicUpdate = Intrinsic("atomic_min", "Keep the lesser; gives the old value.")
atomic_max: AtomicUpdate = Intrinsic("atomic_max", "Keep the greater; gives the old value.")
atomic_sub: AtomicUpdate = Intrinsic("atomic_sub", "Subtract; gives the old value.")
atomic_and: AtomicUpdate = Intrinsic("atomic_and", "Bitwise and; gives the old value.")
atomic_or: AtomicUpdate = Intrinsic("atomic_or", "Bitwise or; gives the old value.")
atomic_xor: AtomicUpdate = Intrinsic("atomic_xor", "Bitwise xor; gives the old value.")
atomic_compare_exchange: CompareExchange = Intrinsic(
    "atomic_compare_exchange", "Write new if the element is expected; gives the old value."
)

dot: Callable[[Vectorial, Vectorial], float] = Intrinsic(
    "dot", "The sum of the components' products."
)
cross: Callable[[Vectorial, Vectorial], Any] = Intrinsic(
    "cross", "The cross product. In 2-D, a number."
)
length: Callable[[Vectorial], float] = Intrinsic("length", "sqrt(dot(v, v)).")
normalize: Callable[[Vectorial], Vector] = Intrinsic(
    "normalize", "v / length(v), or v if that is 0."
)
outer: Callable[[Vectorial, Vectorial], Matrix] = Intrinsic("outer", "The matrix of u[i] * v[j].")
transpose: Callable[[Matrix], Matrix] = Intrinsic("transpose", "The columns as rows.")
det: Callable[[Matrix], float] = Intrinsic("det", "The determinant, of up to 4 rows.")
inverse: Callable[[Matrix], Matrix] = Intrinsic("inverse", "The inverse, of up to 4 rows.")

index: Place = Intrinsic("index", "The lane's place, in the array's order: `i, j = vy.index()`.")
gid_x: Callable[[], int] = Intrinsic("gid_x", "The lane's index in the launch, along x.")
gid_y: Callable[[], int] = Intrinsic("gid_y", "The lane's index in the launch, along y.")
gid_z: Callable[[], int] = Intrinsic("gid_z", "The lane's index in the launch, along z.")
lanes_x: Callable[[], int] = Intrinsic("lanes_x", "The lanes asked for, along x.")
lanes_y: Callable[[], int] = Intrinsic("lanes_y", "The lanes asked for, along y.")
lanes_z: Callable[[], int] = Intrinsic("lanes_z", "The lanes asked for, along z.")
local_id_x: Callable[[], int] = Intrinsic("local_id_x", "The index in the workgroup, along x.")
local_id_y: Callable[[], int] = Intrinsic("local_id_y", "The index in the workgroup, along y.")
local_id_z: Callable[[], int] = Intrinsic("local_id_z", "The index in the workgroup, along z.")
workgroup_id_x: Callable[[], int] = Intrinsic("workgroup_id_x", "The workgroup's index, along x.")
workgroup_id_y: Callable[[], int] = Intrinsic("workgroup_id_y", "The workgroup's index, along y.")
workgroup_id_z: Callable[[], int] = Intrinsic("workgroup_id_z", "The workgroup's index, along z.")
workgroup_size_x: Callable[[], int] = Intrinsic("workgroup_size_x", "A workgroup's lanes, along x.")
workgroup_size_y: Callable[[], int] = Intrinsic("workgroup_size_y", "A workgroup's lanes, along y.")
workgroup_size_z: Callable[[], int] = Intrinsic("workgroup_size_z", "A workgroup's lanes, along z.")
num_workgroups_x: Callable[[], int] = Intrinsic("num_workgroups_x", "The workgroups, along x.")
num_workgroups_y: Callable[[], int] = Intrinsic("num_workgroups_y", "The workgroups, along y.")
num_workgroups_z: Callable[[], int] = Intrinsic("num_workgroups_z", "The workgroups, along z.")
subgroup_lane: Callable[[], int] = Intrinsic("subgroup_lane", "The lane's index in its subgroup.")
subgroup_size: Callable[[], int] = Intrinsic("subgroup_size", "The lanes in a subgroup.")
round_index: Round = Intrinsic("round_index", "The innermost repeat's round, or with 1 the next's.")

barrier: Callable[[], None] = Intrinsic("barrier", "Wait for every lane of the workgroup.")
shared: Allocate = Intrinsic("shared", "Workgroup memory of a constant shape. It starts as zeros.")
local: Allocate = Intrinsic("local", "One lane's own array, zeroed each time it is reached.")

padded: Pad = Intrinsic("padded", "An array to read, with `value` everywhere outside it.")
clamped: Edges = Intrinsic("clamped", "An array to read, whose edges go on outside it.")
wrapped: Edges = Intrinsic("wrapped", "An array to read, which repeats along each axis.")
