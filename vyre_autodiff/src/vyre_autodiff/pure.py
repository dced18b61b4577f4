"""Steps as a pure function of another library's arrays, with its vector-Jacobian product."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, combinations
from typing import Any, NamedTuple

import numpy as np

import vyre_core as vy
from vyre_autodiff.arguments import listed, param_type
from vyre_autodiff.gradients import gradient
from vyre_autodiff.isolation import Isolated
from vyre_autodiff.steps.blocks import Blocks, overlap
from vyre_autodiff.steps.context import Snapshot, params_of
from vyre_autodiff.steps.reader import Reader, parts
from vyre_autodiff.steps.tree import Tree, nodes
from vyre_core.plugin import Param, shown


class Port(NamedTuple):
    """An input or an output. `dtype` is NumPy's name for its type."""

    source: vy.Array | Param
    shape: tuple[int, ...]
    dtype: str

    @property
    def is_float(self) -> bool:
        """Whether it has a derivative. Complex numbers do."""
        return _kind(self.dtype) > 0


class PureSteps:
    """Every call starts from the arrays as they were when this was made, but for its inputs.

    A call's values are contiguous arrays, NumPy's or on `device` with DLPack. It writes its results
    into others like them, and is over when it returns.
    """

    def __init__(
        self,
        backend: vy.Backend,
        steps: Iterable[Any],
        inputs: Sequence[vy.Array | Param],
        outputs: vy.Array | Sequence[vy.Array],
        memory: int | None,
    ) -> None:
        self.has_one_output = isinstance(outputs, vy.Array)
        outputs = [outputs] if isinstance(outputs, vy.Array) else outputs
        steps = listed(steps)
        backend.footprints(steps)  # Refuses what cannot run.
        _check_lists(backend, inputs, outputs)
        _check_params(steps, inputs)
        named = [each for each in (*inputs, *outputs) if isinstance(each, vy.Array)]
        own = Isolated(backend, steps, named)
        if unused := [each for each in named if not own.uses(each)]:
            raise vy.InvalidInput(
                f"The steps do not use {shown(unused[0])}, which is an input or an output.",
                "name the very array that a step is given, and not a copy.",
            )
        trees = Reader(backend).trees(own.steps)
        self.inputs = [_port(own, trees, each) for each in inputs]
        self.outputs = [_port(own, trees, each) for each in outputs]
        self.device = _device_of(backend)
        self._backend, self._lock = backend, threading.Lock()
        self._run = backend.prepare(own.steps)
        self._start = Snapshot(backend, Blocks(a for n in nodes(trees) for a in n.writes).all())
        self._start.save()

        wrt, results = ([p.source for p in ps if p.is_float] for ps in (self.inputs, self.outputs))
        if not wrt or not results:
            raise vy.InvalidInput(
                f"No {'output' if wrt else 'input'} holds floats, so there is no gradient.",
                "list an array or a parameter of floats, or use backend.run.",
            )
        # `gradient` takes one array, so the results are joined, and their seeds likewise.
        self._seeds = [backend.zeros_like(each) for each in results]  # type: ignore[arg-type]
        self._seed, self._seeding = _joined(backend, self._seeds)
        joined, joining = _joined(backend, results)
        self._gradient = gradient(backend, [own.steps, joining], of=joined, wrt=wrt, memory=memory)

    def check_count(self, values: Sequence[Any]) -> None:
        """Refuse a call with too few or too many arguments."""
        if len(values) != len(self.inputs):
            raise vy.InvalidInput(
                f"The function has {len(self.inputs)} inputs, but was given {len(values)}.",
                "pass one argument for each entry of inputs, in that order.",
            )

    def check_value(self, place: int, shape: tuple[int, ...], dtype: str) -> None:
        """Refuse an argument that is unlike its input. A parameter takes any type that fits."""
        port = self.inputs[place]
        if isinstance(port.source, Param):
            is_number = any(kind in dtype for kind in ("bool", "int", "float", "complex"))
            fits = is_number and _kind(dtype) <= _kind(port.dtype)
        else:
            fits = dtype == port.dtype
        if shape != port.shape or not fits:
            raise vy.InvalidInput(
                f"Argument {place} is {dtype}{list(shape)}, "
                f"but inputs[{place}] is {port.dtype}{list(port.shape)}.",
                "convert it to that type and shape.",
            )

    def forward(self, values: Sequence[Any], results: Sequence[Any]) -> None:
        """There is a value for each input, and a result for each output."""
        with self._lock:
            self._run(**self._started(values))
            self._deliver([port.source for port in self.outputs], results)

    def backward(self, values: Sequence[Any], seeds: Sequence[Any], results: Sequence[Any]) -> None:
        """There is a seed for each output of floats, and a result for each input of floats."""
        with self._lock:
            params = self._started(values)
            for seed, array in zip(seeds, self._seeds, strict=True):
                self._load(seed, array)
            self._backend.run(self._seeding)
            self._deliver(self._gradient(self._seed, **params), results)

    def _started(self, values: Sequence[Any]) -> dict[str, Any]:
        """Set the arrays up for a run, and return its parameters."""
        self._start.restore()
        params = {}
        for (source, _, _), value in zip(self.inputs, values, strict=True):
            if isinstance(source, vy.Array):
                self._load(value, source)
            else:
                host = value if isinstance(value, np.ndarray) else self._backend.from_dlpack(value)
                params[source.name] = np.asarray(host).tolist()
        return params

    def _load(self, value: Any, array: vy.Array) -> None:
        if self._can_share(value):
            self._copy(self._backend.from_dlpack(value), array)
        else:
            array.upload(value)

    def _deliver(self, arrays: Sequence[Any], results: Sequence[Any]) -> None:
        for array, result in zip(arrays, results, strict=True):
            if self._can_share(result):
                self._copy(array, self._backend.from_dlpack(result))
            else:
                result[...] = array.numpy().reshape(result.shape)
        self._backend.synchronize()

    def _can_share(self, value: Any) -> bool:
        return self.device == ("cpu", 0) or not isinstance(value, np.ndarray)

    def _copy(self, src: vy.Array, dst: vy.Array) -> None:
        # Another library's bools are narrower than Vyre's.
        self._backend.run([vy.copy(src if src.dtype is dst.dtype else src.astype(dst.dtype), dst)])


def _kind(dtype: str) -> int:
    """Integers come before floats, and those before complex numbers."""
    return 2 if "complex" in dtype else 1 if "float" in dtype else 0


def _check_lists(backend: vy.Backend, inputs: Any, outputs: Any) -> None:
    for name, entries in (("inputs", inputs), ("outputs", outputs)):
        if not isinstance(entries, list | tuple) or not entries:
            raise vy.InvalidInput(f"{name} is {shown(entries)}.", f"give a list, as in {name}=[u].")
        for place, each in enumerate(entries):
            if isinstance(each, Param) and name == "inputs":
                continue
            is_array = isinstance(each, vy.Array) and each.backend is backend and each.size
            if not is_array or each.dtype in (vy.f16, vy.bf16):
                raise vy.InvalidInput(
                    f"{name}[{place}] is {shown(each)}.",
                    "give an array of this backend's that is not empty, nor of f16 or bf16.",
                )
    arrays = [(place, each) for place, each in enumerate(inputs) if isinstance(each, vy.Array)]
    for (first, a), (second, b) in combinations(arrays, 2):
        if overlap(a, b):
            raise vy.InvalidInput(
                f"inputs[{first}] and inputs[{second}] share memory.", "list each element once."
            )


def _check_params(steps: Sequence[Any], inputs: Sequence[vy.Array | Param]) -> None:
    used = sorted({each.name for each in params_of(steps)})
    if (given := sorted(each.name for each in inputs if isinstance(each, Param))) != used:
        raise vy.InvalidInput(
            f"The steps have the parameters {used}, but inputs has {given}.",
            'list each of them once, as in inputs=[u, vy.param("dt")].',
        )


def _port(own: Isolated, trees: Sequence[Tree], source: vy.Array | Param) -> Port:
    if isinstance(source, vy.Array):
        return Port(own.copy_of(source), source.shape, source.dtype.numpy.name)
    whole = next(each.whole for each in params_of(own.steps) if each.name == source.name)
    try:
        dtype = param_type(trees, source)[1]
    except vy.InvalidInput:  # It is used as an integer.
        dtype = vy.DataType.I64
    return Port(source, whole.shape if whole else (), dtype.numpy.name)


def _device_of(backend: vy.Backend) -> tuple[str, int] | None:
    """Where a backend can share memory: on "cpu" or on "cuda", with the device's number."""
    try:
        kind, number = backend.zeros(1, vy.u8).__dlpack_device__()
    except vy.Unsupported:
        return None
    return {1: ("cpu", 0), 2: ("cuda", number)}.get(kind)


def _joined(backend: vy.Backend, arrays: Sequence[Any]) -> tuple[vy.Array, list[vy.Step]]:
    """One array for the floats of several, and the steps that fill it."""
    if len(arrays) == 1:
        return arrays[0], []
    flat = [parts(each).reshape(-1) for each in arrays]
    dtype = max((each.dtype for each in flat), key=lambda each: each.bits)
    joined = backend.zeros(sum(each.size for each in flat), dtype)
    return joined, [
        _converter(each.dtype, dtype).step(each, joined[stop - each.size : stop])
        for each, stop in zip(flat, accumulate(each.size for each in flat), strict=True)
    ]


@cache
def _converter(source: Any, target: Any) -> vy.Kernel:
    @vy.kernel(index=vy.i64)
    def convert(src: vy.Read[source], dst: vy.Write[target]) -> None:
        dst[vy.index()] = target(src[vy.index()])

    return convert
