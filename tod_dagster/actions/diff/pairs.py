"""Which datasets of two sides are each other's counterparts, and the key that each pair is given."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.preview import locate
from tod_dagster.catalog.selection import Member, Selection, select
from tod_dagster.connections.base import Connection
from tod_dagster.connections.folder import Folder
from tod_dagster.connections.registry import connection_names
from tod_dagster.engine.names import paired
from tod_dagster.flows.document import load_flow
from tod_dagster.flows.sequence import load_sequence
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError, UsageError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Option


class _Outside(Catalog):
    """The catalog of a local folder that is in no connection, and so has no saved settings."""

    def __init__(self, folder: Folder, limits: Mapping[str, object]) -> None:
        super().__init__(Project(Path(folder.path)))
        self.opened[folder.name], self.limits = folder, limits

    def settings(self, address: Address, layout: Mapping[str, object] | None = None) -> dict[str, object]:
        return {**self.limits, **(layout or {})}


@dataclass(frozen=True)
class Place:
    catalog: Catalog
    address: Address

    @classmethod
    def typed(cls, project: Project | None, text: str) -> Self:
        connection, scan = locate(project, text, {})
        if project and connection.name in connection_names(project):
            catalog = Catalog(project)
            if catalog.holder(scan.address) == connection:
                return cls(catalog, scan.address)
        assert isinstance(connection, Folder)
        return cls(_Outside(connection, scan.settings), scan.address)

    def __str__(self) -> str:
        if isinstance(self.catalog, _Outside):
            return os.path.relpath(self.catalog.project.root.joinpath(*self.address.path))
        return str(self.address)

    @property
    def connection(self) -> Connection:
        return self.catalog.holder(self.address)

    @property
    def is_container(self) -> bool:
        """A glob is one too."""
        entry = self.connection.entry(self.address.path)
        if entry is None and not self.address.is_glob:
            raise self.connection.missing(self.address.path)
        return entry is None or entry.is_container


@dataclass(frozen=True)
class Pair:
    left: Place | None
    right: Place | None
    key: tuple[str, ...] | None = None
    """None stands for the primary key, and () for whole rows."""
    is_key_optional: bool = False
    """Whether it was given for many datasets, of which this one may lack it."""
    names: frozenset[str] = frozenset()
    """What `--key` may call it."""


@dataclass(frozen=True)
class Pairing:
    pairs: list[Pair]
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Candidate:
    member: Member
    top: Place

    @property
    def place(self) -> Place:
        return replace(self.top, address=self.member.address)

    @property
    def path(self) -> Names:
        """Its own, without a file's suffix."""
        if not self.top.connection.holds_files:
            return self.member.address.path
        return (*self.top.address.fixed.path, *self.member.within)

    def path_in(self, target: Place) -> Names:
        """Where a migration to `target` would put it. One that would refuse it gives a path that nothing else has."""
        names = self.member.within if target.connection.holds_files else self.member.levels
        try:
            return target.connection.target(target.address.fixed.path, names, "")
        except TodError:
            return "", str(self.member.address)


def pair_places(left: Place, right: Place, keys: Sequence[str] = ()) -> Pairing:
    containers = [each for each in (left, right) if each.is_container]
    selections = [_selected(left, right), _selected(right, left)]
    ours, theirs = (
        [_Candidate(each, top) for each in selection.members]
        for top, selection in zip((left, right), selections, strict=True)
    )
    whole = Pair(left, right, names=_names(*ours[:1], *theirs[:1]))
    if not containers and min(len(ours), len(theirs)) < 2:
        return Pairing(_keyed([whole], keys))
    twins = paired(ours, theirs, *(_folds(left, right, ours, theirs) if containers else _SHEETS))
    pairs = [_pair(each, twins.get(each)) for each in ours]
    taken = set(twins.values())
    pairs += [_pair(None, each) for each in theirs if each not in taken]
    if len(containers) == 1:
        # A dataset meets its namesake in the container, or else all of a folder's files, read as one.
        pairs = [each for each in pairs if (each.right if containers[0] is left else each.left)]
        if not twins and containers[0].connection.holds_files and ours and theirs:
            return Pairing(_keyed([whole], keys))
    if not pairs:
        raise TodError(f"Neither {left} nor {right} holds a dataset. See what is there with ", Command("ls"), ".")
    passed_over = [each for selection in selections for each in selection.passed_over]
    notice = f"Passed over, as their names suggest no layout: {listed(passed_over)}."
    return Pairing(_keyed(pairs, keys), [notice] if passed_over and len(containers) == 2 else [])


def pair_migration(project: Project, name: str, only: Address | None = None, keys: Sequence[str] = ()) -> Pairing:
    """Each source of a migration with its target, or just the target `only`. A merge's key stands."""
    catalog, migration = Catalog(project), load_sequence(project, name).migration
    if migration is None:
        raise TodError(f"{name} is not a migration. Compare its datasets from the catalog.")
    pairs = [
        Pair(
            Place(catalog, source),
            Place(catalog, sink.dataset),
            sink.key or None,
            names=_spellings(source, sink.dataset),
        )
        for source, flow in migration.flows.items()
        for sink in load_flow(project, flow).sinks.values()
        if only in (None, sink.dataset)
    ]
    if not pairs:
        raise TodError(f"{name} no longer writes {only or 'any dataset'}. Compare it from the catalog.")
    return Pairing(_keyed(pairs, keys))


def folded(name: str, *connections: Connection) -> str:
    """A name without its letter case, and cut as short as any of these would cut it."""
    for each in connections:
        (name,) = each.stored_path((name,))
    return name.lower()


_Fold = Callable[[_Candidate], Hashable]
_SHEETS: list[_Fold] = [lambda each: each.member.address.name, lambda each: each.member.address.name.lower()]


def _folds(left: Place, right: Place, ours: list[_Candidate], theirs: list[_Candidate]) -> list[_Fold]:
    """The ways in which two datasets can have one name, the strictest first."""

    def migrated_to(target: Place) -> Callable[[_Candidate], Names]:
        return lambda each: each.path if each.top is target else each.path_in(target)

    ways: list[Callable[[_Candidate], Names]] = [
        lambda each: (*each.member.within, each.member.address.name),
        lambda each: each.member.within,
        migrated_to(right),
        migrated_to(left),
    ]
    # As with the schema public of one database and main of another.
    if all(len({each.member.within[:-1] for each in side}) == 1 for side in (ours, theirs)):
        ways.append(lambda each: each.member.within[-1:])

    def loosely(way: Callable[[_Candidate], Names]) -> _Fold:
        connections = left.connection, right.connection
        return lambda each: tuple(folded(name, *connections) for name in way(each))

    return [*ways, *map(loosely, ways)]


def _selected(own: Place, other: Place) -> Selection:
    """Without what lies in the other side, where that is inside this one."""
    is_around = own.connection == other.connection and own.address.contains(other.address) and own.is_container
    return select(own.catalog, [own.address], (), other.address if is_around else Address(""))


def _pair(ours: _Candidate | None, theirs: _Candidate | None) -> Pair:
    left, right = (each.place if each else None for each in (ours, theirs))
    return Pair(left, right, names=_names(*filter(None, (ours, theirs))))


def _names(*candidates: _Candidate) -> frozenset[str]:
    within = {name for each in candidates for name in ("/".join(each.member.within), each.member.within[-1])}
    return _spellings(*(each.member.address for each in candidates)) | within


def _spellings(*addresses: Address) -> frozenset[str]:
    return frozenset(name for each in addresses for name in (str(each), "/".join(each.path), each.name))


def _keyed(pairs: list[Pair], keys: Sequence[str]) -> list[Pair]:
    """`TABLE=COLUMNS` outranks `COLUMNS`, and a later one an earlier."""
    known = {name for each in pairs for name in each.names}
    for table, sign, columns in sorted((each.rpartition("=") for each in keys), key=lambda parts: parts[1]):
        if sign and table not in known:
            raise UsageError(Option("diff --key"), f" names {table}, which is not compared.{nearest(table, known)}")
        key, is_optional = tuple(filter(None, map(str.strip, columns.split(",")))), not sign and len(pairs) > 1
        pairs = [
            replace(each, key=key, is_key_optional=is_optional) if not sign or table in each.names else each
            for each in pairs
        ]
    return pairs
