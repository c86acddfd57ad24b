"""The change logs that loads follow: setting one up, reading it in a run's snapshot, and letting go of it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.change_log import RESHAPED, Backlog, ChangeLog, Followed, Logged, Position
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.order import unfold
from tod_dagster.flows.writing.ledger import load_ledger
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Command, Message, Option, joined
from tod_dagster.project.saving import digest, save_text

POSITION = "position in the log"
"""The name of the fact that a target keeps."""
_NOT_PLAIN = "Its flow does more than copy a whole table."


@dataclass(frozen=True)
class Follower:
    source: Source
    sink: Sink

    def settings(self, catalog: Catalog) -> str:
        """A digest of what makes a target's rows of its source's. A connection may come to name another database."""
        source, sink = self.source, self.sink
        ends = (catalog.holder(each).global_name(each.path) for each in (source.dataset, sink.dataset))
        return digest(*ends, source.columns, sink.mode, sink.key, sink.ignore)


@dataclass(frozen=True)
class Following:
    """One load's sinks that follow one connection's log."""

    load: str
    connection: str
    name: str
    """That of its slot."""
    followers: Mapping[Address, Follower]
    """By target."""
    tables: Mapping[Names, Followed] = field(default_factory=dict)
    """Once it is prepared: those that the log serves."""
    refused: Mapping[Address, str] = field(default_factory=dict)
    mark: str = ""
    written: Mapping[Address, datetime | None] = field(default_factory=dict)
    """When each target had last been written, as its position was read."""

    def log(self, catalog: Catalog) -> ChangeLog:
        log = catalog.connection(self.connection).change_log(self.name)
        assert log
        return log

    def asked(self, positions: Mapping[Address, Position | None]) -> dict[Names, Followed]:
        return {
            each.source.dataset.path: Followed(each.sink.key, positions.get(target))
            for target, each in self.followers.items()
        }

    def lacks(self, catalog: Catalog) -> list[str]:
        if catalog.connection(self.connection).read_only and self.log(catalog).writes:
            return [
                Message(
                    f"Connect {self.connection} without ",
                    Option("connect --read-only"),
                    ", as tod must make a slot and a publication there.",
                )
            ]
        return self.log(catalog).lacks(self.asked({}))

    def can_serve(self, catalog: Catalog) -> bool:
        return len(self.log(catalog).refused(self.asked({}))) < len(self.followers)

    def backlog(self, catalog: Catalog) -> Backlog | None:
        kept = {target: load_ledger(catalog, target).position for target in self.followers}
        return self.log(catalog).backlog(self.asked(kept))


def followings(catalog: Catalog, load: str, flows: Collection[Flow]) -> tuple[list[Following], dict[Address, str]]:
    """Also the targets that ask for a log and can have none, each with the reason."""
    followers: dict[str, dict[Address, Follower]] = defaultdict(dict)
    refused, taken = {}, set()
    for flow in flows:
        for sink in (each for each in flow.sinks.values() if each.changes == "log"):
            source = flow.sources.get(sink.input)
            if flow.unmasked:
                refused[sink.dataset] = "Its flow masks it."
            elif (
                not source
                or source.where
                or source.query
                or source.visible_rows
                or flow.keep_inputs
                or not flow.is_plain_copy(sink.input)
            ):
                refused[sink.dataset] = _NOT_PLAIN
            elif not (holder := catalog.holder(source.dataset)).change_log(""):
                refused[sink.dataset] = (
                    f"tod reads the logs of PostgreSQL, MariaDB and MySQL, and {holder.name} is none."
                )
            elif source.dataset in taken:
                refused[sink.dataset] = "Another target follows that table."
            else:
                taken.add(source.dataset)
                followers[holder.name][sink.dataset] = Follower(source, sink)
    found = []
    for connection, own in followers.items():
        # The same in every clone of a project, and another for a copy that goes elsewhere.
        ends = (
            catalog.connection(each).global_name(())
            for each in (connection, *sorted({each.connection for each in own}))
        )
        found.append(Following(load, connection, f"tod_{digest(load, *ends)}", own))
    return found, refused


def loads_of(library: Library) -> dict[str, list[Flow]]:
    """Those that ask for a log."""
    migrated, loads = library.migrated(), defaultdict(list)
    for name, flow in library.flows.items():
        if any(each.changes == "log" for each in flow.sinks.values()):
            loads[migrated.get(name, name)].append(flow)
    return loads


def all_followings(catalog: Catalog, library: Library) -> Iterator[Following]:
    for load, flows in loads_of(library).items():
        # A connection that does not load is told of elsewhere.
        with suppress(TodError):
            yield from followings(catalog, load, flows)[0]


def followed_by(catalog: Catalog, library: Library, sequence: str) -> list[Following]:
    migrated = library.migrated()
    loads = {migrated.get(step.flow, step.flow) for step in unfold(library, sequence)}
    return [each for each in all_followings(catalog, library) if each.load in loads]


def prepared(catalog: Catalog, following: Following, shared: Collection[Address]) -> Following:
    """Before the run's snapshot. `shared` has the targets that other flows write too."""
    if lacks := following.lacks(catalog):
        return replace(
            following, refused=dict.fromkeys(following.followers, joined(["The source is not ready.", *lacks]))
        )
    record = {"connection": following.connection, "load": following.load, "place": catalog.place(following.connection)}
    save_text(_records(catalog) / f"{following.name}.json", json.dumps(record))
    written = {target: load_ledger(catalog, target).started for target in following.followers}
    tables = following.asked({target: _position(catalog, each) for target, each in following.followers.items()})
    ready = following.log(catalog).prepare(tables)
    refused = {target: ready.refused.get(each.source.dataset.path) for target, each in following.followers.items()}
    refused |= {target: "Other flows write its target too." for target in following.followers if target in shared}
    return replace(
        following,
        tables={path: each for path, each in tables.items() if path not in ready.refused},
        refused={target: reason for target, reason in refused.items() if reason},
        mark=ready.mark,
        written=written,
    )


def _position(catalog: Catalog, follower: Follower) -> Position | None:
    """For a target that cannot keep it, the ledger does. That may lag, but reading a change twice is harmless."""
    target = follower.sink.dataset
    ledger = load_ledger(catalog, target)
    # A write that followed no log may have left any rows, and has left the target's own position as it was.
    if (ledger.started and not ledger.position) or not catalog.holder(target).entry(target.path):
        return None
    kept = catalog.holder(target).recall(target.path, POSITION)
    position = Position.model_validate_json(kept) if kept else ledger.position
    if position and position.rows and catalog.holder(target).is_emptied(target.path):
        return None
    if position and position.settings != follower.settings(catalog):
        return position.model_copy(update={"shape": RESHAPED})
    return position


class Logs:
    """What one process has read of them, for each snapshot."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, str], dict[Names, Logged]] = {}

    def of(self, following: Following, target: Address, catalog: Catalog, sources: Catalog) -> Logged:
        if reason := following.refused.get(target):
            return Logged(reason=reason)
        log, follower = following.log(catalog), following.followers[target]
        with sources.connection(following.connection).reading() as session:
            if (moment := (following.name, log.instant(session))) not in self._read:
                self._read[moment] = log.read(session, following.tables, following.mark)
        logged, last = self._read[moment][path := follower.source.dataset.path], following.tables[path].position
        # Its rows may now be of a later instant than this run's.
        if load_ledger(catalog, target).started != following.written[target]:
            logged = replace(logged, keys=None, reason="Another run has written its target since this one began.")
        known = {"settings": follower.settings(catalog), "rows": last.rows if last else 0}
        return replace(logged, position=logged.position and logged.position.model_copy(update=known))


def release_unused(catalog: Catalog) -> list[str]:
    """Drop the slots and publications that no load asks for any more, and tell of each."""
    if not (records := sorted(_records(catalog).glob("*.json"))):
        return []
    rights, catalog = catalog.project.rights, Catalog(catalog.project.whole)
    library, told = Library.load(catalog.project), []
    used = {each.name for each in all_followings(catalog, library)}
    for file in (each for each in records if each.stem not in used):
        record = json.loads(file.read_bytes())
        # A document that does not load for now may still ask for it.
        if (
            library.broken_flows.keys() - set(filter(library.is_unfinished, library.broken_flows))
            or record["load"] in library.broken_sequences
        ):
            continue
        what = f"the slot and the publication {file.stem} in {record['connection']}"
        try:
            log = catalog.connection(record["connection"]).change_log(file.stem)
            if record.get("place", "") != catalog.place(record["connection"]):
                told.append(
                    f"{record['connection']} has named another database, which still keeps its log for the slot "
                    f"{file.stem}. If nothing follows that, drop the slot there, and delete "
                    f"{file.relative_to(catalog.project.root)}."
                )
                continue
            told += [f"Dropped {what}, as {record['load']} no longer follows its log."] if log and log.drop() else []
            file.unlink()
        except TodError as error:
            told.append(
                Message(
                    f"Could not drop {what}, which keep its log for nobody. ",
                    error,
                    " ",
                    Command("check"),
                    " tries again.",
                )
            )
    return told if rights.sees_shared else []


def _records(catalog: Catalog) -> Path:
    return catalog.project.private / "slots"
