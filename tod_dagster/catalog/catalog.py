"""A project's datasets by address, each with the settings in force."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tod_dagster.catalog.feeds import unresolved_feed
from tod_dagster.catalog.schema_cache import Inside, Remembered, SchemaCache
from tod_dagster.catalog.settings import SavedSettings
from tod_dagster.connections.base import Connection, Entry
from tod_dagster.connections.definitions import Definitions
from tod_dagster.connections.from_variable import place_of, takes_a_variable
from tod_dagster.connections.registry import connection_names, open_connection
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import MEMBERS, Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message
from tod_dagster.project.registry import blaming_plugins
from tod_dagster.project.saving import digest


class Catalog:
    """It reads each document once, so make a new one for each command or run."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.schemas = SchemaCache(project, self.place)
        self.opened: dict[str, Connection] = {}
        self._places: dict[str, str] = {}

    @cached_property
    def saved(self) -> SavedSettings:
        return SavedSettings.load(self.project)

    def reload_settings(self) -> None:
        self.saved = SavedSettings.load(self.project)

    def connection(self, name: str) -> Connection:
        return self._opened(name)

    def _opened(self, name: str) -> Connection:
        if name not in self.opened:
            self.opened[name] = open_connection(self.project, name)
        return self.opened[name]

    def place(self, name: str) -> str:
        """Whatever is remembered of a connection's datasets goes by this too, as its variable may name another."""
        if name not in self._places:
            self._places[name] = ""
            with suppress(TodError):  # One that does not load is told of where it is used.
                if takes_a_variable(self.project, name):
                    self._places[name] = place_of(self.project, self._opened(name))
        return self._places[name]

    def holder(self, address: Address) -> Connection:
        return self.connection(address.connection)

    def address(self, typed: str) -> Address:
        """An address, or the address of a local path that lies in a folder connection."""
        if typed.partition("/")[0] not in connection_names(self.project) and Path(typed).exists():
            if address := self.address_of(Path(typed)):
                return address
            folder = Path(typed) if Path(typed).is_dir() else Path(typed).parent
            raise TodError(
                f"{typed} is in no connection. Add its folder first: ", Command("connect", "NAME", folder), "."
            )
        address = Address.parse(typed)
        self.holder(address)
        return address

    def address_of(self, local: Path) -> Address | None:
        for name in connection_names(self.project):
            with suppress(TodError):  # A broken connection is not where the file is.
                if (path := self.connection(name).path_of(local)) is not None:
                    return Address(name, path)
        return None

    def settings(self, address: Address, layout: Mapping[str, object] | None = None) -> dict[str, object]:
        """The project's limits, under the dataset's saved settings, under `layout`. A sheet has its workbook's too."""
        limits = self.project.settings.limits.model_dump(exclude_unset=True)
        above = self.saved.layout(address.parent) if address.parent in self.saved.datasets else {}
        if above and getattr(self.holder(address).entry(address.parent.path), "is_container", True):
            above = {}
        above.pop("sheets", None)
        members = self.saved.members(address)
        inside = {MEMBERS: members} if members and self.holder(address).holds_files else {}
        return {**limits, **above, **self.saved.layout(address), **(layout or {}), **inside}

    def scan(self, address: Address, layout: Mapping[str, object] | None = None) -> Scan:
        return Scan(address, self.settings(address, layout))

    def read(self, scan: Scan, limit: int | None = None, prove: bool = False) -> Rows:
        return self.holder(scan.address).read(scan, limit, prove)

    def connections(self) -> list[Entry]:
        entries = []
        for name in connection_names(self.project):
            try:
                entries.append(Entry(Address(name), self.connection(name).kind))
            except TodError:
                entries.append(Entry(Address(name), "broken"))
        return entries

    def browse(self, address: Address) -> list[Entry]:
        """What is in a container or a workbook, what a glob matches, or else the dataset itself."""
        connection = self.holder(address)
        entry = connection.entry(address.path)
        if entry is None and address.is_glob:
            return [each for each in connection.walk(address.fixed.path) if address.matches(each.address)]
        if entry is None:
            raise connection.missing(address.path)
        if entry.is_container:
            return connection.children(address.path)
        return connection.parts(self.scan(address)) or [entry]

    def study(self, entry: Entry) -> Remembered:
        """Describe a dataset and remember it, unless it is known not to have changed."""
        address, connection = entry.address, self.holder(entry.address)
        known = self.schemas.recall(address)
        try:
            scan = self.scan(address)
            stamp = entry.stamp and digest(entry.stamp, scan.settings)
            if known and stamp and known.stamp == stamp:
                return known
            with blaming_plugins():
                rows = connection.read(scan, limit=0)
                rows.close()
            kind = str(rows.settings.get("type", entry.kind))
            dataset = Remembered(address, kind, rows.schema, None, stamp)
        except TransientError:
            raise
        except TodError as error:
            dataset = Remembered(address, entry.kind, error=str(error))
        # A table's count is the last one seen. A file that has changed has none.
        dataset = replace(dataset, rows=known.rows) if known and not entry.stamp else dataset
        dataset = replace(dataset, feeds=known.feeds) if known else dataset
        self.schemas.remember(dataset)
        return dataset

    def restudy(self, *addresses: Address) -> None:
        """Bring what is remembered of these datasets up to date, as far as they can be reached."""
        unreachable = set()
        for address in addresses:
            try:
                with blaming_plugins():
                    entry = address.connection not in unreachable and self.holder(address).entry(address.path)
                if entry and not entry.is_container:
                    self.study(entry)
            except TodError:
                unreachable.add(address.connection)

    def note(self, address: Address, schema: Schema, rows: int) -> None:
        """Remember a whole dataset that a run has just read or written, without reading it again."""
        connection, known = self.holder(address), self.schemas.recall(address)
        kind, stamp = known.kind if known else "table", None
        if connection.holds_files:
            entry = connection.entry(address.path)
            if entry is None or entry.is_container:
                return
            kind = known.kind if known else self.study(entry).kind
            stamp = digest(entry.stamp, self.settings(address))
        before = known or Remembered(address, kind)
        schema = replace(schema, columns=tuple(column.meant for column in schema))
        self.schemas.remember(replace(before, kind=kind, schema=schema, rows=rows, stamp=stamp, error=None))

    def look_inside(self, name: str, datasets: list[Remembered]) -> list[str]:
        """Remember which views and routines feed a database's datasets, just reread. Gives what is unresolved."""
        if self.connection(name).holds_files or not datasets:
            return []
        try:
            doubts = self._trace_inside(name, self.connection(name).definitions(), datasets)
        except TodError as error:
            return [unread_definitions(name, error)]
        return [Message(f"The lineage of {routine} is unresolved. ", why) for routine, why in doubts.items()]

    def catch_up(self, name: str, *tables: Address) -> bool:
        """Bring a database's lineage, and the columns of these tables, up to date. Gives whether anything changed."""
        if self.connection(name).holds_files:
            return False
        definitions, seen = self.connection(name).definitions(), self.schemas.recall_inside(name)
        if _definitions_digest(definitions) != seen.definitions:
            datasets = self.refresh(name)
        else:
            self.restudy(*tables)
            datasets = self.schemas.recall_all(name)
            if _datasets_digest(datasets) == seen.datasets:
                return False
        self._trace_inside(name, definitions, datasets)
        return True

    def refresh(self, name: str) -> list[Remembered]:
        """Reread what a connection holds."""
        datasets = [self.study(entry) for entry in self.connection(name).walk(()) if entry.kind != "other"]
        self.schemas.keep_only(name, [dataset.address for dataset in datasets])
        return datasets

    def _trace_inside(self, name: str, definitions: Definitions, datasets: list[Remembered]) -> dict[str, str]:
        from tod_dagster.catalog.database_lineage import feeds_inside

        feeds, doubts = feeds_inside(name, definitions, datasets)
        hidden = unresolved_feed("", (), "The database does not show its definition to this user.")
        for dataset in datasets:
            found = tuple(feeds.get(dataset.address) or [hidden] * dataset.kind.endswith("view"))
            if found != dataset.feeds:
                self.schemas.remember(replace(dataset, feeds=found))
        digests = _definitions_digest(definitions), _datasets_digest(self.schemas.recall_all(name))
        self.schemas.remember_inside(name, Inside(doubts, *digests))
        return doubts


def unread_definitions(connection: str, error: TodError) -> str:
    return Message(
        f"The views and procedures of {connection} could not be read, so their lineage is as last seen. ", error
    )


def _definitions_digest(definitions: Definitions) -> str:
    return digest(*sorted(map(repr, definitions.found)))


def _datasets_digest(datasets: list[Remembered]) -> str:
    return digest(*((each.address, each.schema, each.feeds) for each in datasets))
