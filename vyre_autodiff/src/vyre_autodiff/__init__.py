"""Gradients of whole simulations, on any backend."""

from vyre_autodiff.derivatives import constant, with_derivative
from vyre_autodiff.gradients import Gradient, gradient
from vyre_autodiff.with_jax import to_jax
from vyre_autodiff.with_torch import to_torch

__all__ = ["Gradient", "constant", "gradient", "to_jax", "to_torch", "with_derivative"]
