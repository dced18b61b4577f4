"""Seeded random programs and sequences, which are free of races and shrink when they fail.

for seed in range(100):
    check(random_sequence(seed, backend.device), backend)
"""

from vyre_conformance.fuzz.checking import check
from vyre_conformance.fuzz.grids import random_grids
from vyre_conformance.fuzz.indices import random_indices
from vyre_conformance.fuzz.listing import listing
from vyre_conformance.fuzz.planting import with_checks
from vyre_conformance.fuzz.programs import random_program
from vyre_conformance.fuzz.sequences import random_sequence
from vyre_conformance.fuzz.sweeps import random_sweeps
from vyre_conformance.fuzz.trial import Trial

__all__ = [
    "Trial",
    "check",
    "listing",
    "random_grids",
    "random_indices",
    "random_program",
    "random_sequence",
    "random_sweeps",
    "with_checks",
]
