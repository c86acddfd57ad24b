"""`.tod/cache/`: what is remembered of each dataset, so that definitions load without reading any."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tod_dagster.catalog.feeds import Feed, as_plain, from_plain
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.project.address import Address
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import recalled, stored
from tod_dagster.project.rights import Touched
from tod_dagster.project.saving import digest, save_text


@dataclass(frozen=True)
class Remembered:
    address: Address
    kind: str
    """What it is: a `table`, a `view`, or a file's layout."""
    schema: Schema | None = None
    rows: int | None = None
    stamp: str | None = None
    """The state of the file and of its settings when it was described."""
    error: str | None = None
    """Why it could not be described."""
    feeds: tuple[Feed, ...] = ()
    """What fills it inside its database: its definition as a view, or procedures. They go on its asset spec."""


@dataclass(frozen=True)
class Inside:
    """What is known of a database's own SQL, beyond its datasets' feeds."""

    doubts: Mapping[str, str] = field(default_factory=dict)
    """Why routines, by address, may write more than any dataset's feeds say."""
    definitions: str = ""
    """A digest of the SQL that was traced."""
    datasets: str = ""
    """A digest of the datasets, as that left them."""


@dataclass(frozen=True)
class SchemaCache:
    """One small file a dataset, so that writers need no lock."""

    project: Project
    place: Callable[[str], str]
    """See `Catalog.place`."""

    def folder(self, connection: str) -> Path:
        return _folder(self.project.private, connection, self.place(connection))

    def path(self, address: Address) -> Path:
        return self.folder(address.connection) / f"{digest(address)}.json"

    def recall(self, address: Address) -> Remembered | None:
        return _loaded(self.path(address)) if self._shows(address) else None

    def recall_all(self, connection: str) -> list[Remembered]:
        found = (_loaded(path) for path in self.folder(connection).glob("*.json"))
        return sorted((each for each in found if each and self._shows(each.address)), key=lambda each: each.address)

    def _shows(self, address: Address) -> bool:
        return self.project.rights.sees(Touched(reads=frozenset({address})))

    def remember(self, dataset: Remembered) -> None:
        fields = {**vars(dataset), "address": str(dataset.address), "feeds": as_plain(dataset.feeds)}
        fields["error"] = dataset.error and stored(dataset.error)
        save_text(self.path(dataset.address), json.dumps(fields, default=_plain))

    def forget(self, address: Address) -> None:
        """A dataset, or all that are in a container."""
        for dataset in self.recall_all(address.connection):
            if address.contains(dataset.address):
                self.path(dataset.address).unlink(missing_ok=True)

    def keep_only(self, connection: str, addresses: Collection[Address]) -> None:
        for path in set(self.folder(connection).glob("*.json")) - set(map(self.path, addresses)):
            path.unlink(missing_ok=True)

    def remember_inside(self, connection: str, inside: Inside) -> None:
        save_text(self.folder(connection) / "inside", json.dumps(vars(inside)))

    def recall_inside(self, connection: str) -> Inside:
        try:
            return Inside(**json.loads((self.folder(connection) / "inside").read_bytes()))
        except (OSError, ValueError, TypeError):
            return Inside()


def _plain(value: Schema | Column | Native) -> dict[str, object]:
    """`asdict` would copy each value first."""
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


@lru_cache
def _folder(private: Path, connection: str, place: str) -> Path:
    return private / "cache" / "datasets" / "@".join(filter(None, (connection, place)))


def _loaded(path: Path) -> Remembered | None:
    """None if it is missing or unreadable: a cache can always be rebuilt."""
    try:
        fields = json.loads(path.read_bytes())
        if schema := fields["schema"]:
            for column in schema["columns"]:
                if native := column["native"]:
                    column["native"] = Native(native["kind"], native["type"], tuple(native["labels"]))
            fields["schema"] = Schema(tuple(Column(**column) for column in schema["columns"]), tuple(schema["key"]))
        fields["address"] = Address.parse(fields["address"])
        fields["error"] = fields.get("error") and recalled(fields["error"])
        fields["feeds"] = from_plain(fields.get("feeds", ()))
        return Remembered(**{name: value for name, value in fields.items() if name in Remembered.__dataclass_fields__})
    except (OSError, ValueError, TypeError, KeyError):
        return None
