"""An e-graph that is uploaded once, and then merged, rebuilt and extracted from on the device."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

import vyre_core as vy
from vyre_algorithms._integers import Words, checked_words, with_numbers
from vyre_algorithms._memory import Memory
from vyre_algorithms.egraph.columns import checked_pairs
from vyre_algorithms.egraph.extraction import Extraction
from vyre_algorithms.egraph.host_protocol import Host
from vyre_algorithms.egraph.image import Image, image_over, image_words, pack, unpack
from vyre_algorithms.egraph.passes import Passes
from vyre_algorithms.egraph.rebuild import Rebuilder
from vyre_algorithms.egraph.relax import Extractor
from vyre_algorithms.egraph.union_find import count_up, find_roots, unite_pairs
from vyre_algorithms.egraph.waves import EGraphLaunchConfig, EGraphView, plan_egraph_kernel_work

HostT = TypeVar("HostT", bound=Host)


class Resident(Generic[HostT]):
    """The workings of `ResidentEGraph`, for whatever type of host was uploaded."""

    def __init__(self, host: HostT, backend: vy.Backend, config: EGraphLaunchConfig) -> None:
        self.host = host
        self.backend = backend
        self.plan = plan_egraph_kernel_work(host.view, config)
        self._memory = Memory(backend)
        self._rebuilder: Rebuilder | None = None
        self._extractor: Extractor | None = None
        self._needs_rebuild = False
        self._is_freed = False
        self._lock = threading.RLock()
        with self._memory.freed_on_error():
            words = self._memory.zeros(image_words(host.view), vy.u32)
            self._parents = self._memory.zeros(len(host.class_ids), vy.u32)
            self.image: Image = image_over(words, host.view)
            self.reset()
        self._passes = Passes(self.plan, self.image)

    def __repr__(self) -> str:
        return f"<ResidentEGraph from {self.host.view.row_count} nodes on {self.backend.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    @property
    def view(self) -> EGraphView:
        """The image's sizes, read from the device. Only a rebuild changes them."""
        with self._in_use():
            return EGraphView(*self.image.counts.numpy().tolist())

    def union(self, pairs: ArrayLike | Iterable[tuple[int | str, int | str]]) -> None:
        """Merge each pair of classes. `rebuild` then merges what follows from that."""
        checked = checked_pairs(with_numbers(pairs, self.host.eclass), len(self._parents))
        with self._in_use():
            if len(checked):
                on_device = self.backend.array(checked)
                self._needs_rebuild = True
                unite_pairs(self._parents, on_device, shape=len(checked))

    def find(self, classes: ArrayLike | Iterable[int | str]) -> vy.Array:
        """A new u32 array of the least class that each one has been merged with."""
        members = self._checked_classes("classes", classes)
        with self._in_use():
            roots, count = self.backend.array(members), self.backend.array([len(members)], vy.u32)
            find_roots(self._parents, roots, count, 0, shape=roots.shape)
        return roots

    def rebuild(self) -> None:
        """Merge the classes of equal rows until none are left, keep the cheapest, and regroup."""
        with self._in_use():
            if self._rebuilder is None:
                self._rebuilder = Rebuilder(self._passes, self._parents, self.host.view)
            self._needs_rebuild = True  # Ctrl-C may leave it half done.
            self._rebuilder.run()
            self._needs_rebuild = False

    def extract(self, roots: ArrayLike | Iterable[int | str] | None = None) -> Extraction:
        """The cheapest term of every class. It rebuilds first only if a union has come since.

        `roots` takes the place of the e-graph's own. A missing root or a negative cycle raises
        `InvalidInput`, which names the class.
        """
        tops = self.host.roots if roots is None else self._checked_classes("roots", roots).tolist()
        result = Memory(self.backend)
        with self._rebuilt(), result.freed_on_error():
            self._check_have_nodes(tops)
            if self._extractor is None:
                has_negative_costs = bool((self.host.columns.costs < 0).any())
                self._extractor = Extractor(self._passes, self._parents, has_negative_costs)
            if (culprit := self._extractor.relax()) is not None:
                raise vy.InvalidInput(
                    f"The class {self.host.class_ids[culprit]!r} is on a cycle of negative cost, "
                    "so it has no cheapest term.",
                    "raise the cost of a node on the cycle, or mark one as subsumed.",
                )
            costs = result.zeros(len(self._parents), vy.f64)
            nodes = result.zeros(len(self._parents), vy.i32)
            self._extractor.publish(costs, nodes)
        return Extraction(self.host, tops, costs, nodes)

    def download(self) -> HostT:
        """The e-graph as it is now. It rebuilds first only if a union has come since.

        Classes keep their numbers, and nodes their order and their ids.
        """
        with self._rebuilt():
            columns, origins = unpack(self.image, self.view)
            leaders = self.find(np.arange(len(self._parents))).numpy()
        return self.host._rebuilt(columns, origins, leaders)

    def reset(self) -> None:
        """Undo every union and rebuild, by uploading `host` again. Prepared sequences are kept."""
        with self._in_use():
            self.image.words.upload(pack(self.host.columns, self.host.view))
            if self.host._leaders is None:
                count_up(self._parents)
            else:
                self._parents.upload(self.host._leaders)
            self._needs_rebuild = False

    def free(self) -> None:
        """Free the e-graph and its scratch memory now. Results stay valid."""
        with self._lock:
            self._is_freed = True
            for work in (self._rebuilder, self._extractor):
                if work:
                    work.memory.free()
            self._rebuilder = self._extractor = None
            self._memory.free()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Calls share scratch memory, so threads take turns."""
        with self._lock:
            if self._is_freed:
                raise vy.InvalidResource(f"{self!r} has been freed.", "upload the e-graph again.")
            yield

    @contextmanager
    def _rebuilt(self) -> Iterator[None]:
        with self._in_use():
            if self._needs_rebuild:
                self.rebuild()
            yield

    def _checked_classes(self, name: str, classes: object) -> Words:
        numbers = with_numbers(classes, self.host.eclass)
        return checked_words(name, numbers, most=len(self._parents) - 1)

    def _check_have_nodes(self, roots: list[int]) -> None:
        """Refuse a number in a gap between the classes, unless it has been merged with one."""
        if self.host._has_rows[roots].all():
            return
        classes = self.image.group_classes[: self.view.eclass_group_count].numpy()
        has_nodes = np.isin(self.find(roots).numpy(), classes)
        if not has_nodes.all():
            raise vy.InvalidInput(
                f"The root class {self.host.class_ids[roots[has_nodes.argmin()]]!r} has no nodes.",
                "give classes that have rows.",
            )
