"""One read of a table or view: the types that hold its values, and what could keep rows or content from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import psycopg
import pyarrow as pa

from tod_dagster.connections.policies import Policies
from tod_dagster.connections.postgresql import types
from tod_dagster.connections.postgresql.inheritance import Inheritance
from tod_dagster.engine.rows import SAMPLE_ROWS
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.messages import Code, Message

_UNDECODABLE = (psycopg.errors.CharacterNotInRepertoire, psycopg.errors.UntranslatableCharacter)


@dataclass(frozen=True)
class _Extent:
    """What some values of a numeric without a precision need."""

    whole: int
    places: int
    is_uneven: bool = False
    """Whether they differ in their places."""
    odd: str | None = None
    """NaN or an infinity, which have no scale."""

    @staticmethod
    def sql(name: str, only: str = "true") -> str:
        among = f"FILTER (WHERE {only})"
        return (
            f"ARRAY[trunc(max(abs({name})) {among})::text, (min(scale({name})) {among})::text, "
            f"(max(scale({name})) {among})::text, min({name}::text) FILTER (WHERE scale({name}) IS NULL)]"
        )

    @classmethod
    def of(cls, measured: list[str | None]) -> "_Extent":
        greatest, fewest, most, odd = measured
        return cls(len((greatest or "").lstrip("0")), int(most or 0), fewest != most, odd)

    @property
    def decimal(self) -> str | None:
        return None if self.odd else types.decimal_for(self.whole, self.places)

    def exceeded_by(self, name: str) -> str:
        """The condition that its decimal does not hold a value. A stream would stop at just those."""
        return f"NOT ({types.holds_numeric(name, self.decimal)})" if self.decimal else "false"

    def with_values(self, other: "_Extent") -> "_Extent":
        is_uneven = self.is_uneven or other.is_uneven or other.places > self.places
        return _Extent(max(self.whole, other.whole), max(self.places, other.places), is_uneven, self.odd or other.odd)


_GUESS = _Extent(18, 9)


class Reading:
    def __init__(self, session: Inheritance, scan: Scan, schema: Schema, source: str) -> None:
        """This takes the tables' locks. It also confirms that a user's text leaves one SELECT, as COPY cannot."""
        self.session, self.scan, self.schema, self.source = session, scan, schema, source
        self.notices: list[str] = []
        self.policies = Policies()
        # Only the server knows whose policies apply behind a view. With row security off, it fails where one would.
        try:
            with session.driver.transaction():
                session.execute("SET LOCAL row_security = off")
                session.execute(f"SELECT 1 FROM {source} LIMIT 0")
        except psycopg.Error as error:
            if not _is_for_policy(error):
                raise
            self.policies = Policies(hide_rows=True)
            session.execute(f"SELECT 1 FROM {source} LIMIT 0")
        session.execute("SET LOCAL row_security = on")

    def settled(self, prove: bool, hurry: bool) -> Schema:
        numerics = [each for each in self.schema if each.type == TEXT and types.is_numeric(_declared(each))]
        extents = self._sampled_or_guessed(numerics) if hurry and numerics else self._sampled(numerics)
        found = self._proven(extents) if prove else {}
        found |= {column.name: self._number(column, extent) for column, extent in extents.items()}
        return replace(self.schema, columns=tuple(found.get(column.name, column) for column in self.schema))

    def _sampled(self, numerics: list[Column]) -> dict[Column, _Extent]:
        sample = f"(SELECT * FROM {self.source} LIMIT {SAMPLE_ROWS}) s"
        found = self._measured([_Extent.sql(self.session.quote(each.name)) for each in numerics], sample)
        return {column: _Extent.of(each) for column, each in zip(numerics, found, strict=True)}

    def _sampled_or_guessed(self, numerics: list[Column]) -> dict[Column, _Extent]:
        """A view can take minutes to give its first row, or fail on one."""
        try:
            with self.session.driver.transaction(force_rollback=True):
                self.session.execute("SET LOCAL statement_timeout = '1s'")
                return self._sampled(numerics)
        except (psycopg.errors.QueryCanceled, psycopg.DataError, psycopg.errors.ObjectNotInPrerequisiteState):
            return dict.fromkeys(numerics, _GUESS)

    def _measured(self, measures: list[str], rows: str) -> tuple[Any, ...]:
        return self.session.execute(f"SELECT {', '.join(measures)} FROM {rows}")[0] if measures else ()

    def _proven(self, extents: dict[Column, _Extent]) -> dict[str, Column]:
        """In one pass: widens the extents that a value exceeds, and gives the columns that their twins cannot hold."""
        quote = self.session.quote
        doubtful = {
            column: f"NOT {holdable.format(quote(column.name))}"
            for column in self.schema
            if (holdable := types.HOLDABLE.get(column.type.partition("(")[0]))
        }
        exceeding = {column: extent.exceeded_by(quote(column.name)) for column, extent in extents.items()}
        measures = [f"min({quote(column.name)}::text) FILTER (WHERE {test})" for column, test in doubtful.items()]
        measures += [_Extent.sql(quote(column.name), test) for column, test in exceeding.items()]
        found = self._measured(measures, f"{self.source} WHERE {' OR '.join((doubtful | exceeding).values())}")
        for (column, extent), beyond in zip(list(extents.items()), found[len(doubtful) :], strict=True):
            extents[column] = extent.with_values(_Extent.of(beyond))
        unheld = {column: value for column, value in zip(doubtful, found, strict=False) if value}
        self.notices += [
            f'Column {column.name} holds "{value}", which is no {column.type}. It travels as its exact text.'
            for column, value in unheld.items()
        ]
        return {column.name: replace(column, type=TEXT) for column in unheld}

    def _number(self, column: Column, extent: _Extent) -> Column:
        """A numeric whose type is no decimal, as the decimal that holds its values."""
        if (decimal := extent.decimal) and self.scan.bound_for:
            return replace(column, number=decimal)
        if decimal and extent.is_uneven:
            self.notices.append(
                f"Column {column.name} is read as a {decimal}, so each value has {extent.places} places."
            )
        if not decimal and self.scan.bound_for != types.KIND:
            cause = f"holds {excerpt(extent.odd)}, which no DECIMAL does" if extent.odd else "needs more than 38 digits"
            self.notices.append(f"Column {column.name} {cause}. It travels as its exact text.")
        return replace(column, type=decimal or TEXT)

    def admitted(self) -> list[str]:
        """The notices of what the rows will lack, unless that is refused."""
        notices = self.policies.admit(self.scan) + self._large_objects()
        if not self.scan.query and (heirs := self.session.heirs(self.scan.address.path)):
            notices.append(
                f"Only the own rows of {self.scan.address} are read. The tables that inherit from it are datasets of "
                f"their own: {listed('.'.join(each) for each in heirs)}. A view of it has the rows of all."
            )
        return notices

    def _large_objects(self) -> list[str]:
        notices: list[str] = []
        for column in (each for each in self.schema if _declared(each) in ("oid", "oid[]")):
            name = self.session.quote(column.name)
            numbers = f"SELECT {name if _declared(column) == 'oid' else f'unnest({name})'} FROM {self.source}"
            if self.session.execute(f"SELECT 1 FROM pg_largeobject_metadata WHERE oid IN ({numbers}) LIMIT 1"):
                notices.append(
                    Message(
                        f"Column {column.name} of {self.scan.address} holds only the numbers of large objects. For "
                        f"their content, read a view that has lo_get({name}). Or leave it out, with the source's ",
                        Code("columns"),
                        ".",
                    )
                )
        if notices and not self.scan.visible_rows:
            raise TodError(notices[0])
        return notices

    def watched(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The same, with the cause of a failure that only the rows bring out."""
        session = self.session
        if not self.scan.visible_rows:
            # A function that a view calls meets its policies only when it runs.
            session.execute("SET LOCAL row_security = off")
        session.execute("SAVEPOINT reading")
        try:
            yield from batches
        except _UNDECODABLE:
            session.execute("ROLLBACK TO SAVEPOINT reading")
            self._refuse_undecodable()
            raise
        except psycopg.Error as error:
            if _is_for_policy(error):
                Policies(hide_rows=True).admit(self.scan)
            raise

    def _refuse_undecodable(self) -> None:
        session = self.session
        ((encoding,),) = session.execute("SHOW server_encoding")
        for column in (each for each in self.schema if each.arrow == pa.string()):
            name = session.quote(column.name)
            try:
                session.execute(f"SELECT count(convert_to({name}::text, 'UTF8')) FROM {self.source}")
            except _UNDECODABLE as error:
                raise TodError(
                    f"{self.scan.subject}: column {column.name} holds bytes that cannot be read as text "
                    f"({error.diag.message_primary}). The database's encoding is {encoding}. Mend them there, or read "
                    f"a view that names their true encoding, as in "
                    f"convert_from(convert(convert_to({name}, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'UTF8')."
                ) from None


def _declared(column: Column) -> str:
    return column.native.type if column.native else ""


def _is_for_policy(error: psycopg.Error) -> bool:
    """Its code is that of any lacking right, and its message is in the server's language."""
    return error.diag.source_function == "check_enable_rls"
