"""A database as the engine of a flow: it reads its own tables, computes, and checks what it writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import pyarrow as pa

from tod_dagster.connections.sql.session import Session
from tod_dagster.connections.writes import Publication
from tod_dagster.engine.algebra.dialect import DOUBT, Dialect, digits, family
from tod_dagster.engine.algebra.remote import Part, Remote
from tod_dagster.engine.algebra.translation import Translation
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.fit import Landing
from tod_dagster.engine.plan import StepError
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.spool import Workbench
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.project.address import Names
from tod_dagster.project.errors import excerpt

_OTHER_ENGINE = "or run the flow with engine: duckdb."


@dataclass(frozen=True)
class Settled:
    """A table's types, as a read of all its rows would find them."""

    schema: Schema
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Holding:
    """Results that no longer change, and the means to write them."""

    session: Session
    sources: Sequence[str]
    """What follows FROM for each. Its columns are called by their `place`."""
    publication: Publication


class Host(Protocol):
    """The connection."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> str: ...

    def reading(self) -> AbstractContextManager[Session]: ...

    def selection(self, session: Session, scan: Scan) -> tuple[Schema, str]: ...

    def publication(self, paths: Sequence[Names], bench: Workbench) -> AbstractContextManager[Publication]: ...

    def scrubbed(self, message: object) -> str: ...


class Warehouse(Dialect, ABC):
    enforces_keys: ClassVar[bool] = False
    keeps_results: ClassVar[bool] = False
    """Whether it has `kept`."""

    def __init__(self, database: Host) -> None:
        self.database = database

    # What differs between databases

    @abstractmethod
    def value_of(self, sql: str, column: Column) -> str:
        """A table's column as the type that it is read as. It may raise `Unlisted`."""

    @abstractmethod
    def holds(self, sql: str, column: Column) -> str | None:
        """The condition that the column's type holds a value, where the database's own holds more."""

    @abstractmethod
    def family_of(self, declared: str) -> str | None:
        """That of the values which one of its types takes as they are."""

    @abstractmethod
    def row_hash(self, values: Sequence[tuple[str, str]]) -> str:
        """A whole number for some SQL values, each with its type. Equal numbers give the same, whatever their scale."""

    @abstractmethod
    def data_fault(self, error: Exception) -> str | None:
        """The database's words, if a value was the cause."""

    @abstractmethod
    def holding(
        self, remotes: Sequence[Remote], paths: Sequence[Names], bench: Workbench
    ) -> AbstractContextManager[Holding]:
        """Compute these, for the tables at the paths."""

    def is_steady(self, session: Any, select: str) -> bool:
        """Whether a source gives the same rows all through a run. It raises `Unlisted` for an unfit server."""
        return False

    def enter(self, session: Any, remote: Remote) -> None:
        """Before a statement that computes it."""

    def kept(self, remote: Remote, select: str) -> str:
        """Run its statement, and give what follows FROM to read its result in any session."""
        raise NotImplementedError

    # Sources

    def settled(self, scan: Scan) -> Settled:
        with self.database.reading() as session:
            declared, select = self.database.selection(session, scan)
            schema, notices = session.settle(scan, declared, source := f"({select}) r", True)
            return Settled(schema, (*notices, *session.admitted(source)))

    def source(self, translation: Translation, scan: Scan, schema: Schema, exists: bool = True) -> Remote:
        """The columns that the scan does not need are NULL. It may raise `Unlisted`."""
        with self.database.reading() as session:
            select = self.database.selection(session, scan)[1] if exists else "SELECT 1"
            is_steady, quote = self.is_steady(session, select), session.quote
        read = set(schema.without(scan.unused).names)

        def value(column: Column) -> str:
            if column.name not in read:
                is_known = column.type in self.types or family(column.type) == "decimal"
                return f"CAST(NULL AS {self.type(column.type if is_known else TEXT)})"
            sql = self.value_of(name := quote(column.name), column)
            # Its rows may be others than those whose types were settled.
            test = None if is_steady else self.holds(name, column)
            return self.checked(sql, test, f"take for a {column.type}", name) if test else sql

        part = Part(f"({select}) r", translation.node, scan=scan, is_steady=is_steady)
        key = schema.key if self.enforces_keys and read >= set(schema.key) else ()
        return translation.source(part, list(map(value, schema)), schema, key)

    # Results

    def place(self, index: int) -> str:
        return f'"c{index}"'

    def statement(self, remote: Remote) -> str:
        """Its columns by their places, and those that order its rows."""
        values = (
            self.widened(name, column.type) if family(column.type) == "decimal" else name
            for name, column in zip(remote.view.columns, remote.schema, strict=True)
        )
        items = [f"{value} AS {self.place(at)}" for at, value in enumerate(values)]
        return self._over(remote, ", ".join([*items, *dict.fromkeys(name for name, _ in remote.view.order)]))

    def _over(self, remote: Remote, items: str) -> str:
        parts = (f"{name} AS {self.fence * each.is_fenced}({each.sql})" for name, each in remote.parts.items())
        return "WITH " + ",\n".join(parts) + f"\nSELECT {items} FROM {remote.view.part}"

    def pinned(self, remote: Remote) -> Part:
        """Its last part, computed now."""
        source = self.kept(remote, self._over(remote, "*"))
        return Part(f"SELECT * FROM {source}", remote.parts[remote.view.part].node)

    def read(self, remote: Remote, limit: int | None = None) -> Rows:
        """With a `limit`, any of its rows."""
        names = remote.schema.names
        places = Schema(tuple(replace(each, name=f"c{at}") for at, each in enumerate(remote.schema)))
        source = f"({self.statement(remote)}) r{remote.view.order_by * (limit is None)}"
        source = source if limit is None else f"(SELECT * FROM {source} LIMIT {limit}) r"

        def batches() -> Iterator[pa.RecordBatch]:
            with self.database.reading() as session, self.computing(remote):
                self.enter(session, remote)
                for batch in session.stream(places, source):
                    yield batch.rename_columns(names)

        return Rows(remote.schema, batches(), list(remote.notices))

    @contextmanager
    def computing(self, remote: Remote) -> Iterator[None]:
        """A failure on a value is put in the flow's terms."""
        try:
            yield
        except Exception as error:
            cause = f"{excerpt(error.value)} cannot be read exactly" if isinstance(error, Misfit) else None
            if not (cause := cause or self.data_fault(error)):
                raise
            if len(pieces := cause.split(DOUBT)) > 2:
                cause = f"{self.title} is not known to {pieces[1]} {excerpt(pieces[2])} as DuckDB does"
            else:
                cause = f"{self.database.name}: {cause.rstrip('.')}"
            remedy = "Cast to a wider type first, or mend" if "overflow" in cause or "range" in cause else "Mend"
            raise StepError(remote.nodes, f"{cause}. {remedy} the value, {_OTHER_ENGINE}") from None

    # Writing

    def check_landing(self, landing: Landing) -> None:
        """That the database can store a column, and compare it with what it stored. It may raise `Unlisted`."""
        native, given, wanted = landing.source.native, family(landing.source.type), self.family_of(landing.declared)
        is_own = native and (native.kind, native.type) == (self.database.kind, landing.declared)
        # An INSERT would round a fraction that a load refuses.
        is_whole = {given, wanted} == {"whole", "decimal"} and not digits(landing.source.type)[1]
        if landing.convert or not (is_own or given == wanted or is_whole):
            raise Unlisted(
                f"column {landing.source.name} is a {landing.source.type}, and its target a {landing.declared}"
            )
