"""All of a project's flows and sequences, and how the flows depend on each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Self

from tod_dagster.catalog.own_assets import recall_own
from tod_dagster.connections.base import Missing
from tod_dagster.flows.document import bound_flow, draft_from
from tod_dagster.flows.flow import Arguments, Flow
from tod_dagster.flows.nodes.filling import as_glob, is_template
from tod_dagster.flows.repository import Repository, load_repository
from tod_dagster.flows.sequence import Sequence, sequence_from
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.folder import Project
from tod_dagster.project.parsed import reading_all


@dataclass
class Library:
    project: Project
    flows: dict[str, Flow] = field(default_factory=dict)
    sequences: dict[str, Sequence] = field(default_factory=dict)
    broken_flows: dict[str, str] = field(default_factory=dict)
    """What is wrong with each that does not load. The rest still do."""
    drafts: dict[str, Flow] = field(default_factory=dict)
    """The sound part of each of those whose document could be read."""
    broken_sequences: dict[str, str] = field(default_factory=dict)
    repositories: dict[str, Repository] = field(default_factory=dict)
    broken_repositories: dict[str, str] = field(default_factory=dict)
    writers: dict[Address, list[str]] = field(default_factory=dict)
    """The flows that write each dataset."""
    _cyclic: dict[str, Flow] = field(default_factory=dict)
    _inside: dict[Address, list[Address]] = field(default_factory=dict)
    _templates: list[Address] = field(default_factory=list)
    _alike: dict[Address, list[Address]] = field(default_factory=dict)
    """For a table that a query names, the targets that are that table in another letter case."""

    @classmethod
    def load(cls, project: Project) -> Self:
        library = cls(project)
        with reading_all(project, "flow") as read:
            for name in project.names("flow"):
                try:
                    library.drafts[name] = draft_from(project, name, read(name))
                    library.flows[name] = library.drafts[name].runnable()
                    del library.drafts[name]
                except TodError as error:
                    library.broken_flows[name] = str(error)
        with reading_all(project, "sequence") as read:
            for name in project.names("sequence"):
                try:
                    library.sequences[name] = sequence_from(project, name, read(name))
                except TodError as error:
                    library.broken_sequences[name] = str(error)
        for name in project.names("repository"):
            try:
                library.repositories[name] = load_repository(project, name)
            except TodError as error:
                library.broken_repositories[name] = str(error)
        library._index()
        library._refuse_cycles()
        return library

    def bound(self, arguments: Mapping[str, Arguments]) -> "Library":
        """With these flows as one run has them."""
        own = {name: bound_flow(self.project, self.flows[name], each).runnable() for name, each in arguments.items()}
        library = replace(self, flows=self.flows | own, broken_flows={})
        library._index()
        library._refuse_cycles()
        for fault in (library.broken_flows[name] for name in own if name in library.broken_flows):
            raise TodError(fault)
        return replace(library, broken_flows=self.broken_flows)

    def written_in(self, dataset: Address) -> list[Address]:
        """The targets that reading a dataset takes in: itself, the files of a folder or glob, a sheet's workbook."""
        inside = [each for each in self._inside.get(dataset.fixed, ()) if dataset.matches(each)]
        alike = self._alike.get(dataset, ())
        return [each for each in dict.fromkeys((dataset, dataset.parent, *inside, *alike)) if each in self.writers]

    def writing_in(self, dataset: Address) -> list[Address]:
        """The same, and the targets that it takes in if parameters have the right values."""
        glob = as_glob(dataset)
        inside = filter(glob.matches, self._inside.get(glob.fixed, ())) if is_template(dataset) else ()
        named = (each for each in self._templates if as_glob(each).matches(dataset))
        return list(dict.fromkeys((*self.written_in(dataset), *inside, *named)))

    def feeders(self, name: str) -> list[str]:
        """The flows that write what this one reads."""
        written = (target for dataset in self.flows[name].datasets for target in self.written_in(dataset))
        return list(dict.fromkeys(flow for target in written for flow in self.writers[target]))

    def in_order(self) -> list[str]:
        """All flows, each after its feeders."""
        return list(TopologicalSorter({name: self.feeders(name) for name in self.flows}).static_order())

    def cycles_through(self, flow: Flow) -> dict[str, list[str]]:
        """If a flow were saved: each of its sources that would close a cycle, with the other flows on the way."""
        trial = Library(self.project, {**self.flows, **self._cyclic, flow.name: flow})
        trial._index()
        found = {}
        for source in (name for name in flow.used if name in flow.sources):
            written = [target for each in flow.sources[source].datasets for target in trial.written_in(each)]
            ways = [[writer] for target in written for writer in trial.writers[target]]
            seen = {way[0] for way in ways}
            for way in ways:
                if way[0] == flow.name:
                    found[source] = way[1:]
                    break
                feeders = [each for each in trial.feeders(way[0]) if each not in seen]
                seen.update(feeders)
                ways += [[each, *way] for each in feeders]
        return found

    def migrated(self) -> dict[str, str]:
        """The sound flows that a migration made, each with its name. There can be thousands, so lists put them last."""
        migrations = {name: each.migration for name, each in self.sequences.items() if each.migration}
        return {flow: name for name, each in migrations.items() for flow in each.flows.values() if flow in self.flows}

    def is_unfinished(self, name: str) -> bool:
        """Whether a flow cannot run only because it has no sink yet."""
        return name in self.drafts and self.drafts[name].is_unfinished

    def shares_a_target(self, name: str) -> bool:
        return any(len(self.writers[target]) > 1 for target in self.flows[name].targets)

    def refuse(self, faults: Mapping[str, str]) -> None:
        """Count these flows as broken."""
        for name, fault in faults.items():
            del self.flows[name]
            self.broken_flows[name] = fault
        self._index()

    def _index(self) -> None:
        writers, inside = defaultdict(list), defaultdict(list)
        for name, flow in self.flows.items():
            for target in flow.targets:
                writers[target].append(name)
        for target in writers:
            for depth in range(len(target.path)):
                inside[Address(target.connection, target.path[:depth])].append(target)
        self.writers, self._inside = dict(writers), dict(inside)
        self._templates = list(filter(is_template, writers))
        named = [source.named for flow in self.flows.values() for source in flow.sources.values() if source.named]
        spellings = defaultdict(list)
        for target in writers if named else ():
            spellings[str(target).lower()].append(target)
        self._alike = {
            table: [target for target in spellings[str(table).lower()] if each.is_same(table, target)]
            for each in named
            for table in each.datasets
            if table not in writers
        }

    def _refuse_cycles(self) -> None:
        while True:
            try:
                self.in_order()
                return
            except CycleError as error:
                cycle = error.args[1]
            self._cyclic |= {name: self.flows[name] for name in cycle}
            fault = (
                "it reads a dataset that it writes. Write to another, or split it into two flows."
                if len(cycle) == 2
                else f"it is in a cycle, where each flow reads what the one before writes: {' -> '.join(cycle)}."
            )
            self.refuse({name: f"{self.project.where('flow', name)}: {fault}" for name in cycle[1:]})


@contextmanager
def naming_writers(project: Project) -> Iterator[None]:
    """Around the reading of a source. If it is missing, the remedy is to run the flow that writes it."""
    try:
        yield
    except Missing as error:
        library, source = Library.load(project), error.address
        if writers := dict.fromkeys(flow for each in library.written_in(source) for flow in library.writers[each]):
            raise TodError(f"{source} does not exist yet. Run the flow that writes it: {listed(writers)}.") from None
        if makers := recall_own(project).makers(source):
            raise TodError(f"{source} does not exist yet. Materialize {listed(makers)} in Dagster.") from None
        raise
