"""`to_jax`. JAX is imported only when it is called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_autodiff.pure import Port, PureSteps
from vyre_core.plugin import Param


def to_jax(
    backend: vy.Backend,
    steps: Iterable[Any],
    *,
    inputs: Sequence[vy.Array | Param],
    outputs: vy.Array | Sequence[vy.Array],
    memory: int | None = None,
) -> Callable[..., Any]:
    """The steps as a function of JAX's arrays, with a `jax.custom_vjp`.

        simulate = to_jax(backend, steps, inputs=[u, vy.param("k")], outputs=u)
        jax.jit(jax.grad(lambda k: simulate(start, k).sum()))(0.1)

    It takes a value for each of `inputs`, and returns what `outputs` then hold: an array, or a
    tuple for a list. It works on its own copies of the steps' arrays, as they are now.
    """
    import jax
    import jax.numpy as jnp

    pure = PureSteps(backend, steps, inputs, outputs, memory)
    function = jax.jit(_function(pure))

    def call(*values: Any) -> Any:
        pure.check_count(values)
        _check_widths(pure)
        arrays = [*map(jnp.asarray, values)]
        for place, (port, each) in enumerate(zip(pure.inputs, arrays, strict=True)):
            pure.check_value(place, each.shape, each.dtype.name)
            arrays[place] = each.astype(port.dtype) if port.is_float else each
        results = function(*arrays)
        return results[0] if pure.has_one_output else results

    return call


def _check_widths(pure: PureSteps) -> None:
    import jax

    for port in (*pure.inputs, *pure.outputs):
        is_exact = port.is_float or isinstance(port.source, vy.Array)
        if is_exact and jax.dtypes.canonicalize_dtype(port.dtype) != port.dtype:
            raise vy.InvalidInput(
                f"An input or an output is {port.dtype}, which JAX would narrow to 32 bits.",
                'call jax.config.update("jax_enable_x64", True) first.',
            )


def _function(pure: PureSteps) -> Any:
    import jax

    # XLA's threads flush subnormals. This one starts now, and so computes as the caller's does.
    worker = ThreadPoolExecutor(1)
    worker.submit(int).result()

    def run(*values: Any) -> tuple[Any, ...]:
        def work(results: Sequence[Any], values: Sequence[Any]) -> None:
            worker.submit(pure.forward, values, results).result()

        return _called(work, pure.device, pure.outputs, values)

    def pull_back(values: Sequence[Any], seeds: Sequence[Any]) -> tuple[Any, ...]:
        count = len(values)

        def work(results: Sequence[Any], given: Sequence[Any]) -> None:
            worker.submit(pure.backward, given[:count], given[count:], results).result()

        # JAX's cotangent of a complex number is the conjugate of Vyre's.
        kept = (each.conj() for each, p in zip(seeds, pure.outputs, strict=True) if p.is_float)
        wanted = [port for port in pure.inputs if port.is_float]
        found = iter(_called(work, pure.device, wanted, (*values, *kept)))
        return tuple(next(found).conj() if port.is_float else None for port in pure.inputs)

    function = jax.custom_vjp(run)
    function.defvjp(lambda *values: (run(*values), values), pull_back)
    return function


def _called(
    work: Callable[[Sequence[Any], Sequence[Any]], None],
    device: tuple[str, int] | None,
    ports: Sequence[Port],
    values: Sequence[Any],
) -> tuple[Any, ...]:
    """The results that `work(results, values)` writes when the computation runs."""
    import jax
    from jax.experimental.buffer_callback import buffer_callback

    def on_host(context: Any, results: Sequence[Any], *buffers: Any) -> None:
        work([*map(np.asarray, results)], [*map(np.asarray, buffers)])

    def on_cuda(context: Any, results: Sequence[Any], *buffers: Any) -> None:
        from cupy.cuda.runtime import streamSynchronize

        # These buffers ignore the stream that DLPack names, and XLA may still be writing them.
        streamSynchronize(context.stream)
        work(results, buffers)

    def through_host(*arrays: Any) -> tuple[Any, ...]:
        results = tuple(np.empty(port.shape, port.dtype) for port in ports)
        work(results, [np.asarray(each, order="C") for each in arrays])
        return results

    types = tuple(jax.ShapeDtypeStruct(port.shape, port.dtype) for port in ports)
    shared = {"cpu": on_host} | ({"cuda": on_cuda} if device and device[0] == "cuda" else {})
    found = jax.lax.platform_dependent(
        *values,
        default=lambda *v: jax.pure_callback(through_host, types, *v, vmap_method="sequential"),
        **{name: buffer_callback(f, types, vmap_method="sequential") for name, f in shared.items()},
    )
    return tuple(found)
