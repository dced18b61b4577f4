"""Vyre on a Dask cluster. docs/clusters.md is the guide.

`vyre_core.open_backend("dask")` gives one worker's device. `Pool` and `map_blocks` use them all.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vyre_dask.blocks.mapping import map_blocks
    from vyre_dask.pool import Pool

__all__ = ["Pool", "map_blocks"]

# Dask takes a second to import, and every `vyre` command imports this package.
_LATER = {"Pool": "pool", "map_blocks": "blocks.mapping"}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LATER[name]}"), name)
