"""`.tod/cache/edges/`: each sink's column edges, so that definitions load without compiling any SQL."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.feeds import Feed, as_plain, from_plain
from tod_dagster.flows.document import draft_from
from tod_dagster.flows.edges.nodes import among_assets, unknown_feed
from tod_dagster.flows.edges.pivoted import remember_names
from tod_dagster.flows.flow import Flow
from tod_dagster.project.messages import Command, Message
from tod_dagster.project.saving import digest, save_text

_FORMAT = 2
"""Raised when tracing finds other edges than it did, so that those in a cache are not trusted."""
_STALE = Message("Its columns have not been traced since it was changed. Run ", Command("check"), ".")


@dataclass(frozen=True)
class Cached:
    feed: Feed
    types: tuple[str, ...] = ()
    """Those of the feed's columns."""
    inputs: str = ""
    """A digest of the schemas that it was traced from. Empty where a run traced it."""


def current_feed(catalog: Catalog, flow: Flow, sink: str) -> Feed:
    """The cached edges, unless the flow has been edited since: then any column may reach any."""
    cached = recall(catalog, flow, sink)
    return cached.feed if cached else unknown_feed(flow, sink, _STALE)


def recall(catalog: Catalog, flow: Flow, sink: str) -> Cached | None:
    try:
        kept = json.loads(_path(catalog, flow, sink).read_bytes())
        if kept["definition"] == _definition(catalog, flow, sink):
            return Cached(from_plain(kept["feeds"])[0], tuple(kept["types"]), kept["inputs"])
    except (OSError, ValueError, TypeError, LookupError):
        pass
    return None


def remember(catalog: Catalog, flow: Flow, sink: str, cached: Cached) -> None:
    # What cannot be cached is traced again.
    with suppress(OSError):
        kept = {"definition": _definition(catalog, flow, sink), "inputs": cached.inputs, "types": cached.types}
        save_text(_path(catalog, flow, sink), json.dumps({**kept, "feeds": as_plain([cached.feed])}))


def remember_run(catalog: Catalog, flow: Flow, sink: str, cached: Cached) -> None:
    """The edges are saved only if they are news, since a change in the cache reloads the definitions."""
    remember_names(catalog, flow, sink, cached.feed)
    before, feed = recall(catalog, flow, sink), among_assets(flow, cached.feed)
    if before is None or _gist(flow, before.feed) != _gist(flow, feed):
        remember(catalog, flow, sink, replace(cached, feed=feed))


def _gist(flow: Flow, feed: Feed) -> Feed:
    """A query's parts are quoted with the values of one run."""
    return replace(feed, edges=tuple(replace(each, expression="") for each in feed.edges)) if flow.varies else feed


def keep_only(catalog: Catalog, flows: Iterable[Flow]) -> None:
    wanted = {_path(catalog, flow, sink) for flow in flows for sink in flow.sinks}
    for path in set(_folder(catalog).glob("*.json")) - wanted:
        path.unlink(missing_ok=True)


def _folder(catalog: Catalog) -> Path:
    return catalog.project.private / "cache" / "edges"


def _path(catalog: Catalog, flow: Flow, sink: str) -> Path:
    return _folder(catalog) / f"{digest(flow.name, sink)}.json"


def _definition(catalog: Catalog, flow: Flow, sink: str) -> str:
    """A digest of all that documents say about a sink's rows."""
    saved = catalog.saved.datasets
    flow = draft_from(catalog.project, flow.name, flow.document) if flow.arguments else flow
    return digest(
        _FORMAT,
        *((name, flow.nodes[name]) for name in flow.upstream(sink)),
        *filter(None, (flow.nodes[name].code_digest() for name in flow.upstream(sink))),
        *filter(None, (catalog.place(each.connection) for each in (*flow.reads(sink), flow.sinks[sink].dataset))),
        *(catalog.project.file("repository", name).read_bytes() for name in flow.repositories(sink)),
        *(saved[each].layout for dataset in flow.reads(sink) for each in (dataset, dataset.parent) if each in saved),
    )
