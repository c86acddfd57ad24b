"""The specs of all that is not one flow's own target: other datasets, shared targets and repositories."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import islice, pairwise, takewhile

from dagster import AssetSpec

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.feeds import ColumnEdge, Feed
from tod_dagster.connections.registry import WORKSPACE, connection_names
from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.filling import as_glob, is_template
from tod_dagster.orchestration.definitions.specs import external_spec, repository_spec, target_spec
from tod_dagster.orchestration.naming import datasets_key
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.rights import is_private


def external_specs(
    catalog: Catalog, library: Library, made: Mapping[Address, Sequence[Address]] = {}
) -> Iterator[AssetSpec]:
    """`made` has the datasets that others' assets stand for, each with those that it comes from."""
    read = {dataset for flow in library.flows.values() for dataset in flow.datasets}
    for name, repository in library.repositories.items():
        read.add(repository.dataset)
        yield repository_spec(catalog, name, repository)
    known = {address: list[Address]() for address in made} | _known(catalog)
    ordered = sorted(known)
    parts = {each: _parts(library, each, known, ordered) for each in read}
    # A file may be made with its whole folder.
    for each in read if made else ():
        holders = (Address(each.connection, each.path[:depth]) for depth in range(1, len(each.path)))
        parts[each] += [holder for holder in holders if holder in made and holder not in parts[each]]
    named = _named(library, known.keys() | read, ordered)
    maybe = {each: [*known.get(each, ()), *named.get(each, ())] for each in (*known, *named) if each not in made}
    inside = _acyclic(library, maybe, {**parts, **made})
    for address in sorted((known.keys() | read) - library.writers.keys() - made.keys()):
        hard, soft = parts.get(address, ()), inside.get(address, ())
        own = tuple(dict.fromkeys((*hard, *(each for each in named.get(address, ()) if each in soft))))
        feeds = [Feed("", own, edges=tuple(ColumnEdge(each, None, None, "copy") for each in own))] if own else []
        yield external_spec(catalog, address, [*hard, *soft], feeds)
    for target, names in library.writers.items():
        if library.shares_a_target(names[0]):
            spec = target_spec(catalog, target, [library.flows[name] for name in names])
            yield spec.with_io_manager_key(datasets_key(catalog.project))


def _known(catalog: Catalog) -> dict[Address, list[Address]]:
    """The workspace's files as they are now, and the other connections' datasets as last seen.

    Each comes with what feeds it inside its database.
    """
    others = [name for name in connection_names(catalog.project) if name != WORKSPACE and not is_private(name)]
    known = {
        each.address: [dataset for feed in each.feeds for dataset in feed.reads]
        for name in others
        for each in catalog.schemas.recall_all(name)
    }
    with suppress(TodError):
        known |= {entry.address: [] for entry in catalog.connection(WORKSPACE).walk(()) if entry.kind != "other"}
    return known


def _parts(
    library: Library, dataset: Address, known: Mapping[Address, object], ordered: Sequence[Address]
) -> list[Address]:
    """The files of a folder or glob, or a sheet's workbook."""
    parts = [each for each in library.written_in(dataset) if each != dataset]
    if dataset not in known:
        below = takewhile(dataset.fixed.contains, islice(ordered, bisect_left(ordered, dataset.fixed), None))
        parts += [*filter(dataset.matches, below), *([dataset.parent] if dataset.parent in known else [])]
    return list(dict.fromkeys(parts))


def _named(library: Library, datasets: Collection[Address], known: Sequence[Address]) -> dict[Address, list[Address]]:
    """What an address with a parameter may read, and for a dataset those that may have written it."""
    templates = {each for flow in library.flows.values() for each in flow.templates.values()}
    templates |= {
        each for flow in library.flows.values() if flow.templates for each in flow.datasets if is_template(each)
    }
    if not templates:
        return {}
    found = {each: [one for one in library.writing_in(each) if one != each] for each in datasets}
    for template in templates.intersection(datasets):
        found[template] += filter(as_glob(template).matches, known)
    return {each: own for each, own in found.items() if own}


def _acyclic(
    library: Library, inside: Mapping[Address, list[Address]], parts: Mapping[Address, Sequence[Address]]
) -> dict[Address, set[Address]]:
    """Procedures can form cycles, which Dagster refuses among `deps`. The metadata still has those edges."""
    kept = {address: set(reads) for address, reads in inside.items() if reads and address not in library.writers}
    fixed = {address: list(each) for address, each in parts.items()}
    for flow in library.flows.values() if kept else ():
        for name, sink in flow.sinks.items():
            fixed.setdefault(sink.dataset, []).extend(flow.reads(name))
    while kept:
        try:
            TopologicalSorter({each: [*fixed.get(each, ()), *kept.get(each, ())] for each in (*fixed, *kept)}).prepare()
            break
        except CycleError as error:
            closing = [(read, fed) for read, fed in pairwise(error.args[1]) if read in kept.get(fed, ())]
        if not closing:
            break
        kept[closing[0][1]].remove(closing[0][0])
    return kept
