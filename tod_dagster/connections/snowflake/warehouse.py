"""Snowflake as the engine of a flow: its part of the list, as its documentation has it, and results that it keeps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

from tod_dagster.connections.snowflake import transfer, types
from tod_dagster.connections.snowflake.session import SnowflakeSession
from tod_dagster.connections.sql.warehouse import Holding, Warehouse
from tod_dagster.engine.algebra.dialect import BITS, EXACT, Applied, Rule, digits, family
from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.schema import Column
from tod_dagster.engine.spool import Workbench
from tod_dagster.engine.types import INSTANT, TEXT
from tod_dagster.project.address import Names

_MOST_PLACES = 12
"""Snowflake rounds a product that would have more."""
_BAD_VALUE = "22"


def _product(call: Applied) -> str:
    if digits(call.call.type)[1] > _MOST_PLACES:
        raise Unlisted(f"Snowflake would round a product of more than {_MOST_PLACES} places")
    return call.dialect.fitted(f"{call[0]} * {call[1]}", call.call.type)


_RULES: dict[str, Rule] = {
    rf"\*\({EXACT}, {EXACT}\) {EXACT}": _product,
    r"(greatest|least)\(same(, \w+)+\) \w+": "{name}_IGNORE_NULLS({all})",
    r"/\(double, double\) double": lambda call: call.checked(
        call.filled("{0} / nullif({1}, 0)"), f"{call[1]} <> 0 OR {call[0]} IS NULL"
    ),
    r"cast\(whole\) double": lambda call: call.checked(
        call.filled("CAST({0} AS {type})"), f"abs({call[0]}) <= {2**53}"
    ),
}


class SnowflakeWarehouse(Warehouse):
    title: ClassVar = "Snowflake"
    types: ClassVar = {
        **dict.fromkeys(BITS, "NUMBER(38,0)"),
        **{"BOOLEAN": "BOOLEAN", "DOUBLE": "FLOAT", TEXT: "VARCHAR", "BLOB": "BINARY", "DATE": "DATE"},
        **{"TIME": "TIME(6)", "TIMESTAMP": "TIMESTAMP_NTZ(6)", INSTANT: "TIMESTAMP_LTZ(6)"},
    }
    ordered: ClassVar = "whole|decimal|double|text|boolean|date|time|timestamp|instant"
    rules: ClassVar = _RULES
    keeps_results: ClassVar = True

    def literal(self, text: str) -> str:
        return transfer.literal(text)

    def fitted(self, sql: str, type: str) -> str:
        """It has one type for all whole numbers."""
        number = self.widened(sql, type)
        if type not in BITS or type == "HUGEINT":
            return number
        limit = 2 ** (BITS[type] - 1)
        return self.checked(number, f"{number} BETWEEN {-limit} AND {limit - 1}", f"overflow a {type} with", number)

    def matches(self, sql: str, pattern: str) -> str:
        return f"REGEXP_LIKE({sql}, {self.literal(f'({pattern})')})"

    def number(self, sql: str, places: int) -> str:
        return f"TRY_CAST({sql} AS NUMBER(38,{places}))"

    def value_of(self, sql: str, column: Column) -> str:
        own = types.family(column.native.type) if column.native else ""
        if column.type == "JSON" and own in ("VARIANT", "OBJECT", "ARRAY"):
            return sql
        if column.type in (TEXT, "JSON") and own not in ("VARCHAR", ""):
            raise Unlisted(f"column {column.name} is a {own}, which tod reads as text")
        if column.type == TEXT:
            return f"COLLATE({sql}, '')"
        return sql if family(column.type) in ("whole", "decimal") else f"CAST({sql} AS {self.type(column.type)})"

    def holds(self, sql: str, column: Column) -> str | None:
        sizes = types.sizes(column.native.type) if column.native else []
        if column.type == "BIGINT" and sizes and sizes[0] > 18:
            return f"{sql} BETWEEN {-(2**63)} AND {2**63 - 1}"
        if column.type not in types.NANOSECONDS:
            return None
        years = "" if column.type == "TIME" else f" AND year({sql}) BETWEEN 1 AND 9999"
        return f"right(TO_VARCHAR({sql}, 'FF9'), 3) = '000'{years}"

    def family_of(self, declared: str) -> str | None:
        type = types.column_type(declared)
        return None if type in (TEXT, "JSON") and types.family(declared) != "VARCHAR" else family(type)

    def row_hash(self, values: Sequence[tuple[str, str]]) -> str:
        return f"HASH({', '.join(sql for sql, _ in values)})"

    def data_fault(self, error: Exception) -> str | None:
        is_value = str(getattr(error, "sqlstate", "")).startswith(_BAD_VALUE)
        return self.database.scrubbed(getattr(error, "raw_msg", None) or error) if is_value else None

    def kept(self, remote: Remote, select: str) -> str:
        """Snowflake keeps each result for a day, for the user who asked for it."""
        with self.database.reading() as session, self.computing(remote):
            assert isinstance(session, SnowflakeSession)
            with session.driver.cursor() as cursor:
                return f"TABLE(RESULT_SCAN({self.literal(str(cursor.execute(select).sfqid))}))"

    @contextmanager
    def holding(self, remotes: Sequence[Remote], paths: Sequence[Names], bench: Workbench) -> Iterator[Holding]:
        sources = [self.kept(each, self.statement(each)) for each in remotes]
        with self.database.reading() as session, self.database.publication(paths, bench) as publication:
            yield Holding(session, sources, publication)
