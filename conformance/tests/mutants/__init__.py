"""Backends with one realistic fault each, by which the suite is measured."""

from . import arithmetic, errors, folding, launches, memory, plans, statements, sums
from .wrappers import MUTANTS

__all__ = [
    "MUTANTS",
    "arithmetic",
    "errors",
    "folding",
    "launches",
    "memory",
    "plans",
    "statements",
    "sums",
]
