"""What a run is to write: in which loads, in which groups, and after what.

A load is a migration's flows, or any other flow alone. It reads each database at one instant. Those of its targets
that foreign keys link are a group, which is published together.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import Connection
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import Step, bound, cycle_in, ordered
from tod_dagster.flows.run import Run
from tod_dagster.flows.sequence import Migration
from tod_dagster.flows.writing.designs import Carrying, carryings
from tod_dagster.flows.writing.following import Following, followings, loads_of, prepared
from tod_dagster.flows.writing.masks import Duty, duties_of
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, excerpt


class NodeRef(NamedTuple):
    flow: str
    node: str


@dataclass(frozen=True)
class Group:
    sinks: tuple[NodeRef, ...]
    """Parents first."""
    after: tuple[NodeRef, ...] = ()
    """The load's sinks that write its parents, where the target cannot publish them together."""


@dataclass
class Load:
    sinks: list[NodeRef] = field(default_factory=list)
    after: list[NodeRef] = field(default_factory=list)
    """Other loads' sinks, which write what it reads or the parents of what it writes."""
    migration: Migration | None = None
    """If it runs as its own sequence, and so looks for new datasets."""
    reads: dict[NodeRef, str] = field(default_factory=dict)
    """The sources that are read in a snapshot, each with its connection."""
    pinned: list[NodeRef] = field(default_factory=list)
    """The sources in a database file that it also writes. They are read first, as a reader would block the writer."""
    notices: list[str] = field(default_factory=list)
    followings: list[Following] = field(default_factory=list)
    unlogged: dict[Address, str] = field(default_factory=dict)
    """The targets that ask for a log and get none, each with the reason."""


@dataclass(frozen=True)
class Agenda:
    flows: Mapping[str, Flow]
    steps: Mapping[str, Step]
    loads: Mapping[str, Load]
    load_of: Mapping[str, str]
    """By flow."""
    groups: Mapping[NodeRef, Group]
    """By sink."""
    feeders: Mapping[NodeRef, Sequence[NodeRef]]
    """For each source, the sinks that write what it reads."""
    shared: Collection[Address]
    """The targets that other flows write too."""
    faults: Mapping[str, str]
    """Why the foreign keys of a connection's targets are not known."""
    carryings: Mapping[NodeRef, Carrying]
    """For the sinks that carry their source's structure."""
    duties: Mapping[str, Duty]
    """For the flows of a migration that masks."""

    @cached_property
    def nodes(self) -> set[NodeRef]:
        """The sinks, and all above them."""
        return {NodeRef(sink.flow, name) for sink in self.groups for name in self.flows[sink.flow].upstream(sink.node)}

    @cached_property
    def positions(self) -> dict[NodeRef, int]:
        """Of the sinks: as their flows are listed, but each after its feeders and its parents."""
        return {sink: at for at, sink in enumerate(self.groups)}


def agenda_of(run: Run, library: Library, steps: Sequence[Step], targets: Collection[Address]) -> Agenda:
    """For those of the steps' targets that a run has selected. It reads their foreign keys as they are now."""
    unbound, library = library, bound(library, steps, run.request)
    flows = {step.flow: library.flows[step.flow] for step in steps if step.flow in library.flows}
    writers = {
        sink.dataset: NodeRef(flow.name, name)
        for flow in flows.values()
        for name, sink in flow.sinks.items()
        if flow.asset(sink.dataset) in targets
    }
    for name in dict.fromkeys(each.flow for each in writers.values()):
        run.retrying(partial(_check_partition, run, unbound, unbound.flows[name]))
    feeders, fed = {}, {}
    for sink in writers.values():
        flow = flows[sink.flow]
        sources = [NodeRef(flow.name, name) for name in flow.upstream(sink.node) if name in flow.sources]
        for source in sources:
            written = (target for each in flow.sources[source.node].datasets for target in library.written_in(each))
            feeders[source] = [writers[each] for each in written if each in writers]
        fed[sink] = [each for source in sources for each in feeders[source]]

    parents, faults = _parents(run, writers)
    migrated = library.migrated()
    load_of = _load_names(migrated, fed)
    carried = _carryings(run, library, writers, load_of)
    for sink, each in carried.items():
        parents[sink] += [writers[target] for target in (*each.parents, *each.reads) if target in writers]
    places = {name: at for at, name in enumerate(ordered(_by_load(load_of, fed), _by_load(load_of, parents)))}
    loads = {name: Load() for name in places}
    order = ordered(fed, parents)
    for sink in order:
        name = load_of[sink.flow]
        loads[name].sinks.append(sink)
        loads[name].after += [
            each for each in (*fed[sink], *parents[sink]) if places[load_of[each.flow]] < places[name]
        ]
    for step in steps:
        if (name := migrated.get(step.flow, "")) in loads and name in step.sequences:
            loads[name].migration = library.sequences[name].migration
        if name in loads and load_of.get(step.flow, name) != name:
            loads[name].notices.append(
                f"{step.flow} reads what {name} writes, so it runs afterwards, at an instant of its own."
            )
    for source in feeders:
        loads[load_of[source.flow]].reads[source] = flows[source.flow].sources[source.node].dataset.connection
    shared = {target for target in writers if len(library.writers[target]) > 1}
    for name, own in loads_of(library).items():
        if name in loads:
            _follow(run, loads[name], name, own, shared)
    for load in loads.values():
        _plan_reads(run.catalog, flows, load)

    linked = {sink: [each for each in parents[sink] if load_of[each.flow] == load_of[sink.flow]] for sink in order}
    together = {
        sink
        for target, sink in writers.items()
        if linked[sink]
        and run.catalog.holder(target).publishes_groups
        and not (sink in carried and carried[sink].reads)
    }
    return Agenda(
        flows={name: flows[name] for name in load_of},
        steps={step.flow: step for step in steps},
        loads=loads,
        load_of=load_of,
        groups=_groups(linked, together),
        feeders=feeders,
        shared=shared,
        faults=faults,
        carryings=carried,
        duties=duties_of(run, library, load_of),
    )


def _check_partition(run: Run, library: Library, flow: Flow) -> None:
    """For a flow that is not bound, whose targets are its assets."""
    if not flow.partitions:
        return
    if (key := run.request.partition) is None:
        raise TodError(f"{flow.name} has partitions, and this run has none. Choose one, or launch a backfill.")
    flow.partitions.chosen(run.catalog, [key])
    for sink in (each for each in flow.sinks.values() if each.mode == "replace"):
        for other in (library.flows[name] for name in library.writers[sink.dataset] if name != flow.name):
            theirs = next(each for each in other.sinks.values() if each.dataset == sink.dataset)
            if other.partitions and (
                theirs.partition_column not in (None, sink.partition_column)
                or other.partitions.overlaps(run.catalog, key, flow.partitions.window(key))
            ):
                raise TodError(
                    f"The partition {excerpt(key)} of {flow.name} would replace rows that {other.name} writes to "
                    f"{sink.dataset}. Give them one partition_column and keys that differ, or each its own dataset."
                )


def _carryings(
    run: Run, library: Library, writers: Mapping[Address, NodeRef], load_of: Mapping[str, str]
) -> dict[NodeRef, Carrying]:
    running, migrated = defaultdict(set), library.migrated()
    found: dict[NodeRef, Carrying] = {}
    for target, sink in writers.items():
        if library.flows[sink.flow].sinks[sink.node].structure != "columns":
            running[load_of[sink.flow]].add(target)
    for name, targets in running.items():
        migration = library.sequences[name].migration if name in library.sequences else None
        own = [flow for flow, load in migrated.items() if load == name and load_of.get(flow, name) == name] or [name]
        flows, sources = [library.flows[each] for each in own], migration.sources if migration else ()
        known = carryings(run.catalog, flows, targets, sources, run.retrying)
        found |= {writers[target]: each for target, each in known.items()}
    return found


def _follow(run: Run, load: Load, name: str, flows: Sequence[Flow], shared: Collection[Address]) -> None:
    """Before any snapshot, so that the first copy and the log meet with no gap."""
    try:
        found, load.unlogged = followings(run.catalog, name, flows)
        load.followings = [run.retrying(partial(prepared, run.catalog, each, shared)) for each in found]
    except TodError as error:
        load.unlogged = {each.dataset: str(error) for flow in flows for each in flow.sinks.values()}


def _parents(run: Run, writers: Mapping[Address, NodeRef]) -> tuple[dict[NodeRef, list[NodeRef]], dict[str, str]]:
    """For each sink, those that write the tables which its own refers to. And the connections that cannot tell."""
    by_connection = defaultdict(list)
    for target in writers:
        by_connection[target.connection].append(target.path)
    parents: dict[NodeRef, list[NodeRef]] = {sink: [] for sink in writers.values()}
    faults = {}
    for name, paths in by_connection.items():
        try:
            links = run.retrying(partial(run.catalog.connection(name).links, paths)) if paths[1:] else []
        except TodError as error:
            links, faults[name] = [], str(error)
        for child, parent in dict.fromkeys(links):
            if child != parent:
                parents[writers[Address(name, child)]].append(writers[Address(name, parent)])
    return parents, faults


def _plan_reads(catalog: Catalog, flows: Mapping[str, Flow], load: Load) -> None:
    """Narrow its `reads` to those that need a snapshot, and can have one."""

    def database(dataset: Address) -> Connection | None:
        with suppress(TodError):  # A broken connection fails only its own flows.
            if not (holder := catalog.holder(dataset)).holds_files:
                return holder
        return None

    targets = (flows[sink.flow].sinks[sink.node].dataset for sink in load.sinks)
    written = {holder.lock_subject(each.path) for each in targets if (holder := database(each))}
    counts, reads = Counter(load.reads.values()), {}
    # These may find their changes in one read, and take them in another.
    looks_twice = any(flows[sink.flow].sinks[sink.node].keeps_in_step for sink in load.sinks)
    # So do the statements of a flow that runs there.
    looks_twice |= any(flows[sink.flow].engine == "database" for sink in load.sinks)
    for source, name in load.reads.items():
        node = flows[source.flow].sources[source.node]
        if holder := database(node.dataset):
            if any(holder.lock_subject(each.path) in written for each in (node.dataset, *node.datasets)):
                load.pinned.append(source)
            if holder.snapshots and (counts[name] > 1 or looks_twice):
                reads[source] = name
            elif counts.pop(name, 0) > 1:
                load.notices.append(
                    f"tod has no snapshot of {name} ({holder.kind}), so each of its tables is read at another moment. "
                    "Rows that change meanwhile may not match from table to table."
                )
    load.reads = reads


def _load_names(migrated: Mapping[str, str], fed: Mapping[NodeRef, Sequence[NodeRef]]) -> dict[str, str]:
    """By flow. One that would have to wait for its own migration is a load by itself."""
    names = {sink.flow: migrated.get(sink.flow, sink.flow) for sink in fed}
    while cycle := set(cycle_in(_by_load(names, fed, within=True))):
        waiting = (sink.flow for sink, own in fed.items() if any(names[each.flow] in cycle for each in own))
        names |= {flow: flow for flow in waiting if names[flow] in cycle}
    return names


def _by_load(
    names: Mapping[str, str], earlier: Mapping[NodeRef, Iterable[NodeRef]], within: bool = False
) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {name: set() for name in names.values()}
    for sink, own in earlier.items():
        found[names[sink.flow]].update(
            names[each.flow] for each in own if within or names[each.flow] != names[sink.flow]
        )
    return found


def _groups(parents: Mapping[NodeRef, Sequence[NodeRef]], together: Collection[NodeRef]) -> dict[NodeRef, Group]:
    """`together` has the sinks that are published with their parents."""
    place = {sink: at for at, sink in enumerate(parents)}
    members = {sink: [sink] for sink in parents}
    for sink in together:
        for parent in parents[sink]:
            small, large = sorted((members[sink], members[parent]), key=len)
            if small is not large:
                large += small
                members |= dict.fromkeys(small, large)
    groups: dict[NodeRef, Group] = {}
    for sink, own in parents.items():
        if sink not in groups:
            after = tuple(each for each in own if place[each] < place[sink])
            group = Group(tuple(sorted(members[sink], key=place.__getitem__)), after)
            groups |= dict.fromkeys(group.sinks, group)
    return {sink: groups[sink] for sink in parents}
