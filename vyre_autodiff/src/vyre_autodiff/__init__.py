"""Gradients of whole simulations, on any backend."""

from vyre_autodiff.derivatives import constant, with_derivative
from vyre_autodiff.gradients import Gradient, gradient

__all__ = ["Gradient", "constant", "gradient", "with_derivative"]
