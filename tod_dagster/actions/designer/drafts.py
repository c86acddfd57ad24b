"""Designing a flow. Each function takes a saved flow, or the `document` of one that is being edited."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.preview import PREVIEW_ROWS
from tod_dagster.engine.rows import Rows
from tod_dagster.flows.design.additions import Added, Addition, Newcomer, nodes_for, waiting_for
from tod_dagster.flows.design.check import Checked, check_flow
from tod_dagster.flows.design.preview import preview_node
from tod_dagster.flows.document import draft_from
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.examples import example
from tod_dagster.flows.faults import Remark
from tod_dagster.flows.flow import Arguments, Flow
from tod_dagster.flows.library import Library
from tod_dagster.project.documents import checked_name, inline
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code

Document = Mapping[str, Any]


def preview(
    project: Project,
    name: str,
    node: str,
    limit: int | None = PREVIEW_ROWS,
    document: Document | None = None,
    trust_tables: bool = False,
    arguments: Arguments | None = None,
) -> Rows:
    """With `trust_tables`, a database table's cached sample is used although the table may have changed.

    So is a function's result, although it may read more than its inputs.
    """
    catalog = Catalog(project)
    flow = example(catalog, _draft(project, name, document), arguments)
    return preview_node(catalog, flow, node, limit, trust_tables, trust_tables)


def check(project: Project, name: str, document: Document | None = None) -> Checked:
    library, flow = Library.load(project), _draft(project, name, document)
    checked = check_flow(Catalog(project), library, flow, {}, reuse=True)
    for source, others in library.cycles_through(flow).items():
        # A lookup reads through a source of its own, as `NODE.LABEL`.
        node, reader = flow.sources[source], source.rpartition(".")[0]
        dataset = f"one of {listed(node.datasets)}" if node.datasets[1:] else node.datasets[0]
        fault = (
            f"{dataset} is made by {listed(others)} from what this flow writes, so none of them could run."
            if others
            else f"this flow also writes {dataset}, so it could not run."
        )
        checked.faults.append(
            Remark(f"{fault} Read or write another dataset.", reader if reader in flow.nodes else source)
        )
    return checked


def propose(project: Project, document: Document, additions: Sequence[tuple[Addition, str]]) -> Added:
    """The nodes that `add` would add or complete. It saves nothing."""
    catalog, nodes = Catalog(project), document.get("nodes") or {}
    if not isinstance(nodes, Mapping):
        raise TodError("The flow's nodes must be written as ", Code("name: {type: ...}"), " lines. Mend them first.")
    newcomers = []
    for addition, typed in additions:
        dataset = catalog.address(typed)
        newcomers.append(Newcomer(addition, dataset, catalog.holder(dataset).describe(catalog.scan(dataset))))
    checked = cache(lambda: check(project, "draft", document))
    waiting = waiting_for([each.addition for each in newcomers], nodes, lambda link: checked().schemas.get(link))
    return nodes_for(newcomers, list(map(str, nodes)), waiting)


def add(project: Project, name: str, additions: Sequence[tuple[Addition, str]]) -> Added:
    """Add datasets to a flow, which is made if it does not exist. Its comments stay, and what its nodes have set."""
    if project.has("sequence", checked_name(name, "flow")):
        raise TodError(f"A sequence is named {name}. Choose another name for the flow.")
    with project.edit("flow", name) as document:
        added = propose(project, document, additions)
        if not document.get("nodes"):
            document["nodes"] = {}
        for node, settings in added.nodes.items():
            known = document["nodes"].setdefault(node, inline(settings))
            known.update({key: value for key, value in inline(settings).items() if known.get(key) != value})
    update_edges(Catalog(project), Library.load(project))
    return added


def _draft(project: Project, name: str, document: Document | None) -> Flow:
    project.rights.require_draft(document or {})
    return draft_from(project, name, project.read("flow", name) if document is None else document)
