"""Imports the installed members before pytest can take their folders here for packages."""

from contextlib import suppress
from importlib import import_module

for member in ("vyre_core", "vyre_reference", "vyre_cuda"):
    with suppress(ModuleNotFoundError):
        import_module(member)
