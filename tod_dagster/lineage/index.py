"""An index of the asset specs, by which a trace goes either way."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tod_dagster.catalog.feeds import ColumnEdge, Feed
from tod_dagster.lineage.graph import Node, NodeColumn
from tod_dagster.lineage.ids import column_id, kind_of, name_of, named_node
from tod_dagster.orchestration.definitions.asset_graph import Asset
from tod_dagster.project.address import Address
from tod_dagster.project.messages import joined


class Link(NamedTuple):
    source: str
    target: str
    by: str = ""


class ColumnLink(NamedTuple):
    source: str
    target: str
    by: str
    edge: ColumnEdge


def doubted_routine(address: str, why: str) -> Asset:
    """A routine that may write more than is known. It is a node even if no dataset is known to come from it."""
    return Asset(f"procedure:{address}", feeds=(Feed("", (), unresolved=why),))


class AssetIndex:
    def __init__(self, assets: Iterable[Asset], run_id: str | None = None) -> None:
        self.assets = {asset.id: asset for asset in assets}
        self.run_id = run_id
        """The run that recorded it, unless it is the project as it is now."""
        self.into: dict[str, list[Link]] = defaultdict(list)
        self.out_of: dict[str, list[Link]] = defaultdict(list)
        self.by: dict[str, list[Link]] = defaultdict(list)
        self.columns_into: dict[str, dict[str | None, list[ColumnLink]]] = defaultdict(lambda: defaultdict(list))
        self.columns_out_of: dict[str, dict[str | None, list[ColumnLink]]] = defaultdict(lambda: defaultdict(list))
        self.rows_into: dict[str, list[ColumnLink]] = defaultdict(list)
        self.rows_out_of: dict[str, list[ColumnLink]] = defaultdict(list)
        """The edges from which rows a dataset has."""
        self._doubts: dict[str, dict[str, None]] = defaultdict(dict)
        for asset in self.assets.values():
            self._index(asset)
        ids = dict.fromkeys((*self.assets, *self.out_of, *filter(None, self.by)))
        self.nodes = {id: self._node(id) for id in ids}
        self.column_nodes = {
            (id, each.name): Node(each.id, "column", each.name, each.type, id)
            for id, node in self.nodes.items()
            for each in node.columns
        }

    @cached_property
    def datasets(self) -> dict[str, Address]:
        return {id: Address.parse(id) for id, node in self.nodes.items() if node.kind == "dataset"}

    @cached_property
    def doubted_routines(self) -> dict[str, Address]:
        return {id: Address.parse(name_of(id)) for id in self.assets if kind_of(id) == "procedure"}

    def columns(self, dataset: str) -> list[str]:
        return [column.name for column in self.nodes[dataset].columns]

    def written(self, dataset: str) -> list[str]:
        """The columns that an edge to all of them reaches. Rows that one writer changes are all writers' rows."""
        feeds = self.assets[dataset].feeds if dataset in self.assets else ()
        return list(feeds[0].columns) if len(feeds) == 1 and feeds[0].columns else self.columns(dataset)

    def _index(self, asset: Asset) -> None:
        links = [] if asset.feeds else [Link(each, asset.id) for each in asset.deps]
        for feed in asset.feeds:
            names = {each: str(each) for each in feed.reads}
            sources = [name for each, name in names.items() if each not in feed.looked_up]
            sources += [f"repository:{name}" for name in feed.repositories]
            links += [Link(each, asset.id, feed.by) for each in sources]
            for edge in feed.edges:
                link = ColumnLink(names[edge.dataset], asset.id, feed.by, edge)
                if edge.role == "rows":
                    self.rows_into[asset.id].append(link)
                    self.rows_out_of[link.source].append(link)
                else:
                    self.columns_into[asset.id][edge.target].append(link)
                    self.columns_out_of[link.source][edge.column].append(link)
            if feed.unresolved:
                self._doubts[feed.by or asset.id][feed.unresolved] = None
            if feed.by and not sources:
                links.append(Link(feed.by, asset.id))
        for each in dict.fromkeys(links):
            self.into[each.target].append(each)
            self.out_of[each.source].append(each)
            self.by[each.by].append(each)

    def _node(self, id: str) -> Node:
        doubts = self._doubts.get(id, ())
        doubt = joined(each for each in doubts if sum(each in other for other in doubts) == 1) or None
        if kind_of(id) != "dataset":
            return replace(named_node(id), unresolved=doubt)
        asset = self.assets.get(id) or Asset(id)
        types: dict[str, str | None] = dict(asset.columns)
        for name in (*(name for feed in asset.feeds for name in feed.columns), *self.columns_out_of.get(id, ())):
            if name is not None:
                types.setdefault(name, None)
        columns = tuple(NodeColumn(column_id(id, name), name, kind) for name, kind in types.items())
        label = Address.parse(id).name
        return Node(id, "dataset", label, " ".join(asset.kinds) or None, columns=columns, unresolved=doubt)
