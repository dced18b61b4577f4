"""What users store: program JSON and job files, of every version."""

from vyre_core.formats import programs

__all__ = ["programs"]
