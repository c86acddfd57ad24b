"""A digest of what a sink computes, which stays while only the wording of its documents changes."""

import json
from contextlib import suppress

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.settings import SavedSettings
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.repository import load_repository
from tod_dagster.project.saving import digest

_NO_SAY = {"description", "verify", "min_rows", "max_change", "changes", "layout"}
"""These have no say in the rows, but for the layout, which counts together with the saved one."""


def version_of(catalog: Catalog, flow: Flow, sink: str) -> str:
    """A node stands for its settings and its inputs' versions, so neither its place in the file nor its name counts."""
    versions: dict[str, str] = {}
    for name in flow.upstream(sink):
        node = flow.nodes[name]
        left_out = {*_NO_SAY, "feeders", *node.links()}
        # Without defaults, so that a release which adds a setting changes no version.
        settings = node.model_dump(mode="json", exclude=left_out, exclude_defaults=True, context={"sql": _tokens})
        if isinstance(node, Source | Sink):
            settings["layout"] = _layout(catalog.saved, node)
        if isinstance(node, Source) and node.named and node.query:
            from tod_dagster.connections.sql.queries import tokens

            settings["query"] = tokens(node.query, node.named.dialect)
        for repository in node.repositories():
            rules = load_repository(catalog.project, repository)
            settings[f"repository:{repository}"] = rules.model_dump_json(exclude={"description"}, exclude_defaults=True)
        inputs = ((versions[each.node], each.part) for each in map(flow.outputs.__getitem__, _links(flow, name)))
        versions[name] = digest(node.type, json.dumps(settings), node.code_digest(), node.named_inputs(), *inputs)
    return digest(versions[sink], flow.defaults) if flow.defaults else versions[sink]


def _layout(saved: SavedSettings, node: Source | Sink) -> str:
    above = (saved.datasets[each].layout for each in (node.dataset.parent, node.dataset) if each in saved.datasets)
    layout = {key: each for own in (*above, node.layout) for key, each in own.items()}
    return repr((sorted(layout.items()), saved.members(node.dataset)))


def _links(flow: Flow, name: str) -> list[str]:
    """With each as often as it is linked."""
    node = flow.nodes[name]
    return [*node.links().values(), *(f"{name}.{label}" for label in node.sources())]


def _tokens(sql: str) -> str:
    """Without comments and spacing."""
    import sqlglot

    with suppress(sqlglot.TokenError):
        tokens = sqlglot.tokenize(sql, "duckdb")
        return " ".join(sql[each.start : each.end + 1] for each in tokens)
    return sql
