"""Random sequences of random kernels, without races, as source that Vyre or the oracle can run."""

import random
import re
from typing import NamedTuple

import numpy as np

from .random_kernels import PRELUDE, TYPES, Body

_SHAPES = [(5,), (6,), (1,), (3, 4), (4, 1), (3, 2), (2, 2, 3), (2, 1, 2, 2)]
# Arrays of the launch's shape, and slices of `wide` that have it.
_GRIDS = ["a", "b", "c", "a", "b", "wide[:-1]", "wide[1:]"]
_COMPOUND = {"V": "vectors", "M": "matrices", "Z": "waves"}
_TABLE = 4


class Case(NamedTuple):
    """`source` defines `steps`, which takes the `arrays`. `seed` weighs the elements of `of`."""

    source: str
    arrays: dict
    params: dict
    of: str
    seed: np.ndarray
    wrt: list
    features: set


def _base(text):
    return text.partition("[")[0]


class _Kernel:
    """A launch that writes `target`. It takes a parameter for each thing that its body uses."""

    def __init__(self, owner, target):
        self._owner, self._rng, self._target = owner, owner.rng, target
        self._places = list("ijkl"[: len(owner.shape)])
        self._here, self._given = ", ".join(self._places), {}
        self._kind = next((k for k, name in _COMPOUND.items() if name == target), "R")
        self._style = self._rng.choices(
            ["store", "update", "alias", "permute", "add", "spread"], [5, 4, 1, 1, 1, 1]
        )[0]
        if target in ("table", "gain"):
            self._style = "scatter" if target == "table" else "total"
        self._body = Body(self._rng, self._places, self._leaf, self._effect, owner.features)
        self._sums = self._rng.random() < 0.2 and target not in ("table", "gain")

    def _param(self, argument, access="Read", dtype="vy.f64", axes=None, alias=""):
        axes = len(self._places) if axes is None else axes
        kind = f"vy.{access}{axes if axes > 1 else ''}[{dtype}]" if access else dtype
        return self._given.setdefault((argument, kind, alias), f"p{len(self._given)}")

    def _out(self, alias=""):
        axes = 1 if self._style in ("scatter", "total") else None
        return self._param(self._target, "ReadWrite", TYPES[self._kind], axes, alias)

    def _near(self, array):
        rng, view = self._rng, self._rng.choice(["padded", "clamped", "wrapped", "", ""])
        if not view:
            at = self._places[::-1] if rng.random() < 0.15 else self._places
            if at is not self._places:
                at = [f"({p} * 2) % {n}" for p, n in zip(at, self._owner.shape, strict=True)]
            return f"{array}[{', '.join(at)}]"
        self._owner.features.add(view)
        shifts = ["", "", " + 1", " - 1", " + 2", " - 3"]
        shifts += [" - int(vy.round_index())", " * 2 - 1"] * (rng.random() < 0.3)
        at = ", ".join(place + rng.choice(shifts) for place in self._places)
        if view == "padded" and array in self._floats and rng.random() < 0.5:
            array += f", {rng.choice([0.3, *self._body.variables[:1]])}"
        return f"vy.{view}({array})[{at}]"

    @property
    def _floats(self):
        return [name for (_, kind, _), name in self._given.items() if "f64" in kind]

    def _leaf(self, kind):
        rng, features = self._rng, self._owner.features
        if kind == self._kind and self._style in ("update", "alias") and rng.random() < 0.35:
            features.add(self._style)
            return f"{self._out('again' * (self._style == 'alias'))}[{self._here}]"
        if kind != "R":
            if _COMPOUND[kind] == self._target or rng.random() < 0.4:
                return None
            return self._near(self._param(_COMPOUND[kind], dtype=TYPES[kind]))
        choice = rng.random()
        if choice < 0.15:
            given = rng.choice(["0.37", "gain", 'vy.param("rate")', 'vy.param("bias")'])
            if given == "gain" and (self._sums or self._target == "gain"):
                given = "-0.81"
            features.add("device scalar" if given == "gain" else given)
            return self._param(given, "")
        if choice < 0.25 and self._target != "table":
            features.add("lookup")
            return f"{self._param('table', axes=1)}[{self._bin()}]"
        if choice < 0.28 and self._target != "table":
            features.add("view of another shape")
            view, place = rng.choice(["padded", "clamped", "wrapped"]), rng.choice(self._places)
            return f"vy.{view}({self._param('table', axes=1)})[{place} + {rng.randint(-2, 2)}]"
        if choice < 0.31:
            features.add("mask")
            mask = self._param("mask", dtype="vy.bool_")
            return f"({self._leaf('R')} if {mask}[{self._here}] else 0.43)"
        if choice < 0.34:
            return f"({self._leaf('R')} + 0.17 * float(vy.round_index({rng.choice('01')})))"
        others = [g for g in _GRIDS + self._owner.recent * 3 if _base(g) != _base(self._target)]
        return self._near(self._param(rng.choice([g for g in others if g in _GRIDS])))

    def _bin(self):
        if self._rng.random() < 0.4:
            return f"{self._param('bins', dtype='vy.i32')}[{self._here}]"
        return self._rng.choice(["1", f"{self._body.expression('I', 0)} % {_TABLE}"])

    def _effect(self, value=None):
        rng, style, out, here = self._rng, self._style, self._out(), self._here
        if value is None and self._sums and rng.random() < 0.5:
            total = self._param("gain", "ReadWrite", axes=1)
            return [self._body.spelled(f"{total}[0] += 0.1 * R")]
        value = value or self._body.expression(self._kind, 1)
        self._owner.features.add(style if style not in ("update", "alias") else "store")
        if style in ("scatter", "total"):
            value += f" * float(1 + {' + '.join(self._places)})"
            at = self._bin() if style == "scatter" else 0
            forms = ["{}[{}] += 0.2 * {}", "{}[{}] -= 0.2 * {}", "vy.atomic_add({}, {}, 0.2 * {})"]
            return [rng.choice(forms).format(out, at, value)]
        if style == "permute":
            order = self._param("order", dtype="vy.i32", axes=1)
            return [f"{out}[{order}[i]{here[1:]}] = {value}"]
        if style == "spread":
            return [f"{out}[(i + {rng.randrange(3)}) // 3 % len({out}){here[1:]}] += 0.3 * {value}"]
        op = "+=" if style == "add" or (style != "store" and rng.random() < 0.3) else "="
        return [f"{out}[{here}] {op} {value}"]

    def lines(self):
        rng, body = self._rng, self._body
        lines = [f"{self._here} = vy.index()", *body.define(), *body.define()]
        for _ in range(rng.choice([0, 0, 1, 2, 3])):
            lines += body.statement(2)
        mixed = f"(0.4 * ({' + '.join(body.variables)}))"
        value = body.expression(self._kind, 1)
        lines += self._effect(f"({mixed} {'+ 0.3 *' if self._kind == 'R' else '*'} {value})")
        return lines, self._given


class _Sequence:
    def __init__(self, rng):
        self.rng, self.shape = rng, rng.choice(_SHAPES)
        self.features, self.recent = {f"{len(self.shape)} axes"}, []
        self.kernels, self._launches = [], rng.randint(1, 4)

    def _launch(self, parameters, lines, arguments, shape, options=""):
        name = f"kernel{len(self.kernels)}"
        body = "".join(f"    {line}\n" for line in lines)
        self.kernels.append(f"@vy.kernel\ndef {name}({', '.join(parameters)}):\n{body}")
        return f"{name}.step({', '.join(arguments)}, shape={shape}{options})"

    def _grid_kernel(self):
        rng = self.rng
        target = rng.choice([*_GRIDS, *_GRIDS, *_COMPOUND.values(), "table", "table", "gain"])
        lines, given = _Kernel(self, target).lines()
        self.recent = [*self.recent[-1:], target]
        options = ", limit=count" * (len(self.shape) < 4 and rng.random() < 0.08)
        self.features |= {"limit"} if options else set()
        parameters = [f"{name}: {kind}" for (_, kind, _), name in given.items()]
        is_partial = rng.random() < 0.15
        shape = tuple([rng.randint(1, size) if is_partial else size for size in self.shape])
        return self._launch(parameters, lines, [key[0] for key in given], shape, options)

    def _point_kernel(self):
        """Two lanes use a few elements of a long array, as sources and receivers do."""
        rng, target = self.rng, self.rng.choice(["vectors", "matrices"])
        self.features.add("points")
        self.recent = [*self.recent[-1:], target]
        at = rng.choice(["i", "2 * i", "(i + int(vy.round_index())) % 3", "int(x[2] > 0) ^ i"])
        at = at if rng.random() < 0.7 else "(i + int(vy.round_index(1))) % 2"
        lines = ["i = vy.index()", f"x[{at}] = x[{at}] * y[i] + 0.3 * y[i + 2]"]
        parameters = ["x: vy.ReadWrite[vy.f64]", "y: vy.Read[vy.f64]"]
        return self._launch(parameters, lines, [f"{target}.reshape(-1)", "table"], (2,))

    def _serial_kernel(self):
        """One lane goes through slices of the table, which overlap."""
        rng, names = self.rng, ["x[{} % 3]", "y[{} % 3]"]

        def element(kind="R"):
            return rng.choice(names).format(body.expression("I", 0)) if kind == "R" else None

        def effect():
            return [body.spelled(f"{element()} {rng.choice(['=', '+=', '*='])} U")]

        body = Body(rng, ["i"], element, effect, self.features)
        lines = ["i = vy.index()", *body.define(), *body.statement(2), *effect()]
        lines += [*body.statement(2), f"x[i] = y[i + 1] * {body.variables[0]}"]
        self.features.add("overlapping slices")
        self.recent = [*self.recent[-1:], "table"]
        parameters = [f"{name}: vy.ReadWrite[vy.f64]" for name in "xy"]
        return self._launch(parameters, lines, rng.sample(["table[:-1]", "table[1:]"], 2), (1,))

    def _shared_store(self):
        """Every lane stores the same value."""
        self.features.add("shared store")
        self.recent = [*self.recent[-1:], "gain"]
        parameters = ["x: vy.Read[vy.f64]", "y: vy.Write[vy.f64]", "old: vy.f64"]
        lines = ["if vy.index() != 1:", "    y[0] = x[2] * old + 0.5 * x[0]"]
        return self._launch(parameters, lines, ["table", "gain", "gain"], (3,))

    def _decide(self, word, form):
        test = self.rng.choice(["x[0] > 0.07", "x[1] < x[0]", "vy.round_index() < 2"])
        test = self.rng.choice([test, f"{test} or vy.round_index(1) == 1", "vy.round_index() != 1"])
        source = self.rng.choice(["a", "b", "table"]) if self.shape != (1,) else "table"
        parameters = ["x: vy.Read[vy.f64]", "word: vy.Write[vy.u32]"]
        line = f"word[0] = {form.format(f'vy.u32({test})')}"
        return self._launch(parameters, [line], [f"{source}.reshape(-1)", word], (1,))

    def _move(self):
        rng = self.rng
        kind = rng.choice(["fill", "copy", "copy", "swap", "swap", "swap"])
        self.features.add(kind)
        first = rng.choice([g for g in _GRIDS + self.recent * 3 if g in _GRIDS])
        if kind == "fill":
            value = rng.choice(["0.29", "gain", 'vy.param("bias")'])
            return f"vy.fill({rng.choice([first, f'{first}[:1]', 'table[2:]'])}, {value})"
        key = _base if kind == "swap" else str
        second = rng.choice([g for g in _GRIDS if key(g) != key(first)])
        self.recent = [*self.recent[-1:], second]
        part = "[:1]" * (rng.random() < 0.2)
        return f"vy.{kind}({first}{part}, {second}{part})"

    def _repeat(self, depth):
        rng = self.rng
        most = [7, 3, 2][depth]
        times = rng.choice([rng.randint(1, most), most, 'vy.param("times")', "count"])
        self.features |= {f"repeat in {depth}", f"times={times}"}
        before = [self._decide("count", "1 + 2 * {}")] if rng.random() < 0.15 else []
        body, options = self.steps(depth + 1), ""
        if rng.random() < 0.3:
            self.features.add("while_set")
            body.insert(
                rng.randint(0, len(body)), self._decide(f"going[{depth}:{depth + 1}]", "{}")
            )
            options = f", while_set=going[{depth}:{depth + 1}], may_run_out=True"
        options += ", rounds=count" * (rng.random() < 0.2)
        return [*before, f"vy.repeat([{', '.join(body)}], {times}{options})"]

    def steps(self, depth):
        rng, made = self.rng, []
        for _ in range(rng.randint(1, 3)):
            choice = rng.random()
            if self._launches <= 0 or choice < 0.15:
                made += [self._move()] if not made or rng.random() < 0.5 else []
            elif choice < 0.45 and depth < 3:
                made += self._repeat(depth)
            elif choice < 0.54 and depth < 3:
                self.features.add("when")
                made += [self._decide("flag", "{}")] * (rng.random() < 0.8)
                made.append(f"vy.when(flag, [{', '.join(self.steps(depth + 1))}])")
            else:
                self._launches -= 1
                kinds = [
                    self._grid_kernel,
                    self._serial_kernel,
                    self._shared_store,
                    self._point_kernel,
                ]
                made.append(rng.choices(kinds, [20, 2, 1, 2])[0]())
        return made

    def loss(self, names):
        """Adds up a function of all that the arrays hold."""
        parameters, lines = ["loss: vy.ReadWrite[vy.f64]"], ["i = vy.index()"]
        for k, name in enumerate(names):
            parameters.append(f"x{k}: vy.Read[{'vy.c128' if name == 'waves' else 'vy.f64'}]")
            term = f"(x{k}[n] * (0.3 + 0.8j)).real" if name == "waves" else f"x{k}[n]"
            lines.append(f"for n in range(i, len(x{k}), 16):")
            lines.append(f"    loss[0] += {term} * ({term} + 0.3 * float(n + {k + 1}))")
        arguments = ["loss", *(f"{name}.reshape(-1)" for name in names)]
        return self._launch(parameters, lines, arguments, (16,))


def _inputs(rng, shape):
    def floats(*axes):
        return rng.uniform(-1, 1, axes)

    return {
        **{name: floats(*shape) for name in "abc"},
        "wide": floats(shape[0] + 1, *shape[1:]),
        "vectors": floats(*shape, 3),
        "matrices": floats(*shape, 2, 2),
        "waves": floats(*shape) + 1j * floats(*shape),
        "table": floats(_TABLE),
        "gain": floats(1),
        "loss": floats(1),
        "bins": rng.integers(0, _TABLE, shape, np.int32),
        "order": rng.permutation(shape[0]).astype(np.int32),
        "mask": rng.random(shape) < 0.7,
        "count": rng.integers(0, 4, 1, np.uint32),
        "flag": np.ones(1, np.uint32),
        "going": np.zeros(3, np.uint32),
    }


def random_case(seed, attempt=0):
    rng, numbers = random.Random(f"{seed} {attempt}"), np.random.default_rng([seed, attempt])
    made = _Sequence(rng)
    steps, arrays = made.steps(0), _inputs(numbers, made.shape)
    while not made.recent:
        steps += made.steps(0)

    def named(names):
        return [name for name in names if re.search(rf"\b{name}\b(?!=)", " ".join(steps))]

    floats = named(name for name, array in arrays.items() if array.dtype.kind in "fc")
    of = _base(made.recent[-1])
    if rng.random() < 0.7:
        steps.append(made.loss(floats))
        of = "loss"
    arrays = {name: arrays[name] for name in named(arrays)}
    params = {"rate": numbers.uniform(-1, 1), "bias": numbers.uniform(-1, 1)}
    params = {name: params[name] for name in named(params)}
    wrt = [name for name in [*floats, *params] if rng.random() < 0.75] or floats
    params |= {"times": rng.randint(1, 4)} if named(["times"]) else {}
    weights = numbers.uniform(-1, 1, (*arrays[of].shape, 2)) @ [1, 1j if of == "waves" else 0]
    listed = "".join(f"        {step},\n" for step in steps)
    function = f"def steps({', '.join(arrays)}):\n    return [\n{listed}    ]\n"
    source = "\n".join([PRELUDE, *made.kernels, function])
    return Case(source, arrays, params, of, weights, wrt, made.features)
