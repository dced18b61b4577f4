"""Random repeats of stencil kernels, written as Python, of the kinds that can be tiled in time."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import vyre_core as vy
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.values import Values, generator
from vyre_core import Array, Backend, DataType, Step

_SIDES = {1: (60, 400), 2: (19, 75), 3: (17, 26)}
_TYPES = (*[DataType.F32] * 4, DataType.F64, DataType.I32, DataType.U8, DataType.I64)
_EDGES = ("padded", "clamped", "wrapped", "guarded", "mirrored", "inside")
_GRIDS = "a", "b", "c", "weights"
_MOST_ROUNDS = 13

_Maker = Callable[[dict[str, Array]], Step]


class Sweeps(NamedTuple):
    """The `source` of some kernels, their `arrays`, and what makes the repeat of them.

    `features` names what it has.
    """

    source: str
    arrays: dict[str, Values]
    repeat: _Maker
    features: frozenset[str]

    def outcome(self, backend: Backend) -> dict[str, bytes] | str:
        """Each array as the repeat leaves it, or the words of its failure."""
        steps, arrays = self.on(backend)
        try:
            results = backend.run(steps, arrays)
        except vy.CheckFailed as error:
            # Only a planted failure is sure to be that of one lane.
            is_one = "a failure" in self.features
            return error.message if is_one else re.sub(r"lane \(.*?\)", "a lane", error.message)
        return {name: each.tobytes() for name, each in zip(self.arrays, results, strict=True)}

    def on(self, backend: Backend) -> tuple[list[Step], list[Array]]:
        """The steps on fresh arrays, and all of those."""
        arrays = {name: backend.array(host) for name, host in self.arrays.items()}
        return [self.repeat(arrays)], list(arrays.values())


def random_sweeps(seed: int, scale: int = 1) -> Sweeps:
    """Race-free sweeps. Their grid is about `scale` times as long as the least, on each axis."""
    return _Draft(seed, scale).sweeps()


class _Draft:
    def __init__(self, seed: int, scale: int) -> None:
        self._seed, self._dice = seed, Dice("sweeps", seed)
        dice, axes = self._dice, self._dice.pick([1, 2, 2, 2, 3])
        shape = [dice.between(*_SIDES[axes]) * scale for _ in range(axes)]
        shape[-1] += -shape[-1] % 8 if dice.chance(0.6) else 0
        self._shape, self._places = tuple(shape), "kij"[-axes:]
        self._dtype = dice.pick(_TYPES)
        self._reach = dice.pick([1, 1, 1, 2, 3]) if axes < 3 else 1
        self._settles = dice.chance(0.25)
        self._arrays: dict[str, Values] = {}
        self._lines = ["import vyre_core as vy"]
        self._kernels: dict[str, Any] = {}
        self._features = {f"{axes} axes", str(self._dtype), f"reach {self._reach}"}
        # Dice of its own, so that vectors change nothing else that a seed gives.
        self._element = Dice("elements", seed).pick([*[()] * 10, (2,), (3,)])
        self._features |= {"vectors"} if self._element else set()
        self._number = f"[{seed % 2}]" if self._element else ""

    def _has(self, feature: str, chance: float) -> bool:
        if has := self._dice.chance(chance):
            self._features.add(feature)
        return has

    def _grid(self, name: str, may_stagger: bool = False) -> str:
        random, dtype = generator("sweeps", self._seed, name), self._dtype.numpy
        by = 2 if may_stagger and self._has("staggered", 0.4) else 0
        shape = [size + self._dice.between(-by, by) for size in self._shape]
        top = 1 if self._dtype.is_float else 100
        host = (random.random((*shape, *self._element)) * top).astype(dtype)
        if self._dtype.is_float and self._has("NaNs with payloads", 0.1):
            host.view(self._dtype.unsigned.numpy).flat[:: host.size // 2] = (
                self._dtype.unsigned.bounds[1]
            )
        self._arrays.setdefault(name, host)
        return name

    def sweeps(self) -> Sweeps:
        dice, style = (
            self._dice,
            self._dice.pick(["two arrays", "swap", "copy", "in place", "leapfrog"]),
        )
        self._features.add(style)
        a, b = self._grid("a"), self._grid("b")
        self._arrays |= {name: np.full(1, 7, np.uint32) for name in ("flag", "rounds")}
        steps = [self._sweep([a], b, keeps=style in ("in place", "leapfrog"))]
        if style in ("two arrays", "in place"):
            steps.append(self._sweep([b], a, keeps=style == "in place"))
        else:
            move: Any = vy.copy if style == "copy" else vy.swap
            steps.append(lambda arrays: move(arrays[b], arrays[a]))
        if self._has("a third field", 0.3):
            steps.insert(dice.between(0, 2), self._sweep([a, b], self._grid("c", True), keeps=True))
            steps += [self._sweep(["c"], a, keeps=True)] if dice.chance(0.6) else []
        for small in (self._source, self._edge, *[self._receivers] * (not self._settles)):
            if self._has(small.__name__[1:], 0.2):
                steps.insert(dice.between(0, len(steps)), small(dice.pick([a, b])))
        # Dice of their own, so that these change nothing else that a seed gives.
        for stack in (self._forcing, *[self._frames] * (not self._settles)):
            if (own := Dice(f"a stack of {stack.__name__[1:]}", self._seed)).chance(0.15):
                self._features.add(stack.__name__[1:])
                steps.insert(own.between(0, len(steps)), stack(own.pick([a, b]), own))
        source, file = "\n".join(self._lines) + "\n", f"<sweeps {self._seed} {self._shape}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), self._kernels)
        return Sweeps(source, self._arrays, self._repeat(steps), frozenset(self._features))

    def _repeat(self, steps: Sequence[_Maker]) -> _Maker:
        times, settles = self._dice.between(4, _MOST_ROUNDS), self._settles
        self._features |= {"while_set"} if settles else set()
        is_on_device, counts = self._has("times on the device", 0.2), self._has("rounds", 0.5)
        self._arrays["times"] = np.array([self._dice.between(0, times)], np.uint32)
        is_nested = self._has("nested", 0.1)

        def repeat(arrays: dict[str, Array]) -> Step:
            flag, rounds = arrays["flag"] if settles else None, arrays["rounds"] if counts else None
            body, count = (
                [make(arrays) for make in steps],
                arrays["times"] if is_on_device else times,
            )
            loop = vy.repeat(body, count, flag, rounds, may_run_out=True)
            return vy.repeat([loop], 2) if is_nested else loop

        return repeat

    def _kernel(self, names: Sequence[str], body: Sequence[str], shape: Sequence[int]) -> _Maker:
        name, names = f"kernel{len(self._lines)}", [*dict.fromkeys(names)]

        def declared(array: str) -> str:
            host = self._arrays[array]
            kind, axes = f"vy.{host.dtype.kind}{8 * host.itemsize}", host.ndim
            if self._element and array in _GRIDS:
                kind, axes = f"vy.vec({host.shape[-1]}, {kind})", axes - 1
            return f"{array}: vy.ReadWrite{axes if axes > 1 else ''}[{kind}]"

        head = f"def {name}({', '.join(map(declared, names))}, given: vy.i32):"
        self._lines += ["@vy.kernel", head, *(f"    {line}" for line in body)]
        given = min(self._shape) // 2
        return lambda arrays: self._kernels[name].step(
            *(arrays[each] for each in names), given, shape=tuple(shape)
        )

    def _value(self, text: str) -> str:
        return f"vy.{self._dtype}({text})"

    def _sweep(self, sources: Sequence[str], target: str, keeps: bool) -> _Maker:
        dice, places, reach = self._dice, self._places, self._reach
        edge, here, names = dice.pick(_EDGES), ", ".join(places), [*sources, target]
        shape = self._arrays[target].shape[: len(places)]
        if {self._arrays[name].shape[: len(places)] for name in names} != {self._shape}:
            edge = dice.pick(["padded", "clamped"])
        self._features.add(edge)
        terms = [self._neighbour(dice.pick(sources), edge) for _ in range(dice.between(2, 4))]
        if self._has("coefficients", 0.25):
            names.append(self._grid("weights", True))
            terms.append(self._neighbour("weights", dice.pick(["padded", "clamped"])))
        terms += [f"{target}[{here}]"] * keeps
        terms += [self._value("vy.round_index() % 3")] * self._has("round_index", 0.2)
        scale = f" * {1 / len(terms):.3}" if self._dtype.is_float else " // 2"
        work = [f"new = ({' + '.join(terms)}){scale}", f"{target}[{here}] = new"]
        if self._has("a branch on data", 0.15):
            test = f"new{self._number} > vy.padded({sources[0]})[{here}]{self._number}"
            work[1:] = [f"if {test}:", f"    {work[1]}"]
        if self._settles:
            cell = [dice.between(reach, size - reach - 1) for size in self._shape]
            tests = [f"{place} == {at}" for place, at in zip(places, cell, strict=True)]
            tests.append(f"vy.round_index() != {dice.between(0, _MOST_ROUNDS)}")
            names.append("flag")
            is_first = "flag" not in "".join(self._lines)
            work += [f"if {' and '.join(tests)}:", "    flag[0] = 3"] * is_first
        elif self._has("totals", 0.2):
            work += self._totals(names)
        if self._has("a check", 0.15):
            work.insert(0, self._check(f"vy.clamped({sources[0]})"))
        lines = [f"{here} = vy.index()"]
        if edge == "inside":
            lines += [f"{place} += {reach}" for place in places]
            shape = tuple([size - 2 * reach for size in shape])
        elif edge == "guarded":
            ends = (f"{reach} <= {p} < {target}.shape[{k}] - {reach}" for k, p in enumerate(places))
            work = [f"if {' and '.join(ends)}:", *(f"    {line}" for line in work)]
        return self._kernel(names, [*lines, *work], shape)

    def _totals(self, names: list[str]) -> list[str]:
        dtype = self._dtype if self._dtype.bits >= 32 else DataType.U32
        names += "sums", "most"
        self._arrays |= {name: np.ones(_MOST_ROUNDS + 1, dtype.numpy) for name in names[-2:]}
        places = self._dice.pick([["0"], ["vy.round_index()"], ["3", "vy.round_index()"]])
        term = f"vy.{dtype}(new{self._number})"
        lines = [f"sums[{place}] += {term}" for place in places]
        return lines + [f"vy.atomic_max(most, {places[0]}, {term})"] * self._dice.chance(0.5)

    def _neighbour(self, array: str, edge: str) -> str:
        moved = [f"{p} + {self._dice.between(-self._reach, self._reach)}" for p in self._places]
        if edge == "mirrored":
            last = [f"({array}.shape[{axis}] - 1)" for axis in range(len(moved))]
            pairs = zip(moved, last, strict=True)
            moved = [f"min(abs({at}), 2 * {end} - ({at}))" for at, end in pairs]
        view = f"vy.{edge}({array})" if edge in ("padded", "clamped", "wrapped") else array
        view = f"vy.padded({array}, 2)" if edge == "padded" and self._dice.chance(0.4) else view
        return f"{view}[{', '.join(moved)}]"

    def _check(self, array: str) -> str:
        """One that hardly any cell but a stale one fails, or else one that a single lane does."""
        value, dice = f"{array}[{', '.join(self._places)}]{self._number}", self._dice
        if not self._has("a failure", 0.4):
            return f"assert {value} != 0" if self._dtype.is_float else "assert given > 0"
        at = " and ".join(f"{p} == {self._reach + dice.between(0, 9)}" for p in self._places)
        fails = f"{at} and vy.round_index() >= {dice.between(0, 5)}"
        return f"assert not ({fails}), f'{{{value}}}'"

    def _source(self, array: str) -> _Maker:
        places = ["given", *(str(self._dice.between(0, size - 1)) for size in self._shape[1:])]
        places[0] = "given" if not self._settles and self._dice.chance(0.5) else "5"
        line = (
            f"{array}[{', '.join(places)}]{self._number} += {self._value('vy.round_index() + 1')}"
        )
        return self._kernel([array], [line], [1])

    def _edge(self, array: str) -> _Maker:
        """Both ends of the first axis take the values beside them, or those at the other end."""
        rest, end = "".join(f", {place}" for place in self._places[1:]), f"{array}.shape[0]"
        low, high = ("1", f"{end} - 2") if self._dice.chance(0.6) else (f"{end} - 2", "1")
        lines = [f"{rest[2:]} = vy.index()"] * bool(rest)
        lines.append(f"{array}[0{rest}] = {array}[{low}{rest}]")
        lines.append(f"{array}[{end} - 1{rest}] = {array}[{high}{rest}]")
        return self._kernel([array], lines, self._shape[1:] or [1])

    def _receivers(self, array: str) -> _Maker:
        # Dice of its own, so that the stride changes nothing else that a seed gives.
        stride = Dice("receivers", self._seed).pick([1, 1, 2, 3, 4])
        self._features |= {"strided receivers"} if stride > 1 else set()
        length = (self._shape[-1] - 3) // stride
        self._arrays["traces"] = np.zeros((_MOST_ROUNDS, length), self._dtype.numpy)
        outer = "".join(f"{self._dice.between(0, size - 1)}, " for size in self._shape[:-1])
        line = f"traces[vy.round_index(), j] = {array}[{outer}{stride} * j + 2]{self._number}"
        return self._kernel([array, "traces"], ["j = vy.index()", line], [length])

    def _forcing(self, array: str, dice: Dice) -> _Maker:
        whole = np.random.default_rng(self._seed).integers(0, 3, (_MOST_ROUNDS - 2, *self._shape))
        self._arrays["forcing"], at = whole.astype(self._dtype.numpy), ", ".join(self._places)
        lines = [f"{at} = vy.index()", "f, t = vy.padded(forcing), vy.round_index()"]
        for _ in range(dice.between(1, 3)):
            near = ", ".join(f"{p} + {dice.pick([0, 0, 0, 1, -1, 3])}" for p in self._places)
            lines.append(f"{array}[{at}] += f[{dice.pick(['t', '9 - t'])}, {near}]")
        return self._kernel([array, "forcing"], lines, self._shape)

    def _frames(self, array: str, dice: Dice) -> _Maker:
        self._arrays["frames"] = np.ones((_MOST_ROUNDS, *self._shape), self._dtype.numpy)
        at, last = ", ".join(self._places), self._places[-1]
        value = f"{array}[{at}]{self._number}"
        test = dice.pick(["True", "True", "t % 2 == 0", f"{last} > 4", f"{value} > 0"])
        lines = [f"{at} = vy.index()", "t = vy.round_index()", f"if {test}:"]
        lines.append(f"    frames[t, {at}] = {value}")
        return self._kernel([array, "frames"], lines, self._shape)
