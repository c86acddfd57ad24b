"""A connection to any database, in terms of its sessions."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa
from pydantic import PrivateAttr

from tod_dagster.connections.base import Connection, Entry
from tod_dagster.connections.definitions import Definitions
from tod_dagster.connections.sql import sifting, state
from tod_dagster.connections.sql.fitting import TableFit, fit_table
from tod_dagster.connections.sql.session import Derived, Naming, Session, Table
from tod_dagster.connections.sql.transaction import Transaction
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.construction import Construction
from tod_dagster.connections.structure.model import Extra, Structure
from tod_dagster.connections.structure.parts import Part, Script, Untranslatable
from tod_dagster.connections.structure.values import family_of
from tod_dagster.connections.structure.view_stage import ViewStage
from tod_dagster.connections.writes import Lone, Publication, Stage, Write
from tod_dagster.engine.fit import Fit, text_of
from tod_dagster.engine.parameters import Values
from tod_dagster.engine.rows import SAMPLE_ROWS, Packed, Rows, Widened
from tod_dagster.engine.scan import QUERY, Among, Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.spool import Workbench
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.messages import Command, Option, joined
from tod_dagster.project.settings import Limits

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query, Reference


class Database(Connection):
    levels: ClassVar[tuple[str, ...]] = ()
    """The containers between the connection and a table."""
    default_schema: ClassVar[str | None] = None
    naming: ClassVar[Naming] = Naming()
    dialect: ClassVar[str | None] = None
    """sqlglot's name for its SQL. Without one, it takes no query."""

    _reading: Callable[[], AbstractContextManager[Session]] | None = PrivateAttr(None)

    @abstractmethod
    def session(self, writing: bool = False) -> AbstractContextManager[Session]:
        """A transaction, read-only unless `writing`, that is rolled back at the end unless committed.

        Within it, the driver's errors become `TodError` or `TransientError`, and hold no secret.
        """

    def reading(self) -> AbstractContextManager[Session]:
        """A session for reading rows, which in a snapshot shows that instant."""
        return (self._reading or self.session)()

    def reading_through(self, sessions: Callable[[], AbstractContextManager[Session]]) -> Self:
        reading = self.model_copy()
        reading._reading = sessions
        return reading

    @property
    def depth(self) -> int:
        """The length of a table's path."""
        return len(self.levels) + 1

    @property
    def own_name(self) -> str | None:
        """What its SQL may put before a table's path."""
        return None

    def shape(self, known: Names = ()) -> str:
        """The address of a container of tables, with capitals for the levels that are still to be named."""
        return "/".join((str(self.address(known)), *(level.upper() for level in self.levels[len(known) :])))

    def home(self, container: Names) -> Names:
        """Where a query on a container looks for a bare name, as far as that is known."""
        is_missing = len(container) == len(self.levels) - 1
        return (*container, self.default_schema) if is_missing and self.default_schema else container

    def parsed(self, query: str, values: Values | None = None) -> "Query":
        """`values` are for one whose parameters no session has bound. That tells what it names, and is not run."""
        from tod_dagster.connections.sql import queries

        if not (self.dialect and queries.understands(self.dialect)):
            raise TodError(f"tod cannot tell what SQL does in {self.name}. Make a view of the query, and read that.")
        return queries.parsed(query if values is None else queries.filled(query, values, self.dialect), self.dialect)

    def path_in(self, container: Names, table: "Reference") -> Names | None:
        """That of a table which a query on a container names. None for one in another database."""
        from tod_dagster.connections.sql.queries import is_closed

        names, home = tuple(name or self.default_schema or "" for name in table.folded), self.home(container)
        if len(names) == self.depth + 1 and names[0].casefold() == (self.own_name or "").casefold():
            names = names[1:]
        if len(names) > self.depth:
            if self.dialect and is_closed(self.dialect):
                raise TodError(f"{'.'.join(table.written)} is not in {self.name}. Read it with a source of its own.")
            return None
        if len(home) < self.depth - len(names):
            raise TodError(f"it is not known where {'.'.join(table.written)} is. Give the dataset as {self.shape()}.")
        return (*home[: self.depth - len(names)], *names)

    def test(self) -> None:
        self.children(())

    def entry(self, path: Names) -> Entry | None:
        if not path:
            return Entry(self.address(()), "database")
        if len(path) < self.depth:
            return next((child for child in self.children(path[:-1]) if child.address.path == path), None)
        with self.session() as session:
            table = session.table(path) if len(path) == self.depth else None
        return Entry(self.address(table.path), table.kind) if table else None

    def children(self, path: Names) -> list[Entry]:
        with self.session() as session:
            found = sorted(session.children(path))
        return [Entry(self.address((*path, name)), kind) for name, kind in found if name != state.TABLE]

    def links(self, paths: Sequence[Names]) -> list[tuple[Names, Names]]:
        asked = {self.stored_path(path): path for path in paths if len(path) == self.depth}
        with self.session() as session:
            pairs = [tuple(map(self.stored_path, pair)) for pair in session.links(list(asked.values()))]
        return [(asked[child], asked[parent]) for child, parent in pairs if child in asked and parent in asked]

    def definitions(self) -> Definitions:
        with self.session() as session:
            return session.definitions()

    @property
    def builder(self) -> type[Builder]:
        return Builder

    def reflect(self, session: Any, container: Names, names: Collection[str], is_whole: bool) -> Structure:
        """That of at least these tables and views. `is_whole` asks for what `all` needs too."""
        return Structure(session.dialect)

    def dump(self, containers: Collection[Names], kept: Collection[Names]) -> Sequence[Extra] | None:
        """What these containers hold, less the tables and views that are not kept, if the server has a tool."""
        return None

    def view_publication(self) -> AbstractContextManager[Publication]:
        @contextmanager
        def staging(write: Write, fit: Fit) -> Iterator[Stage]:
            assert isinstance(fit, TableFit)
            with self.session(writing=True) as session:
                yield ViewStage(session, fit)

        return Lone(staging)

    def refresh_view(self, path: Names) -> None:
        with self.session(writing=True) as session:
            session.execute(f"REFRESH MATERIALIZED VIEW {session.name(path)}")
            session.commit()

    def read(self, scan: Scan, limit: int | None = None, prove: bool = False) -> Rows:
        opened: list[tuple[Schema, list[str]]] = []

        def batches() -> Iterator[pa.RecordBatch]:
            with self.reading() as session:
                schema, select = self.selection(session, scan)
                if limit is not None:
                    select = session.limited(select, max(limit, SAMPLE_ROWS))
                schema, notices = session.settle(scan, schema, f"({select}) r", prove)
                opened.append((schema, notices))
                try:
                    yield None
                except GeneratorExit:
                    # Only the schema was wanted. A session that ends well leaves its driver for the next.
                    return
                try:
                    yield from session.stream(schema, f"({select}) r")
                except Misfit as misfit:
                    if not prove:
                        raise Widened from None
                    raise TodError(
                        f"{scan.subject}: {excerpt(misfit.value)} in column {misfit.column} cannot be read exactly. "
                        "Mend it there, or read a view that casts the column to text."
                    ) from None

        # The schema and the rows come from one transaction, which the stream keeps open.
        data = batches()
        next(data)
        schema, notices = opened[0]
        rows = Rows(schema, data, notices)
        return rows.head(limit)

    def reads_by_column(self, scan: Scan) -> bool:
        return True

    def outline(self, scan: Scan) -> Schema:
        with suppress(TodError):
            return self.describe(scan)
        with self.session() as session:
            return self.selection(session, scan)[0]

    def read_packed(self, scan: Scan) -> Packed:
        def batches() -> Iterator[pa.RecordBatch]:
            with self.reading() as session:
                schema, select = self.selection(session, scan)
                schema, _ = session.settle(scan, schema, f"({select}) r", False)
                yield schema, session.packed_form(schema.names, f"({select}) r")
                yield from session.stream_packed(schema.names, f"({select}) r")

        schema, form = next(data := batches())
        return Packed(schema, data, form=form)

    def count(self, scan: Scan) -> int:
        with self.reading() as session:
            selection = self._selection(session, scan, self._table(session, scan))
            return int(session.execute(f"SELECT count(*) {selection}")[0][0])

    def newest(self, scan: Scan, column: Column, ceiling: str | None) -> str | None:
        with self.session() as session:
            name = session.quote(column.name)
            select = f"SELECT max({name}) AS {name} FROM {session.name(self._table(session, scan).path)}"
            if ceiling is not None:
                select += f" WHERE {session.compare(column, '<=', ceiling)}"
            try:
                (batch,) = (each for each in session.stream(Schema((column,)), f"({select}) r") if each.num_rows)
            except Misfit:
                return None
        position: str | None = text_of(batch.column(0))[0].as_py()
        return position

    def _table(self, session: Session, scan: Scan) -> Table:
        if scan.query:
            derived = session.derived[scan.address.path, scan.query] = self._derived(session, scan, scan.query)
            return derived
        path = scan.address.path
        if table := session.table(path) if len(path) == self.depth else None:
            if scan.settings.keys() - Limits.model_fields.keys():
                unknown = listed(scan.settings.keys() - Limits.model_fields.keys())
                raise TodError(f"{scan.address} is a {table.kind}. Read settings such as {unknown} are for files.")
            if not table.schema.columns:
                raise TodError(f"{scan.address} has no columns. Leave it out, or add one.")
            return table
        if entry := self.entry(path):
            raise TodError(
                f"{scan.address} is a {entry.kind}. Name one of its tables: see ", Command("ls", scan.address), "."
            )
        raise self.missing(path)

    def _derived(self, session: Session, scan: Scan, text: str) -> Derived:
        """Its bare names are qualified in its text, so it means the same in any session and inside any statement."""
        from tod_dagster.connections.sql.query_columns import Result

        with _about(scan):
            query = self.parsed(session.bound(text, scan.values))
            paths = {each: path for each in query.references if (path := self.path_in(scan.address.path, each))}
        found = {}
        for path in dict.fromkeys(paths.values()):
            if not (table := session.table(path)):
                raise self.missing(path)
            found[path] = table

        def prefix(table: "Reference") -> str:
            lacking = self.depth - len(table.folded)
            return f"{session.name(found[paths[table]].path[:lacking])}." if lacking > 0 else ""

        select = query.qualified(prefix)
        select = session.keeping_order(select, query) if query.is_ordered else select
        result = Result(query, {each.written: found[path].schema for each, path in paths.items()})
        with _about(scan):
            columns = session.result(select, result)
            result.check_names([each.name for each in columns], self.naming.blind_columns)
            if not columns:
                raise TodError("it has no columns. Select at least one.")
            if unknown := [each.name for each in columns if not each.type]:
                raise TodError(
                    f"{self.name} does not tell the exact type of {listed(unknown)}. Cast that to an integer, a "
                    "DECIMAL with its digits or text. Or make a view of the query, and read that."
                )
        source, tables = f"({select}) {session.quote(QUERY)}", tuple(found.values())
        return Derived(scan.address.path, Schema(tuple(columns)), "query", query=query, source=source, tables=tables)

    def selection(self, session: Session, scan: Scan) -> tuple[Schema, str]:
        """The columns as they are declared, and the SELECT that gives them."""
        table = self._table(session, scan)
        schema = table.schema.select(scan.columns or table.schema.names, scan.subject).without(scan.unused)
        return schema, f"SELECT {session.column_list(schema.names)} {self._selection(session, scan, table)}"

    def _selection(self, session: Session, scan: Scan, table: Table) -> str:
        conditions = []
        if scan.where:
            conditions.append(session.condition(session.bound(scan.where, scan.values), f"{scan.subject}, where"))
        if scan.among:
            conditions.append(
                session.having(table.schema.select(scan.among.columns, scan.subject).columns, scan.among.keys)
            )
        if sifted := " AND ".join(sifting.conditions(session, table.schema, scan.tests)):
            read = table.schema.select(scan.columns or table.schema.names, scan.subject).without(scan.unused)
            conditions.append(f"({' OR '.join([sifted, *session.retyping(read)])})")
        if since := scan.since:
            recent = session.compare(since.column, ">=", since.value)
            conditions.append(f"({recent} OR {session.quote(since.column.name)} IS NULL)")
        source = table.source if isinstance(table, Derived) else session.name(table.path)
        return f"FROM {source}" + (f" WHERE {' AND '.join(conditions)}" if conditions else "")

    def target(self, into: Names, within: Names, suffix: str) -> Names:
        missing = self.depth - len(into)
        if missing < 1:
            raise TodError(
                f"{self.address(into)} names a table. Migrate to {self.address(into[: self.depth - 1])}, with ",
                Option("migrate --target-name", into[-1]),
                ".",
            )
        names = within[-missing:]
        if len(names) == missing - 1 and self.default_schema:
            names = (self.default_schema, *names)
        if len(names) < missing:
            raise TodError(f"Say where in {self.name} the tables go: ", Option("migrate --to"), f" {self.shape(into)}.")
        return tuple(self.naming.stored(name) for name in (*into, *names))

    def stored_path(self, path: Names) -> Names:
        return self.naming.path(path)

    def fit(self, write: Write, schema: Schema) -> Fit:
        self.require_writable()
        path = write.address.path
        if len(path) != self.depth:
            shape = "/".join((self.name, *(level.upper() for level in self.levels), "TABLE"))
            raise TodError(f"{write.address} cannot be a table. A table's address here is {shape}.")
        if long := [name for name in path if len(self.naming.stored(name)) < len(name)]:
            raise TodError(f"The name {long[0]} is longer than {self.name} allows. Choose a shorter one.")
        with self.session() as session:
            return fit_table(session, self.naming, write, schema, self.builder)

    def foresee(self, write: Write, fit: Fit) -> tuple[Sequence[Part], Script]:
        assert isinstance(fit, TableFit)
        design = write.design
        if fit.table or (design and design.is_current):
            return (), Script()
        with self.session() as session:
            if not (fit.builder and design):
                return (), Script([session.creation(write.address.path, fit, {}, ())])
            builder = fit.builder(session)
            try:
                if design.is_view:
                    view, *others = parts = builder.view_parts(fit, builder.query())
                    view = replace(view, reason=joined(filter(None, (view.reason, "If it gives the source's rows."))))
                    return [view, *others], Script(late=[statement for each in parts for statement in each.after])
            except Untranslatable as reason:
                builder.design = replace(design, view_fault=str(reason))
            builder.places = {each.path: each.path for each in design.copies.values()}
            construction = Construction(builder, fit)
            return construction.parts, construction.statements()

    def held(self, write: Write, fit: Fit, columns: Schema, keys: Among | None = None) -> Rows:
        def batches() -> Iterator[pa.RecordBatch]:
            assert isinstance(fit, TableFit) and fit.table
            with self.session() as session:
                source = session.name(fit.table.path)
                if keys and session.keeps_state:
                    known = fit.table.schema.select(keys.columns, str(write.address)).columns
                    texts = {each.name for each in fit.schema if each.type == TEXT}
                    # A column that casts the text that it is given would refuse some of the source's keys.
                    if all(family_of(each) == "text" for each in known if each.name in texts):
                        source = f"(SELECT * FROM {source} WHERE {session.having(known, keys.keys)}) h"
                yield from session.stream(columns, source)

        return Rows(columns, batches())

    def removes(self, fit: Fit) -> bool:
        """Without a key, a computed column could not be read back."""
        assert isinstance(fit, TableFit)
        return self.removes_rows and bool(fit.key or not (fit.table and fit.table.computed))

    def reshapes(self, fit: Fit) -> bool:
        assert isinstance(fit, TableFit)
        return bool(fit.added or fit.widened or fit.relaxed)

    def is_emptied(self, path: Names) -> bool:
        with self.session() as session:
            return not session.has_rows(path)

    def recall(self, path: Names, name: str) -> str | None:
        with self.session() as session:
            return state.State(session, path).read(name) if session.keeps_state else None

    @contextmanager
    def stage(self, write: Write, fit: Fit, bench: Workbench) -> Iterator[Stage]:
        assert isinstance(fit, TableFit)
        with self.session(writing=True) as session:
            yield Transaction(session, write, fit)

    def rename(self, path: Names, new: Names, bench: Workbench) -> None:
        if len(path) != self.depth or path[:-1] != new[:-1]:
            raise TodError(
                f"In {self.name}, tod renames only a table, within its schema. To put it elsewhere, copy it with ",
                Command("migrate"),
                ", then drop it.",
            )
        if (stored := self.naming.stored(new[-1])) != new[-1]:
            raise TodError(f"{self.name} would store the name {new[-1]} as {stored}. Give that name, or another.")
        with self.session(writing=True) as session:
            if table := session.table(path):
                session.rename(table, new[-1])
                session.commit()
        if not table:
            raise self.missing(path)

    def drop(self, path: Names) -> None:
        self.require_writable()
        with self.session(writing=True) as session:
            table = session.table(path) if len(path) == self.depth else None
            if table:
                if referrers := session.referrers(table.path):
                    others = listed(".".join(other) for _, other in referrers)
                    raise TodError(f"{self.address(path)} cannot be dropped while {others} refers to it.")
                session.execute(f"DROP {table.kind.upper()} {session.name(table.path)}")
                session.commit()
        if not table:
            raise self.missing(path)


@contextmanager
def _about(scan: Scan) -> Iterator[None]:
    try:
        yield
    except TodError as error:
        raise TodError(f"{scan.subject}: ", error) from None
