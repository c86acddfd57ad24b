"""What each sink of a load carries of its source's structure. It is read once, before any row."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.structure.model import Copy, Design, Extra, Feature, Relation, Structure
from tod_dagster.connections.structure.parts import Untranslatable
from tod_dagster.engine.column_lineage import trace_select
from tod_dagster.engine.column_lineage.uses import Traced, Use
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.masking import copied
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.order import ordered
from tod_dagster.flows.writing.gains import WHOLE, Gains, gains_of
from tod_dagster.flows.writing.ledger import load_ledger
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Message, Option
from tod_dagster.project.saving import digest

if TYPE_CHECKING:
    from tod_dagster.connections.sql.database import Database


@dataclass(frozen=True)
class Carrying:
    design: Design | None = None
    gains: Gains = field(default_factory=Gains)
    parents: tuple[Address, ...] = ()
    """For a new table, the targets that it is published with."""
    reads: tuple[Address, ...] = ()
    """For a view, the targets that come first."""
    is_kept: bool = False
    """Whether a view that is there stays one, even if its rows differ."""
    is_counted: bool = False
    """Whether only a view's count can be compared, as what it computes of pseudonyms is no pseudonym."""
    fault: str | None = None
    """Why its structure is not known, so that it cannot be written."""


Found = dict[Address, Carrying]


@dataclass(frozen=True)
class _Copy:
    source: Source
    sink: Sink
    masked: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()

    @property
    def path(self) -> Names:
        return self.source.dataset.path


def carryings(
    catalog: Catalog,
    flows: Collection[Flow],
    running: Collection[Address],
    containers: Collection[Address],
    retrying: Callable[[Callable[[], Found]], Found] = lambda attempt: attempt(),
) -> Found:
    """For a load's targets that are `running`. The structure of `containers`, which it copies, is its own too."""
    pairs: dict[tuple[str, str], list[_Copy]] = defaultdict(list)
    found = {}
    for flow in flows:
        for sink in flow.sinks.values():
            if read := copied(flow, sink):
                ends = read.source.dataset.connection, sink.dataset.connection
                pairs[ends].append(_Copy(read.source, sink, read.masked, read.dropped))
            elif sink.structure != "columns" and sink.dataset in running:
                with suppress(TodError):
                    if not catalog.holder(sink.dataset).entry(sink.dataset.path):
                        notice = "It gets only its columns, as its flow does more than copy."
                        found[sink.dataset] = Carrying(gains=Gains(notices=(notice,)))
    for copies in pairs.values():
        if asking := [
            each
            for each in copies
            if each.sink.structure != "columns" and each.sink.mode != "history" and each.sink.dataset in running
        ]:
            try:
                found |= retrying(partial(_surveyed, catalog, copies, running, containers, asking))
            except TodError as error:
                found |= {each.sink.dataset: Carrying(fault=str(error)) for each in asking}
    return found


def _surveyed(
    catalog: Catalog,
    copies: list[_Copy],
    running: Collection[Address],
    containers: Collection[Address],
    asking: list[_Copy],
) -> Found:
    return _Survey(catalog, copies, running, containers).carryings(asking)


def check_level(catalog: Catalog, source: Address, sink: Sink) -> None:
    """`all` runs the source's own statements, which cannot be given other names."""
    ours, theirs = catalog.holder(source), catalog.holder(sink.dataset)
    if sink.structure != "all":
        return
    if ours.kind != theirs.kind or not theirs.publishes_groups:
        raise TodError(
            Option("migrate --structure", "all"),
            " is for two PostgreSQL, two MariaDB or MySQL, or two SQLite databases, and these are "
            f"{ours.kind} and {theirs.kind}. Use ",
            Option("migrate --structure", "tables"),
            ".",
        )
    if sink.names == "lower" or source.path != sink.dataset.path:
        raise TodError(
            Option("migrate --structure", "all"),
            f" keeps every name, as routines and triggers use them, so {source} cannot become "
            f"{sink.dataset}{' in lower case' * (sink.names == 'lower')}. Keep the names, or use ",
            Option("migrate --structure", "tables"),
            ".",
        )


class _Survey:
    """The copies from one connection to one other."""

    def __init__(
        self, catalog: Catalog, copies: list[_Copy], running: Collection[Address], containers: Collection[Address]
    ) -> None:
        self.catalog, self.running = catalog, running
        self.ours, self.theirs = (catalog.holder(each) for each in (copies[0].source.dataset, copies[0].sink.dataset))
        self.containers = [each.path for each in containers if each.connection == self.ours.name]
        self.copies = {each.path: each for each in copies if not each.source.where}
        """Those that bring every row."""
        self._loosely = {self.ours.stored_path(path): each for path, each in self.copies.items()}
        self.ledger = cache(lambda copy: load_ledger(catalog, copy))
        self._held, self._landed = cache(self._listing), cache(self._landing)
        self._asking: list[_Copy] = []

    def carryings(self, asking: list[_Copy]) -> dict[Address, Carrying]:
        from tod_dagster.connections.sql.database import Database

        for each in asking:
            check_level(self.catalog, each.source.dataset, each.sink)
        if not (isinstance(self.ours, Database) and isinstance(self.theirs, Database)):
            return {}
        self.source: Database = self.ours
        self.target: Database = self.theirs
        self._asking = asking = [each for each in asking if len(each.path) == self.source.depth]
        is_whole = any(each.sink.structure == "all" for each in asking)
        self.structures = _reflected(self.source, [*self.copies, *(each.path for each in asking)], is_whole)
        self._counterparts = cache(lambda: _reflected(self.target, [each.sink.dataset.path for each in asking], False))
        tables = [each for each in asking if (relation := self.relation(each.path)) and not relation.view]
        views = {
            each.sink.dataset: self._view(each)
            for each in asking
            if (relation := self.relation(each.path)) and relation.view
        }
        self._keyed = self._linked_columns(tables)
        self._namesakes = self._shared_names(asking)
        above = _views_on(views)
        found = {each.sink.dataset: self._table(each, above[each.sink.dataset]) for each in tables}
        return self._with_schemas(tables, found | views, is_whole)

    def relation(self, path: Names) -> Relation | None:
        return _find(self.source, self.structures, path)

    def copy_of(self, path: Names) -> _Copy | None:
        """SQL may spell a name in another case, or put the database's before it."""
        return self.copies.get(path) or self._loosely.get(self.source.stored_path(path))

    def _listing(self, container: Names) -> dict[Names, str]:
        entries = self.target.children(container)
        return {self.target.stored_path(each.address.path): each.kind for each in entries}

    def held(self, copy: _Copy) -> str | None:
        """The kind of what the target has under its name."""
        path = copy.sink.dataset.path
        return self._held(path[:-1]).get(self.target.stored_path(path))

    def _landing(self, path: Names) -> Copy | None:
        copy = self.copies[path]
        with self.source.session() as session:
            table = session.table(path)
        if not (table and (relation := self.relation(path))):
            return None
        read = (each for each in table.schema.names if each in (copy.source.columns or [each]))
        schema = table.schema.select([each for each in read if each not in copy.dropped], "")
        plain = (
            each.columns
            for each in relation.indexes
            if each.is_unique and not each.where and each.name not in copy.sink.leave_out
        )
        unique = (schema.key, *(plain if copy.sink.structure != "columns" else ()))
        return Copy(copy.sink.dataset.path, schema, unique, copy.sink.names == "lower")

    def _coming(self, paths: Collection[Names]) -> dict[Names, Copy]:
        found = {path: self._landed(copy.path) for path in paths if (copy := self.copy_of(path))}
        return {path: copy for path, copy in found.items() if copy}

    def _design(self, copy: _Copy, relation: Relation) -> Design:
        dialect = next(iter(self.structures.values())).dialect
        design = Design(copy.sink.structure, self.source.kind, dialect, copy.path, relation)
        design = replace(design, declined=frozenset(copy.sink.leave_out), masked=frozenset(copy.masked))
        if design.level == "all" and (
            spoiled := [*sorted(design.spoiled), *(("column", each) for each in copy.dropped)]
        ):
            raise TodError(
                Option("migrate --structure", "all"),
                f" would keep the {' '.join(spoiled[0])} of {copy.source.dataset}, which goes by masked values. Use ",
                Option("migrate --structure", "tables"),
                ".",
            )
        return design

    def _linked_columns(self, tables: list[_Copy]) -> dict[Names, dict[str, int]]:
        keyed: dict[Names, dict[str, int]] = defaultdict(dict)
        for each in tables:
            for key in (self.relation(each.path) or Relation()).references:
                if parent := self.copy_of(key.parent):
                    keyed[each.path] |= dict.fromkeys(key.columns, len(key.columns))
                    keyed[parent.path] |= dict.fromkeys(key.parent_columns, len(key.columns))
        return keyed

    def _shared_names(self, asking: list[_Copy]) -> dict[Address, set[tuple[str, str]]]:
        """A group's tables choose their names before any is built, so the target cannot tell of these."""
        users = defaultdict(list)
        for each in asking:
            relation, target = self.relation(each.path) or Relation(), each.sink.dataset
            for kind, name in (
                ("index", target.path[-1]),
                *(("index", own.name) for own in relation.indexes),
                *(("check", own.name) for own in relation.checks),
                *(("foreign key", own.name) for own in relation.references),
            ):
                stored = self.target.stored_path((name.lower() if each.sink.names == "lower" else name,))
                users[target.path[:-1], kind, stored].append((target, kind, name))
        found: dict[Address, set[tuple[str, str]]] = defaultdict(set)
        for target, kind, name in (user for own in users.values() if own[1:] for user in own):
            found[target].add((kind, name))
        return found

    def _table(self, copy: _Copy, views: list[Names]) -> Carrying:
        relation, is_new = self.relation(copy.path), not self.held(copy)
        assert relation
        linked = [key.parent for key in relation.references if key.name not in copy.sink.leave_out]
        parents = [parent for each in linked if is_new and (parent := self.copy_of(each))]
        design = replace(
            self._design(copy, relation),
            copies=self._coming(linked),
            keyed=self._keyed.get(copy.path, {}),
            namesakes=frozenset(self._namesakes[copy.sink.dataset]),
            own_views=tuple(views),
        )
        gains = self._gains(copy, list(relation.features()))
        return Carrying(design, gains, tuple(each.sink.dataset for each in parents if each is not copy))

    def _gains(self, copy: _Copy, features: list[Feature]) -> Gains:
        def counterpart() -> Iterator[Feature]:
            structures, path = self._counterparts(), copy.sink.dataset.path
            yield from (_find(self.target, structures, path) or Relation()).features()
            yield from _features(each for own in structures.values() for each in own.extras)

        known = self.ledger(copy.sink.dataset).structure if self.held(copy) else None
        return gains_of(features, known, counterpart if self.held(copy) else None)

    def _view(self, copy: _Copy) -> Carrying:
        from tod_dagster.connections.structure.queries import query_of, tables_read

        relation, held, is_whole = self.relation(copy.path), self.held(copy), copy.sink.structure == "all"
        assert relation
        view = relation.view
        assert view
        made = self.ledger(copy.sink.dataset).view if held else None
        design, reads = self._design(copy, relation), []
        if held == "table":
            return Carrying(replace(design, view_fault="It is a table already."))
        if held and not is_whole and not (made and made.text == self._text(copy)):
            return Carrying()
        try:
            if not view.query:
                raise Untranslatable("The source's user may not see its definition.")
            reads = list(tables_read(query_of(view.query, design.dialect), copy.path))
            if view.is_materialized:
                raise Untranslatable(
                    Message("It is materialized, which only ", Option("migrate --structure", "all"), " carries.")
                )
            if copy.source.where or copy.source.columns or copy.dropped:
                raise Untranslatable("Its flow reads only a part of it.")
            design = replace(design, copies=self._coming(reads))
            if missing := [".".join(each) for each in reads if each not in design.copies]:
                raise Untranslatable(f"It reads {listed(missing)}, which does not come along whole.")
            if bare := copy.masked and self._shown_bare(copy, design):
                raise Untranslatable(f"Its query would show the real values of {listed(bare)}.")
        except Untranslatable as reason:
            design = replace(design, view_fault=str(reason))
        read = [each for path in reads if (each := self.copy_of(path))]
        if held and (is_whole or (made and made.source == digest(view.query) and not design.view_fault)):
            design = replace(design, is_current=True, view_fault=None)
        # Only tables that are written whole, and now, must give the source's rows.
        is_kept = is_whole or any(
            each.sink.mode not in ("replace", "mirror") or each.sink.dataset not in self.running for each in read
        )
        is_counted = bool(copy.masked) and self.source.kind == self.target.kind
        return Carrying(design, reads=tuple(each.sink.dataset for each in read), is_kept=is_kept, is_counted=is_counted)

    def _shown_bare(self, view: _Copy, design: Design) -> list[str]:
        """Those of a view's masked columns that come from no masked column."""
        from tod_dagster.connections.structure.queries import text_of

        tables = {str(path): (self.copy_of(path), each.schema.names) for path, each in design.copies.items()}

        def find(parts: Names) -> Traced:
            path = str((*view.path[: max(len(view.path) - len(parts), 0)], *parts))
            return Traced.table(path, tables[path][1] if path in tables else None)

        def is_masked(use: Use) -> bool:
            table = tables[use.table][0] if use.table in tables else None
            return bool(use.is_direct and table and use.column in table.masked)

        own = self._landed(view.path)
        assert own and design.relation.view and design.relation.view.query
        fields = trace_select(
            text_of(design.relation.view.query, design.dialect), design.dialect, find, own.schema.names
        ).fields
        return [str(each.name) for each in fields if each.name in view.masked and not any(map(is_masked, each.uses))]

    def _text(self, copy: _Copy) -> str:
        with self.target.session() as session:
            return digest(self.target.builder.view_text(session, copy.sink.dataset.path))

    def _with_schemas(
        self, tables: list[_Copy], found: dict[Address, Carrying], is_whole: bool
    ) -> dict[Address, Carrying]:
        """One table takes on what belongs to no table: the same one at each run."""
        hosts = (
            each
            for each in tables
            if WHOLE.label in (self.ledger(each.sink.dataset).structure or ()) and self.held(each)
        )
        host = next(hosts, None) or next(iter(tables), None)
        copied = [
            path for path in self.structures if is_whole or any(path[: len(each)] == each for each in self.containers)
        ]
        if not (host and copied):
            return found
        extras = tuple(each for path in copied for each in self.structures[path].extras)
        own = found[host.sink.dataset]
        assert own.design
        features = [*own.design.relation.features(), WHOLE, *_features(extras)]
        is_first = not any(self.held(each) for each in self.copies.values())
        positions = {(*path, name): last for path in copied for name, last in self.structures[path].positions.items()}
        design = replace(own.design, extras=extras if is_first else (), positions=positions)
        found[host.sink.dataset] = replace(own, design=design, gains=self._gains(host, features))
        return self._all_at_once(host, found) if is_whole and is_first else found

    def _all_at_once(self, host: _Copy, found: dict[Address, Carrying]) -> dict[Address, Carrying]:
        """The first run of `all`: its tables are one group, which the host starts and ends."""
        if waiting := [
            each.sink.dataset
            for each in self.copies.values()
            if each.sink.dataset not in self.running and each.sink.structure == "all"
        ]:
            raise TodError(
                "With ",
                Option("migrate --structure", "all"),
                f", the first run makes everything together. Run it with {listed(waiting)}.",
            )
        dumped = self.source.dump(list(self.structures), {each.path for each in self._asking})
        first = host.sink.dataset
        for target, each in found.items():
            if not (design := each.design):
                continue
            if dumped is not None:
                design = replace(design, is_premade=True, extras=tuple(dumped) if target == first else ())
            if design.relation.view:
                is_made = dumped is not None
                design = replace(design, is_current=True, view_fault=None) if is_made else design
                found[target] = replace(each, design=design, reads=(first, *each.reads))
            else:
                found[target] = replace(each, design=design, parents=() if target == first else (first,))
        return found


def _features(extras: Collection[Extra] | Iterator[Extra]) -> Iterator[Feature]:
    return Relation(extras=tuple(extras)).features()


def _reflected(database: "Database", paths: Collection[Names], is_whole: bool) -> dict[Names, Structure]:
    names: dict[Names, set[str]] = defaultdict(set)
    for path in paths:
        names[path[:-1]].add(path[-1])
    found = {}
    for container, own in names.items():
        with database.session() as session:
            wanted = {database.stored_path((*container, name)) for name in own}
            there = {
                name for name, _ in session.children(container) if database.stored_path((*container, name)) in wanted
            }
            found[container] = database.reflect(session, container, there, is_whole)
    return found


def _find(database: "Database", structures: Mapping[Names, Structure], path: Names) -> Relation | None:
    relations = structures.get(path[:-1], Structure()).relations
    alike = (
        each for name, each in relations.items() if database.stored_path((name,)) == database.stored_path(path[-1:])
    )
    return relations.get(path[-1]) or next(alike, None)


def _views_on(views: Mapping[Address, Carrying]) -> dict[Address, list[Names]]:
    """For each table, tod's views that read it, each after those that it reads."""
    reads = {target: each.reads for target, each in views.items() if each.reads}
    found: dict[Address, list[Names]] = defaultdict(list)
    below: dict[Address, set[Address]] = {}
    for view in ordered(dict.fromkeys(reads, ()), {view: reads.keys() & own for view, own in reads.items()}):
        below[view] = {table for each in reads[view] for table in below.get(each, [each])}
        for table in below[view]:
            found[table].append(view.path)
    return found
