"""One flow, sequence or schema as a whole: as it is designed, or as a run executed it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tod_dagster.flows.edges.nodes import repository_of
from tod_dagster.flows.flow import Flow
from tod_dagster.lineage.datasets import Reach, draw, trace_datasets
from tod_dagster.lineage.graph import Drawing, Edge, Node
from tod_dagster.lineage.index import AssetIndex
from tod_dagster.orchestration.definitions.asset_graph import Asset
from tod_dagster.orchestration.history.run_graph import RanNode


def draw_design(index: AssetIndex, drawing: Drawing, flow: Flow) -> None:
    """A flow's own nodes, between the datasets that it reads and writes."""
    nodes = []
    for name in flow.used:
        end = flow.sources.get(name) or flow.sinks.get(name)
        feeders = tuple(dict.fromkeys(flow.outputs[link].node for link in flow.inputs(name)))
        repository = repository_of(flow, name) if name in flow.sources else None
        node = RanNode(flow.name, name, flow.nodes[name].type, feeders, repository=repository)
        if (source := flow.sources.get(name)) and source.query:
            nodes.append(replace(node, queried=source.datasets))
        else:
            nodes.append(replace(node, dataset=end.dataset if end else None))
    draw_nodes(index, drawing, nodes)


def draw_inside(index: AssetIndex, drawing: Drawing, datasets: Collection[str]) -> None:
    """Datasets, and what leads from one of them to another."""
    drawing.add(*(index.nodes[each] for each in datasets))
    for link in (link for target in datasets for link in index.into.get(target, ())):
        behind = index.into.get(link.source, ()) if index.nodes[link.source].kind == "repository" else [link]
        # A procedure that reads no table is the source of its own link.
        if inner := [each for each in behind if each.source in datasets or each.source.startswith("procedure:")]:
            draw(index, drawing, [*inner, link])


def draw_around(index: AssetIndex, drawing: Drawing, reads: Iterable[str], writes: Iterable[str], reach: Reach) -> None:
    """All that is stitched to a model, end to end."""
    trace_datasets(index, drawing, reads, replace(reach, downstream=False))
    trace_datasets(index, drawing, writes, replace(reach, upstream=False))


def draw_nodes(index: AssetIndex, drawing: Drawing, nodes: Sequence[RanNode]) -> None:
    for node in nodes:
        own, is_source = _id(node.flow, node.name), not node.inputs
        rows = (node.rows, None) if is_source else (None, node.rows)
        drawing.add(Node(own, "node", node.name, node.type, f"flow:{node.flow}", (), None, *rows))
        drawing.link(*(Edge(_id(node.flow, each), own) for each in node.inputs))
        for dataset in node.datasets:
            ends = [str(dataset), *([f"repository:{node.repository}"] if node.repository else [])]
            drawing.add(*(index.nodes[each] for each in ends))
            drawing.link(*(map(Edge, ends, [*ends[1:], own]) if is_source else [Edge(own, ends[0])]))


def draw_summary(index: AssetIndex, drawing: Drawing, nodes: Sequence[RanNode]) -> None:
    """A run's sources and sinks alone."""
    above: dict[tuple[str, str], dict[str, None]] = {}
    for node in nodes:
        own = str(node.dataset)
        sources = {each: None for name in node.inputs for each in above.get((node.flow, name), ())}
        above[node.flow, node.name] = sources if node.inputs else dict.fromkeys(map(str, node.datasets))
        drawing.add(*(index.nodes[str(each)] for each in node.queried))
        if node.dataset:
            drawing.add(index.nodes[own])
            shown = drawing.nodes[own]
            if node.inputs:
                drawing.nodes[own] = replace(shown, rows_written=node.rows)
            elif node.rows is not None:
                drawing.nodes[own] = replace(shown, rows_read=node.rows + (shown.rows_read or 0))
            drawing.link(*(Edge(each, own, by=f"flow:{node.flow}") for each in sources))


def index_of_run(run_id: str, nodes: Sequence[RanNode]) -> AssetIndex:
    """The assets as a run recorded them."""
    assets = {str(each): Asset(str(each)) for node in nodes for each in node.queried}
    for node in (each for each in nodes if each.dataset):
        known = assets.get(id := str(node.dataset), Asset(id))
        columns = dict(known.columns) | {column.name: column.type for column in node.columns}
        assets[id] = Asset(id, (), tuple(columns.items()), (), (node.feed,) if node.feed else known.feeds)
        if node.repository:
            assets[f"repository:{node.repository}"] = Asset(f"repository:{node.repository}", deps=(id,))
    return AssetIndex(assets.values(), run_id)


def _id(flow: str, node: str) -> str:
    return f"node:{flow}/{node}"
