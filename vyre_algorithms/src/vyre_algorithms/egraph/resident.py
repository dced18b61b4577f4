"""An e-graph that is uploaded once, and then grown, merged and extracted from on the device."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import vyre_core as vy
from vyre_algorithms._integers import Words, checked_words, with_numbers
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import count_up, find_roots, unite_pairs
from vyre_algorithms.egraph.columns import checked_pairs
from vyre_algorithms.egraph.dag import cheaper_dag
from vyre_algorithms.egraph.extraction import Extraction
from vyre_algorithms.egraph.host_protocol import Host
from vyre_algorithms.egraph.image import Image, pack, unpack
from vyre_algorithms.egraph.reports import Progress, SaturationReport, reporter
from vyre_algorithms.egraph.rule_tables import RuleTables
from vyre_algorithms.egraph.rules import Rule, checked_rewrites
from vyre_algorithms.egraph.saturation import Saturation, checked_limits
from vyre_algorithms.egraph.store import Store
from vyre_algorithms.egraph.syntax import read_term, read_terms
from vyre_algorithms.egraph.vocabulary import Vocabulary, checked_operator_costs, row_costs
from vyre_algorithms.egraph.waves import EGraphKernelPlan, EGraphLaunchConfig, EGraphView
from vyre_core.plugin import shown

HostT = TypeVar("HostT", bound=Host)


class Resident(Generic[HostT]):
    """The workings of `ResidentEGraph`, for whatever type of host was uploaded."""

    def __init__(self, host: HostT, backend: vy.Backend, config: EGraphLaunchConfig) -> None:
        self.host = host
        self.backend = backend
        self._store = Store(backend, config, host.view, len(host.class_ids))
        self._vocabulary: Vocabulary | None = None
        self._needs_rebuild = self._is_closed = self._has_grown = self._is_freed = False
        self._lock = threading.RLock()
        with ExitStack() as cleanup:
            cleanup.callback(self.free)
            self.reset()
            cleanup.pop_all()

    def __repr__(self) -> str:
        return f"<ResidentEGraph from {self.host.view.row_count} nodes on {self.backend.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    @property
    def image(self) -> Image:
        """The columns. An e-graph that grows moves to new ones."""
        return self._store.image

    @property
    def plan(self) -> EGraphKernelPlan:
        """The waves that cover the image."""
        return self._store.plan

    @property
    def view(self) -> EGraphView:
        """The image's sizes, read from the device. A union alone does not change them."""
        with self._in_use():
            return self._store.view

    def union(self, pairs: ArrayLike | Iterable[tuple[int | str, int | str]]) -> None:
        """Merge each pair of classes. `rebuild` then merges what follows from that."""
        checked = checked_pairs(with_numbers(pairs, self.host.eclass), self._store.class_count)
        with self._in_use():
            if len(checked):
                on_device = self.backend.array(checked)
                self._needs_rebuild = True
                unite_pairs(self._store.parents, on_device, shape=len(checked))

    def find(self, classes: ArrayLike | Iterable[int | str]) -> vy.Array:
        """A new u32 array of the least class that each one has been merged with."""
        members = self._checked_classes("classes", classes)
        with self._in_use():
            roots = self.backend.array(members)
            find_roots(self._store.parents, roots, shape=roots.shape)
        return roots

    def rebuild(self) -> None:
        """Merge the classes of equal rows until none are left, keep the cheapest, and regroup."""
        with self._in_use():
            self._needs_rebuild = True  # Ctrl-C may leave it half done.
            self._store.rebuild()
            self._needs_rebuild, self._is_closed = False, True

    def add(self, terms: Iterable[str], costs: Mapping[str, float] | None = None) -> list[int]:
        """Add terms such as `"(+ a b)"`, rebuild, and give the class of each.

        A new node has the cost last given for its operator, here or before, or else its usual one.
        """
        parsed, by_operator = read_terms(terms), checked_operator_costs(costs)
        with self._in_use():
            self._close()
            rows, tops = self._symbols.rows(parsed, self._store.class_count, by_operator)
            self._symbols.costs.update(by_operator)
            self._has_grown = True
            return list(self._store.add(rows)[tops].tolist())

    def equal(self, a: str, b: str) -> bool:
        """Whether the merges so far make two terms equal. Neither need be there, or is added."""
        terms = read_term("a", a), read_term("b", b)
        with self._in_use():
            self._close()
            rows, tops = deepcopy(self._symbols).rows(terms, self._store.class_count, {})
            with self._store.additions_undone():
                first, second = self._store.add(rows)[tops]
        return bool(first == second)

    def saturate(
        self,
        rules: Iterable[Rule],
        *,
        iterations: int = 30,
        node_limit: int = 10**7,
        time_limit: float | None = None,
        costs: Mapping[str, float] | None = None,
        progress: Progress = True,
    ) -> SaturationReport:
        """Apply all matches of the rules and rebuild, until nothing changes or a limit is reached.

        It never adds a node past `node_limit`. `time_limit` is in seconds.
        `costs` is as for `add`. `progress` shows a line on a terminal, or is a function that gets
        each `IterationReport`.
        """
        rewrites, by_operator = checked_rewrites(rules), checked_operator_costs(costs)
        limits = checked_limits(iterations, node_limit, time_limit)
        with self._in_use(), reporter(progress) as report:
            tables = RuleTables(rewrites, self._symbols, by_operator)
            self._symbols.costs.update(by_operator)
            saturation = Saturation(self._store, tables, limits)
            self._has_grown = True
            saturation.reserve()
            self._close()
            return saturation.run(report)

    def extract(
        self,
        roots: ArrayLike | Iterable[int | str] | None = None,
        *,
        cost: Literal["tree", "dag"] = "tree",
        costs: Mapping[str, float] | ArrayLike | None = None,
    ) -> Extraction:
        """The cheapest term of every class. It rebuilds first only if a union has come since.

        `roots` takes the place of the e-graph's own. With `cost="dag"`, their terms pay once for a
        shared node. `costs` gives other costs for this call, by operator or for each node.
        A missing root or a negative cycle raises `InvalidInput`, which names the class.
        """
        if not isinstance(cost, str) or cost not in ("tree", "dag"):
            fix = 'give "tree" or "dag". The costs of operators go in costs=.'
            raise vy.InvalidInput(f"cost is {shown(cost)}.", fix)
        tops = self.host.roots if roots is None else self._checked_classes("roots", roots).tolist()
        result = Memory(self.backend)
        with self._rebuilt(), result.freed_on_error():
            store, by_origin = self._store, not self._has_grown
            host = self.host if by_origin else self.download()
            self._check_have_nodes(host, tops)
            prices = host.columns.costs
            if costs is not None:
                prices = row_costs(host.columns, host.operators, costs)
            extractor = store.extractor(bool((prices < 0).any()), costs is not None)
            if costs is not None:
                extractor.reprice(prices, by_origin)
            if (culprit := extractor.relax()) is not None:
                raise vy.InvalidInput(
                    f"The class {host.class_ids[culprit]!r} is on a cycle of negative cost, "
                    "so it has no cheapest term.",
                    "raise the cost of a node on the cycle, or mark one as subsumed.",
                )
            least = result.zeros(store.class_count, vy.f64)
            nodes = result.zeros(store.class_count, vy.i32)
            extractor.publish(least, nodes, by_origin and cost == "tree")
            if cost == "dag":
                nodes.upload(self._dag_nodes(nodes.numpy(), tops, prices))
        return Extraction(host, tops, least, nodes, prices, cost == "dag")

    def download(self) -> HostT:
        """The e-graph as it is now. It rebuilds first only if a union has come since.

        Classes keep their numbers, and nodes their order and their ids.
        """
        with self._rebuilt():
            columns, origins = unpack(self.image, self.view)
            leaders = self.find(np.arange(self._store.class_count)).numpy()
            operators, costs = self.host.operators, self.host._costs
            if self._has_grown:
                operators, costs = self._symbols.operators, self._symbols.costs
            return self.host._rebuilt(columns, origins, leaders, operators, costs)

    def reset(self) -> None:
        """Undo every change, by uploading `host` again. Unless it has grown, its plans are kept."""
        host = self.host
        with self._in_use():
            if self._store.has_room:
                grown, config = self._store, self._store.config
                self._store = Store(self.backend, config, host.view, len(host.class_ids))
                grown.free()
            self.image.words.upload(pack(host.columns, host.view))
            if host._leaders is None:
                count_up(self._store.parents)
            else:
                self._store.parents.upload(host._leaders)
            self._vocabulary = None
            self._needs_rebuild = self._is_closed = self._has_grown = False

    def free(self) -> None:
        """Free the e-graph and its scratch memory now. Results stay valid."""
        with self._lock:
            self._is_freed = True
            self._store.free()

    @property
    def _symbols(self) -> Vocabulary:
        if self._vocabulary is None:
            host = self.host
            self._vocabulary = Vocabulary(
                host.columns,
                host.operators,
                host._costs,
                host._unextractable,
                host._egglog is not None,
            )
        return self._vocabulary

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

    def _close(self) -> None:
        """Rebuild, unless the last change was one. An upload may not be closed under congruence."""
        if self._needs_rebuild or not self._is_closed:
            self.rebuild()

    def _dag_nodes(
        self, tree: NDArray[np.int32], roots: list[int], costs: NDArray[np.float64]
    ) -> NDArray[np.int32]:
        """Each class's node in a cheaper DAG, from its row of the image in the cheapest tree."""
        columns, origins = unpack(self.image, self.view)
        nodes = np.arange(len(origins)) if self._has_grown else origins
        leaders = self.find(np.arange(len(tree))).numpy()
        rows = cheaper_dag(replace(columns, costs=costs[nodes]), tree, leaders[roots].tolist())
        return np.array(np.append(nodes, -1)[np.array(rows, np.intp)[leaders]], np.int32)

    def _checked_classes(self, name: str, classes: object) -> Words:
        numbers = with_numbers(classes, self.host.eclass)
        return checked_words(name, numbers, most=self._store.class_count - 1)

    def _check_have_nodes(self, host: Host, roots: list[int]) -> None:
        """Refuse a number in a gap between the classes, unless it has been merged with one."""
        if host._has_rows[roots].all():
            return
        classes = self.image.group_classes[: self.view.eclass_group_count].numpy()
        has_nodes = np.isin(self.find(roots).numpy(), classes)
        if not has_nodes.all():
            raise vy.InvalidInput(
                f"The root class {host.class_ids[roots[has_nodes.argmin()]]!r} has no nodes.",
                "give classes that have rows.",
            )
