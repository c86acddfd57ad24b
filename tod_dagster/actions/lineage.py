"""Traces and overviews, from the ids that a user types."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import unfold
from tod_dagster.lineage import overviews
from tod_dagster.lineage.columns import Place, node_of, trace_columns
from tod_dagster.lineage.datasets import Reach, draw, trace_datasets
from tod_dagster.lineage.glossary import Glossary
from tod_dagster.lineage.graph import Drawing, Edge, Graph
from tod_dagster.lineage.ids import kind_of, name_of, named_node, split_column
from tod_dagster.lineage.index import AssetIndex, doubted_routine
from tod_dagster.lineage.semantic import trace_meanings, trace_term
from tod_dagster.lineage.sheets import with_sheet
from tod_dagster.orchestration.definitions.asset_graph import Asset, assets_of
from tod_dagster.orchestration.history.run_graph import RanNode, RunGraph, as_named_now, latest_graphs, run_graph
from tod_dagster.orchestration.history.run_state import RunSummary
from tod_dagster.orchestration.instance import open_instance
from tod_dagster.project.address import Address
from tod_dagster.project.errors import NotFound, TodError, UsageError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message, Option
from tod_dagster.project.renames import Renames
from tod_dagster.project.rights import LEFT_OUT

Overview = Literal["internal", "external", "transformation", "summary"]

_EVERYTHING = Reach()
_MOST_TARGETS = 50
"""Each takes a query. The tables of a large schema are written by the same runs."""


@dataclass(frozen=True)
class Loaded:
    """A project's graph. It answers any number of traces, until a document or a dataset changes."""

    catalog: Catalog
    library: Library
    index: AssetIndex
    glossary: Glossary
    job: str | None = None
    """The name of what was run, if the graph is a run's."""


def load(project: Project, run_id: str | None = None) -> Loaded:
    """As the project is now, or as one run recorded it."""
    catalog, library = Catalog(project), Library.load(project)
    if run_id:
        run = _recorded(project, run_id)
        return Loaded(catalog, library, overviews.index_of_run(run.run_id, run.nodes), Glossary.load(project), run.job)
    update_edges(catalog, library)
    insides = map(catalog.schemas.recall_inside, project.names("connection"))
    routines = (doubted_routine(*each) for inside in insides for each in inside.doubts.items())
    return Loaded(catalog, library, AssetIndex([*assets_of(catalog, library), *routines]), Glossary.load(project))


def trace(loaded: Loaded, start: str, reach: Reach = _EVERYTHING, semantic: bool = False) -> Graph:
    """From a dataset, a column, or an id such as `flow:NAME`. A term's trace is always semantic."""
    drawing, notices, start = Drawing(), [], _id(loaded.library, start)
    kind, starts = kind_of(start), [start]
    if kind == "term":
        _require(start, loaded.glossary.terms, loaded.glossary.broken)
        trace_term(loaded.index, loaded.glossary, drawing, name_of(start), reach)
    elif kind not in ("dataset", "column"):
        if semantic:
            raise UsageError(f"A semantic flow starts from a term, a column or a dataset, and {start} is a {kind}.")
        steps = _passages(loaded, start)
        trace_datasets(loaded.index, drawing, steps, reach)
        if kind == "sequence":
            notices = _about_steps(start, loaded.job)
            drawing.add(named_node(start))
            drawing.link(*(Edge(start, each, "step") for each in steps))
    else:
        loaded, place = _located(loaded, start)
        index, starts = loaded.index, [place.id]
        if semantic:
            columns = [place] if place.column else [Place(place.dataset, each) for each in index.columns(place.dataset)]
            starts = [each.id for each in trace_meanings(index, loaded.glossary, drawing, columns, reach)]
            if not starts:
                drawing.add(node_of(index, place))
                starts, notices = [place.id], [f"No term defines {place.id}. List it in the columns of one."]
        elif place.column:
            trace_columns(index, drawing, [place], reach)
        else:
            trace_datasets(index, drawing, starts, reach)
    return _finished(loaded, drawing, starts, notices)


def overview(
    project: Project,
    model: str,
    kind: Overview,
    run_id: str | None = None,
    reach: Reach = _EVERYTHING,
    loading: Callable[[Project], Loaded] = load,
) -> Graph:
    """`model` is a flow, a sequence, or the address of a schema or folder."""
    if kind in ("transformation", "summary"):
        library = Library.load(project)
        model = _model(library, model)
        run, nodes = _executed(library, model, run_id)
        index, drawing = overviews.index_of_run(run.run_id, nodes), Drawing()
        (overviews.draw_summary if kind == "summary" else overviews.draw_nodes)(index, drawing, nodes)
        notices = [] if run.succeeded else ["The run has not succeeded. This shows only what it finished."]
        notices += _about_steps(model, run.job)
        return drawing.graph(run_id=run.run_id, notices=notices)
    if run_id:
        raise UsageError(f"The {kind} overview shows the design, not a run. Choose transformation or summary.")
    loaded, drawing = loading(project), Drawing()
    index, model = loaded.index, _model(loaded.library, model)
    if kind_of(model) == "dataset":
        reads = writes = _contents(loaded, model)
        overviews.draw_inside(index, drawing, reads)
        container = loaded.catalog.address(model)
        drawing.add(*(index.nodes[id] for id, address in index.doubted_routines.items() if container.matches(address)))
    else:
        links = [link for each in _passages(loaded, model) for link in index.by[each]]
        reads, writes = dict.fromkeys(link.source for link in links), dict.fromkeys(link.target for link in links)
        if kind_of(model) == "flow":
            overviews.draw_design(index, drawing, loaded.library.flows[name_of(model)])
        else:
            draw(index, drawing, links)
            trace_datasets(index, drawing, reads, Reach(downstream=False, depth=0))
    if kind == "external":
        overviews.draw_around(index, drawing, reads, writes, reach)
    return _finished(loaded, drawing, [], [])


def past_runs(project: Project, start: str, limit: int) -> list[RunSummary]:
    """Those that recorded something of a flow, a sequence, a dataset or a schema, newest first."""
    from tod_dagster.orchestration.history.runs import runs_of, runs_writing

    library = Library.load(project)
    model = _model(library, split_column(start)[0])
    own = runs_of(library, name_of(model), limit) if kind_of(model) != "dataset" else []
    targets = _part_in_a_run(library, model)[1] if kind_of(model) != "sequence" else []
    runs = {each.id: each for each in (*own, *runs_writing(project, targets[:_MOST_TARGETS], limit)) if each.is_over}
    return sorted(runs.values(), key=lambda each: each.started, reverse=True)[:limit]


def _id(library: Library, typed: str) -> str:
    """A flow or a sequence may go by its name alone, unless a connection has that too."""
    if library.project.has("connection", typed):
        return typed
    if library.project.has("flow", typed):
        return f"flow:{typed}"
    return f"sequence:{typed}" if library.project.has("sequence", typed) else typed


def _model(library: Library, typed: str) -> str:
    model = _id(library, typed)
    if kind_of(model) not in ("flow", "sequence", "dataset"):
        raise UsageError(f"An overview is of a flow, a sequence or a schema, and {model} is a {kind_of(model)}.")
    return model


def _require(id: str, known: Collection[str], broken: Mapping[str, str]) -> None:
    name = name_of(id)
    if name not in known:
        if name in broken:
            raise TodError(broken[name])
        hint = nearest(name, known) or (f" There are: {listed(known)}." if known else "")
        raise NotFound(f"There is no {kind_of(id)} named {name}.{hint}")


def _passages(loaded: Loaded, id: str) -> list[str]:
    """The flows of a sequence, or else the flow, procedure or repository itself."""
    library, nodes = loaded.library, loaded.index.nodes
    if loaded.job and id == f"sequence:{loaded.job}":
        return [each for each, node in nodes.items() if node.kind == "flow"]
    if kind_of(id) == "sequence":
        _require(id, library.sequences, library.broken_sequences)
        return [each for step in unfold(library, name_of(id)) if (each := f"flow:{step.flow}") in nodes]
    broken = {"flow": library.broken_flows, "repository": library.broken_repositories}.get(kind_of(id), {})
    if id not in nodes:
        _require(id, [name_of(each) for each, node in nodes.items() if node.kind == kind_of(id)], broken)
    return [id]


def _about_steps(model: str, job: str | None) -> list[str]:
    """Only a sequence's own run tells which steps it had then."""
    if kind_of(model) != "sequence" or job in (None, name_of(model)):
        return []
    return [f"This is no run of {model} itself. It shows what the run did of the steps that the sequence has today."]


def _located(loaded: Loaded, typed: str) -> tuple[Loaded, Place]:
    """A dataset that no spec stands for yet, such as a table made since the last refresh, stands alone."""
    dataset, column = split_column(typed)
    catalog, index = loaded.catalog, loaded.index
    if dataset not in index.nodes:
        dataset = str(catalog.address(dataset))
    if dataset not in index.nodes and index.run_id:
        raise NotFound(f"The run {index.run_id} neither read nor wrote {dataset}.{nearest(dataset, index.datasets)}")
    if dataset not in index.nodes or (column and not index.run_id and column not in index.columns(dataset)):
        address, asset = Address.parse(dataset), index.assets.get(dataset, Asset(dataset))
        entry = catalog.holder(address).entry(address.path)
        if entry is None and dataset not in index.nodes:
            hint = nearest(dataset, index.datasets) or Message(" See ", Command("ls"), ".")
            raise NotFound(f"There is no dataset {dataset}.", hint)
        if entry and str(entry.address) != dataset:
            return _located(loaded, Place(str(entry.address), column).id)
        if entry and entry.is_container and dataset not in index.nodes:
            raise UsageError(
                f"{dataset} is a {entry.kind}. Name a dataset in it, or add ",
                Option("lineage --overview", "internal"),
                ".",
            )
        if entry and not entry.is_container and (schema := catalog.study(entry).schema):
            asset = replace(asset, columns=tuple((each.name, each.type) for each in schema))
        index = AssetIndex([*index.assets.values(), asset])
    if column is not None and (known := index.columns(dataset)) and column not in known:
        hint = nearest(column, known) or f" Its columns are {listed(known, 20)}."
        raise NotFound(f"{dataset} has no column {column}.", hint)
    return replace(loaded, index=with_sheet(catalog, index, dataset)), Place(dataset, column or None)


def _contents(loaded: Loaded, typed: str) -> dict[str, None]:
    container = loaded.catalog.address(typed)
    inside = dict.fromkeys(id for id, address in loaded.index.datasets.items() if container.matches(address))
    if not inside:
        raise NotFound(
            f"No dataset is known in {container}. Check the address with ",
            Command("ls"),
            ", or look again with ",
            Command("refresh"),
            ".",
        )
    return inside


def _recorded(project: Project, run_id: str) -> RunGraph:
    with open_instance(project) as instance:
        if not instance.has_run(run_id):
            # `tod run` prints the start of an id.
            found = [each for each in instance.get_run_ids() if each.startswith(run_id)]
            if len(found) != 1:
                raise NotFound(
                    f"There is no run {run_id}. Take an id from ", Command("run", "--json"), ", or from Dagster."
                )
            run_id = found[0]
        return as_named_now(run_graph(instance, run_id), instance, Renames.load(project))


def _executed(library: Library, model: str, run_id: str | None) -> tuple[RunGraph, list[RanNode]]:
    """A model's part in a run, by default in its latest."""
    project, (part, targets) = library.project, _part_in_a_run(library, model)
    if run_id:
        graph = _recorded(project, run_id)
        if nodes := part(graph):
            return graph, nodes
        raise NotFound(
            f"The run {run_id} executed nothing of {model}. Choose another with ", Option("lineage --run"), "."
        )
    fallback = None
    with open_instance(project) as instance:
        renames = Renames.load(project)
        for recorded in latest_graphs(instance, name_of(model), targets):
            graph = as_named_now(recorded, instance, renames)
            if nodes := part(graph):
                fallback = fallback or (graph, nodes)
                # A sequence's own run says more than a later run of one of its flows.
                if kind_of(model) != "sequence" or graph.job == name_of(model):
                    return graph, nodes
    if fallback is None:
        raise NotFound(
            f"No run of {model} has finished a node. Run it first, or choose ",
            Option("lineage --overview", "internal"),
            ".",
        )
    return fallback


def _part_in_a_run(library: Library, model: str) -> tuple[Callable[[RunGraph], list[RanNode]], list[Address]]:
    """What picks a model's nodes from a run, and the datasets that it writes now. It may have been deleted since."""
    if kind_of(model) == "dataset":
        container = Catalog(library.project).address(model)

        def touching(graph: RunGraph) -> list[RanNode]:
            flows = {node.flow for node in graph.nodes if any(map(container.matches, node.datasets))}
            return [node for node in graph.nodes if node.flow in flows]

        near = (flow for flow in library.flows.values() if any(map(container.matches, (*flow.datasets, *flow.targets))))
        return touching, [target for flow in near for target in flow.targets]
    name = name_of(model)
    flows = {step.flow for step in unfold(library, name)} if name in library.sequences else {name}
    targets = [target for each in flows if each in library.flows for target in library.flows[each].targets]
    return lambda graph: [node for node in graph.nodes if graph.job == name or node.flow in flows], targets


def _finished(loaded: Loaded, drawing: Drawing, starts: list[str], notices: list[str]) -> Graph:
    """With notices of what is unresolved in it, and of what may be missing from it."""
    index, library = loaded.index, loaded.library
    passed = (edge.by or split_column(edge.target)[0] for edge in drawing.edges.values() if edge.unresolved)
    opened = (node.parent or "" for node in drawing.nodes.values() if node.kind == "node")
    about = (index.nodes.get(each) for each in dict.fromkeys((*passed, *opened)))
    doubts: list[str] = [
        Message(f"{node.id} is unresolved. ", node.unresolved)
        for node in (*drawing.nodes.values(), *about)
        if node and node.unresolved
    ]
    touched = {id.partition("/")[0] for id in drawing.nodes} if index.doubted_routines else set()
    routines = index.doubted_routines.items()
    if unplaced := [id for id, address in routines if address.connection in touched and id not in drawing.nodes]:
        doubts.append(f"These routines are unresolved, and may write any table of their database: {listed(unplaced)}.")
    broken = [name for name in library.broken_flows if not library.is_unfinished(name)]
    if broken and not index.run_id:
        doubts.append(
            Message(f"These flows do not load, and are left out: {listed(broken)}. ", Command("check"), " says why.")
        )
    if not library.project.rights.sees_shared:
        doubts.append(LEFT_OUT)
    return drawing.graph(starts, index.run_id, [*notices, *doubts])
