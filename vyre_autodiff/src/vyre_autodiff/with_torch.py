"""`to_torch`. PyTorch is imported only when it is called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_autodiff.pure import Port, PureSteps
from vyre_core.plugin import Param


def to_torch(
    backend: vy.Backend,
    steps: Iterable[Any],
    *,
    inputs: Sequence[vy.Array | Param],
    outputs: vy.Array | Sequence[vy.Array],
    memory: int | None = None,
) -> Callable[..., Any]:
    """The steps as a function of tensors, which applies a `torch.autograd.Function`.

        simulate = to_torch(backend, steps, inputs=[u, vy.param("k")], outputs=u)
        simulate(start, k).square().sum().backward()

    It takes a value for each of `inputs`, and returns what `outputs` then hold: a tensor, or a
    tuple for a list. It works on its own copies of the steps' arrays, as they are now.
    """
    import torch

    pure = PureSteps(backend, steps, inputs, outputs, memory)
    function = _function(pure)
    # Results lie with the first array. A parameter may well be on the host.
    leader = next((k for k, each in enumerate(inputs) if isinstance(each, vy.Array)), 0)

    def call(*values: Any) -> Any:
        pure.check_count(values)
        tensors = [
            each if isinstance(each, torch.Tensor) else torch.tensor(np.asarray(each))
            for each in values
        ]
        for place, (port, each) in enumerate(zip(pure.inputs, tensors, strict=True)):
            pure.check_value(place, tuple(each.shape), str(each.dtype).removeprefix("torch."))
            tensors[place] = each.to(getattr(torch, port.dtype))
        results = function.apply(tensors[leader].device, *tensors)
        return results[0] if pure.has_one_output else results

    return call


def _function(pure: PureSteps) -> Any:
    """Its arguments are the device of its results, and then a tensor for each input."""
    import torch

    def empty(port: Port, device: Any) -> Any:
        return torch.empty(port.shape, dtype=getattr(torch, port.dtype), device=device)

    def reachable(device: Any) -> Any:
        """The device if the backend can share its memory, and otherwise the host."""
        return device if (device.type, device.index or 0) == pure.device else torch.device("cpu")

    def offered(tensors: Sequence[Any]) -> list[Any]:
        plain = (each.detach().resolve_conj().resolve_neg().contiguous() for each in tensors)
        near = (each.to(reachable(each.device)) for each in plain)
        return [each.numpy() if each.device.type == "cpu" else each for each in near]

    # A Function of its own, so that a second derivative is refused and not taken for zero.
    class StepsGradient(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(*tensors: Any) -> tuple[Any, ...]:
            values, seeds = tensors[: len(pure.inputs)], tensors[len(pure.inputs) :]
            wanted = [(p, v.device) for p, v in zip(pure.inputs, values, strict=True) if p.is_float]
            results = [empty(port, reachable(device)) for port, device in wanted]
            pure.backward(offered(values), offered(seeds), offered(results))
            return tuple(each.to(device) for each, (_, device) in zip(results, wanted, strict=True))

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            """There is nothing to keep."""

        @staticmethod
        def backward(ctx: Any, *seeds: Any) -> None:
            raise vy.Unsupported(
                "The gradient of steps cannot be differentiated again.",
                "detach it, or take a finite difference of two gradients.",
            )

    class Steps(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(device: Any, *values: Any) -> tuple[Any, ...]:
            results = [empty(port, reachable(device)) for port in pure.outputs]
            pure.forward(offered(values), offered(results))
            return tuple(each.to(device) for each in results)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.save_for_backward(*inputs[1:])

        @staticmethod
        def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
            kept = (seed for seed, port in zip(seeds, pure.outputs, strict=True) if port.is_float)
            found = iter(StepsGradient.apply(*ctx.saved_tensors, *kept))
            return None, *(next(found) if port.is_float else None for port in pure.inputs)

    return Steps
