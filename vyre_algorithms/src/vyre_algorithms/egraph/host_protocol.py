"""What the device's side needs of a `HostEGraph`, which is built on top of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from vyre_algorithms._integers import Words
from vyre_algorithms.egraph.columns import Columns
from vyre_algorithms.egraph.to_egglog import EgglogSource
from vyre_algorithms.egraph.waves import EGraphView


class Host(Protocol):
    """An e-graph in host memory. `HostEGraph` describes each member."""

    @property
    def columns(self) -> Columns: ...
    @property
    def class_ids(self) -> Sequence[str]: ...
    @property
    def operators(self) -> Sequence[str]: ...
    @property
    def roots(self) -> list[int]: ...
    @property
    def view(self) -> EGraphView: ...
    @property
    def _leaders(self) -> Words | None: ...
    @property
    def _has_rows(self) -> NDArray[np.bool_]: ...
    @property
    def _unextractable(self) -> Sequence[str]: ...
    @property
    def _costs(self) -> Mapping[str, float]: ...
    @property
    def _egglog(self) -> EgglogSource | None: ...
    def eclass(self, class_id: str) -> int: ...
    def _rebuilt(
        self,
        columns: Columns,
        origins: Words,
        leaders: Words,
        operators: Sequence[str],
        costs: Mapping[str, float],
    ) -> Self: ...
