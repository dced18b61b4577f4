"""An e-graph on the host: its columns, the names behind their numbers, and its JSON."""

from __future__ import annotations

import json
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import vyre_core as vy
from vyre_algorithms._integers import MAX_U32, Words, checked_words
from vyre_algorithms._text_files import checked_path, read_text, reading, writing
from vyre_algorithms.egraph.columns import Columns, check_have_rows, checked_columns
from vyre_algorithms.egraph.convert import columns_of, grown_document, merged_document, nodes_of
from vyre_algorithms.egraph.document import Document, parse
from vyre_algorithms.egraph.from_egglog import document_of
from vyre_algorithms.egraph.names import Numerals, checked_operators, class_order, with_more
from vyre_algorithms.egraph.passes import NONE
from vyre_algorithms.egraph.resident import Resident
from vyre_algorithms.egraph.syntax import Term, read_terms
from vyre_algorithms.egraph.to_egglog import EgglogSource
from vyre_algorithms.egraph.vocabulary import Vocabulary, checked_operator_costs
from vyre_algorithms.egraph.waves import DEFAULT_CONFIG, EGraphLaunchConfig, EGraphView
from vyre_core.plugin import shown


def read_egraph(path: str | os.PathLike[str]) -> HostEGraph:
    """The e-graph in an egraph-serialize file, plain or as .gz, .bz2 or .xz. Nothing is merged.

    A bad file raises `InvalidInput`, which names the place and the cause.
    """
    file = checked_path(path)
    with reading(file):
        return HostEGraph.from_json(read_text(file))


@dataclass(frozen=True, eq=False, repr=False)
class HostEGraph:
    """An e-graph that never changes, from `read_egraph` or one of the `from_` methods.

    Nodes, classes and operators are numbered from 0. `columns` holds the numbers, with a row for
    each node, and `node_ids`, `class_ids` and `operators` the text of each. `root_ids` are the
    roots as listed, repeated and missing ones included.
    """

    columns: Columns
    node_ids: Sequence[str]
    class_ids: Sequence[str]
    operators: Sequence[str]
    root_ids: tuple[str, ...]
    _source: Callable[[], Document] | None = None  # A download's document is made on demand.
    _unextractable: Sequence[str] = ()  # Rules match their rows, though those are subsumed.
    _egglog: EgglogSource | None = None
    _leaders: Words | None = None  # In a download, the class that each has been merged into.
    _costs: Mapping[str, float] = field(default_factory=dict)  # of new rows, by operator

    @classmethod
    def from_arrays(
        cls,
        classes: ArrayLike,
        ops: ArrayLike,
        child_offsets: ArrayLike,
        children: ArrayLike,
        costs: ArrayLike | None = None,
        *,
        subsumed: ArrayLike | None = None,
        roots: ArrayLike = (),
        operators: Iterable[str] | None = None,
    ) -> HostEGraph:
        """Row r's children are the classes `children[child_offsets[r] : child_offsets[r + 1]]`.

        Costs default to 1. Ids are the numbers as text, as are operators unless they are named.

            HostEGraph.from_arrays([0, 1], [0, 1], [0, 0, 2], [0, 0], operators=["x", "+"])
        """
        names = Numerals(range(MAX_U32 + 1)) if operators is None else checked_operators(operators)
        ops = checked_words("ops", ops, most=len(names) - 1)
        columns = checked_columns(classes, ops, child_offsets, children, costs, subsumed)
        roots = checked_words("roots", roots)
        check_have_rows("roots", roots, columns.classes)
        class_count = int(columns.classes.max()) + 1 if len(ops) else 0
        ids = Numerals(range(len(ops))), Numerals(range(class_count))
        return cls(columns, *ids, names, tuple(Numerals(roots)))

    @classmethod
    def from_terms(
        cls, terms: Iterable[str], costs: Mapping[str, float] | None = None
    ) -> HostEGraph:
        """A class for each distinct subterm, with the terms as roots. Operators cost 1 by default.

        For example:

            HostEGraph.from_terms(["(* (+ a b) 2)"], costs={"*": 4})
        """
        return cls._from_terms(read_terms(terms), checked_operator_costs(costs))

    @classmethod
    def _from_terms(
        cls, terms: Iterable[Term], costs: Mapping[str, float], unextractable: Sequence[str] = ()
    ) -> HostEGraph:
        empty = checked_columns([], [], [0], [], None, None)
        vocabulary = Vocabulary(empty, (), costs, unextractable)
        columns, tops = vocabulary.rows(terms, 0, {})
        ids = Numerals(range(len(columns.classes)))
        roots = tuple(map(str, tops))
        return cls(columns, ids, ids, tuple(vocabulary.operators), roots, _costs=vocabulary.costs)

    @classmethod
    def from_json(cls, text: str) -> HostEGraph:
        """The e-graph in egraph-serialize JSON. Classes are numbered by id, shorter ids first."""
        if not isinstance(text, str):
            raise vy.InvalidInput(
                f"The JSON is of type {type(text).__name__}.",
                "give text: json.dumps makes it of a dict, and read_egraph reads a file.",
            )
        return cls._from_document(parse(text))

    @classmethod
    def from_egglog(cls, egraph: Any) -> HostEGraph:
        """An `egglog.EGraph` or `egglog.bindings.EGraph`, with its `let` names as the roots.

        Extraction follows egglog's: it heeds `:unextractable` and `set_cost`, and uses no function.
        """
        document, costs, unextractable = document_of(egraph)
        host, data = cls._from_document(document), document["class_data"]
        _, rows = np.unique(host.columns.ops, return_index=True)
        sorts = [data[host.class_ids[eclass]]["type"] for eclass in host.columns.classes[rows]]
        return replace(
            host,
            _costs=costs,
            _unextractable=tuple(unextractable),
            _egglog=EgglogSource(egraph, sorts),
        )

    @classmethod
    def _from_document(cls, document: Document) -> HostEGraph:
        columns, class_ids, operators = columns_of(document)
        roots = tuple(document.get("root_eclasses", ()))
        return cls(
            columns, tuple(document["nodes"]), class_ids, operators, roots, partial(dict, document)
        )

    def __repr__(self) -> str:
        view = self.view
        return f"<HostEGraph of {view.row_count} nodes, {view.eclass_group_count} classes>"

    @cached_property
    def view(self) -> EGraphView:
        """The numbers of rows, of children and of classes that have rows."""
        groups = int(np.count_nonzero(self._has_rows))
        return EGraphView(len(self.columns.classes), len(self.columns.children), groups)

    def eclass(self, class_id: str) -> int:
        """The number of the class with this id."""
        number = self._class_number(class_id)
        if number is None:
            raise vy.InvalidInput(
                f"No node is in a class with the id {shown(class_id)}.",
                "give the id of a class, not a term or a node's id. add() gives a term's class.",
            )
        return number

    @property
    def roots(self) -> list[int]:
        """The roots' class numbers, as listed. Raises `InvalidInput` if one is missing."""
        return list(self._roots)

    def upload(
        self, backend: vy.Backend, config: EGraphLaunchConfig = DEFAULT_CONFIG
    ) -> ResidentEGraph:
        """Put the e-graph on a device. If that fails, nothing stays allocated."""
        if not isinstance(backend, vy.Backend):
            raise vy.InvalidInput(f"backend is {shown(backend)}.", "give vy.open_backend(name).")
        return ResidentEGraph(self, backend, config)

    def to_json(self) -> str:
        """The e-graph as egraph-serialize JSON, with all that it was read with."""
        document = self._document or {
            "nodes": nodes_of(self.columns, self.node_ids, self.class_ids, self.operators),
            "root_eclasses": self.root_ids,
        }
        return json.dumps(document, indent=1) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()`, whole or not at all, and compressed if the name says so."""
        with writing(path) as stream:
            stream.write(self.to_json())

    def _rebuilt(
        self,
        columns: Columns,
        origins: Words,
        leaders: Words,
        operators: Sequence[str],
        costs: Mapping[str, float],
    ) -> HostEGraph:
        """The nodes `origins` and then new ones, now that class c is part of `leaders[c]`."""
        kept, old_nodes, old_classes = origins[origins != NONE], self.node_ids, self.class_ids
        if isinstance(old_nodes, Numerals):
            kept_ids: Sequence[str] = old_nodes.only(kept)
            taken = old_nodes[-1:], old_classes[-1:]
        else:
            kept_ids = tuple(old_nodes[origin] for origin in kept.tolist())
            named = (self._document or {}).get("class_data", ())
            taken = old_nodes, [*old_classes[-1:], *self.root_ids, *named]
        class_ids = with_more(old_classes, len(leaders) - len(old_classes), taken[1])
        numbers = map(self._class_number, self.root_ids)
        roots = zip(self.root_ids, numbers, strict=True)
        merged = replace(
            self,
            columns=columns,
            node_ids=with_more(kept_ids, len(origins) - len(kept), taken[0]),
            class_ids=class_ids,
            operators=operators if isinstance(operators, Numerals) else tuple(operators),
            root_ids=tuple(root if k is None else class_ids[leaders[k]] for root, k in roots),
            _leaders=leaders,
            _costs=dict(costs),
        )
        return replace(merged, _source=self._source and partial(merged._document_after, len(kept)))

    def _document_after(self, kept: int) -> Document:
        """The document of a download that still has its upload's, and so many of its nodes."""
        assert self._document is not None
        assert self._leaders is not None
        ids, node_ids = list(self.class_ids), list(self.node_ids)
        leaders = dict(zip(ids, (ids[leader] for leader in self._leaders.tolist()), strict=True))
        document = merged_document(self._document, node_ids[:kept], leaders)
        if kept == len(node_ids):
            return document
        return grown_document(document, nodes_of(self.columns, node_ids, ids, self.operators, kept))

    @cached_property
    def _document(self) -> Document | None:
        return self._source() if self._source else None

    @cached_property
    def _roots(self) -> list[int]:
        numbers = []
        for root in self.root_ids:
            if (number := self._class_number(root)) is None:
                raise vy.InvalidInput(
                    f"The root class {root!r} has no nodes.",
                    "take it out of root_eclasses, or name the roots to extract.",
                )
            numbers.append(number)
        return numbers

    @cached_property
    def _has_rows(self) -> NDArray[np.bool_]:
        has_rows = np.zeros(len(self.class_ids), np.bool_)
        has_rows[self.columns.classes] = True
        return has_rows

    def _class_number(self, class_id: object) -> int | None:
        if not isinstance(class_id, str):
            return None
        number = bisect_left(self.class_ids, class_order(class_id), key=class_order)
        is_known = number < len(self.class_ids) and self.class_ids[number] == class_id
        return number if is_known and self._has_rows[number] else None


class ResidentEGraph(Resident[HostEGraph]):
    """An e-graph on a device, from `HostEGraph.upload`.

    Classes are given by their numbers or their ids in `host`, which stay valid through merges.
    `image` has the columns for your own kernels to read, and `plan` the waves that every pass is
    launched in.
    """
