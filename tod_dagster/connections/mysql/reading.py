"""What a table's declared types do not tell of a read: values that need another type, and what stays out of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pymysql
from pymysql.constants import ER

from tod_dagster.connections.mysql import catalog, charsets, json_values, transfer, types
from tod_dagster.connections.mysql.dialect import Dialect
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Code

_HAVE_SNAPSHOTS = ("InnoDB", "ROCKSDB", None)
_CUT_SHORT = (ER.CUT_VALUE_GROUP_CONCAT, ER.WARN_ALLOWED_PACKET_OVERFLOWED, 1931)
"""Warnings with which the server gives part of a view's values or rows."""


@dataclass(frozen=True)
class Reading:
    session: Dialect
    scan: Scan
    source: str

    @property
    def is_between_servers(self) -> bool:
        return self.scan.bound_for == types.KIND

    def settle(self, schema: Schema, prove: bool) -> tuple[Schema, list[str]]:
        notices = self._notices(schema)
        if not prove:
            return schema, notices
        doubts = {column: doubt for column in schema if (doubt := self._doubt(column))}
        examples = ", ".join(f"min({doubt})" for doubt in doubts.values())
        found = self.session.execute(f"SELECT {examples} FROM {self.source}")[0] if doubts else ()
        settled = {
            column: replace(column, type=self._wider(column, example, notices))
            for column, example in zip(doubts, found, strict=True)
            if example is not None
        }
        return replace(schema, columns=tuple(settled.get(column, column) for column in schema)), notices

    def stream(self, schema: Schema) -> Iterator[pa.RecordBatch]:
        scan = self.scan
        if not (scan.query or scan.columns or scan.visible_rows or sees_every_column(self.session, scan.address.name)):
            raise TodError(
                f"{scan.address} has columns that the connection's user may not read, so a copy would lack them. "
                "Ask for SELECT on the whole table, or name the columns that you want in the source's ",
                Code("columns"),
                ".",
            )
        # The other doubts show in the values themselves.
        unseen = (each for each in schema if each.type not in (*types.HOLDABLE, charsets.WITH_BYTES))
        doubts = {each.name: doubt for each in unseen if (doubt := self._doubt(each))}
        yield from transfer.read(self.session, schema, self.source, doubts)
        for _, code, message in self.session.execute("SHOW WARNINGS"):
            if code in _CUT_SHORT:
                raise TodError(
                    f"The server cut {'the query on ' * bool(scan.query)}{scan.address} short: {message.rstrip('.')}. "
                    "Raise that limit on the server, or read the tables below the view."
                )

    def _notices(self, schema: Schema) -> list[str]:
        notices = [
            f"Column {column.name} is ZEROFILL. It travels as a number, without the zeros that pad it."
            for column in schema
            if types.is_padded(types.own(column)) and column.type != TEXT and not self.is_between_servers
        ]
        for table in (
            each for (name,) in self.session.scanned(self.scan) for each in catalog.tables(self.session, name)
        ):
            if table.has_history:
                notices.append("The table is system-versioned. Its current rows are read, without their history.")
            if self.session.driver.holds_snapshot and table.engine not in _HAVE_SNAPSHOTS:
                notices.append(
                    f"A {table.engine} table has no snapshot, so this one was read later than the run's instant."
                )
        return notices

    def _doubt(self, column: Column) -> str | None:
        """An expression that is NULL unless the column's type does not carry the value, and then says what it is."""
        name, declared = self.session.quote(column.name), types.own(column)
        if column.type in types.HOLDABLE:
            return f"if({types.HOLDABLE[column.type].format(name)}, NULL, concat({name}))"
        if (
            column.type.startswith("DECIMAL")
            and types.base(declared) == "decimal"
            and types.column_type(declared) == TEXT
        ):
            return f"if(abs({name}) >= {10 ** (column.arrow.precision - column.arrow.scale)}, concat({name}), NULL)"
        if (charset := types.charset(declared)) not in charsets.EXACT:
            test = charsets.changes_bytes(name, charset) if self.is_between_servers else charsets.loses_characters(name)
            return f"if({test}, hex(left({name}, 100)), NULL)"
        if column.type == "JSON" and self.is_between_servers and not self.session.is_mariadb:
            return json_values.foreign_type(name)
        return None

    def _wider(self, column: Column, example: str, notices: list[str]) -> str:
        if column.type == TEXT:
            if self.is_between_servers:
                return charsets.WITH_BYTES
            raise charsets.unreadable(self.scan.address, column.name, types.charset(types.own(column)), example)
        wide, how = ("TINYINT", "a number") if column.type == "BOOLEAN" else (TEXT, "its exact text")
        held = f"a {example}" if column.type == "JSON" else f'"{example}"'
        notices.append(f"Column {column.name} holds {held}, which is no {column.type}. It travels as {how}.")
        return wide


def sees_every_column(session: Dialect, table: str) -> bool:
    """The catalog leaves out the columns that the user has no right to."""
    try:
        session.execute(f"SELECT * FROM {session.quote(table)} LIMIT 0")
    except pymysql.Error as error:
        if error.args[0] not in (ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR):
            raise
        return False
    return True
