"""PostgreSQL as the engine of a flow: its part of the list, and results in temporary tables."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar

import psycopg

from tod_dagster.connections.postgresql import catalog, types
from tod_dagster.connections.postgresql.session import PostgresSession
from tod_dagster.connections.sql.groups.publication import together
from tod_dagster.connections.sql.warehouse import Holding, Host, Warehouse
from tod_dagster.engine.algebra.dialect import EXACT, Applied, Rule, digits, family, fitting, given, within_years
from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.spool import Workbench
from tod_dagster.engine.types import INSTANT, TEXT
from tod_dagster.project.address import Names

Holder = Callable[[], AbstractContextManager[PostgresSession]]
"""Gives a session in the run's snapshot that may make temporary tables."""
Continued = Callable[[PostgresSession, Sequence[str]], AbstractContextManager[PostgresSession]]
"""Gives a writing session that follows it, and has those tables."""

_WHOLE_DOUBLES = 2**53
_TEXT = re.compile(r"text|character varying(\(\d+\))?")
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6}0*)?)?"
_STEADY_STEPS = re.compile(
    r"(Seq|Index|Index Only|Bitmap Heap|Bitmap Index|Subquery|CTE|Values|WorkTable) Scan|Bitmap(And|Or)|Result|Hash"
    r"|(Merge )?Append|(Hash|Merge) Join|Nested Loop|(Incremental )?Sort|Aggregate|Group|Materialize|Memoize|SetOp"
    r"|Gather( Merge)?|Recursive Union"
)
"""Not a LIMIT, a window, a DISTINCT ON, a sample or a foreign table, whose rows can be others the next time."""
_UNSTEADY_WORDS = re.compile(
    r"\b(now|age|(transaction|statement)_timestamp|\w+_agg|any_value|pg_\w+|txid_\w+)\(|\b(CURRENT_|LOCAL)(DATE|TIME)"
)


def _rounded(value: str) -> str:
    """A half goes away from zero, where PostgreSQL would take the even number."""
    return f"CASE WHEN abs({value} - trunc({value})) >= 0.5 THEN trunc({value}) + sign({value}) ELSE trunc({value}) END"


def _round(call: Applied) -> str:
    if not call.given[1:]:
        return _rounded(call[0])
    power = f"CAST(1e{call.constant(1, '[0-9]')} AS float8)"
    return f"({_rounded(f'({call[0]} * {power})')} / {power})"


def _decimal_of_double(call: Applied) -> str:
    places = digits(call.call.type)[1]
    scaled = f"({call[0]} * CAST(1e{places} AS float8))"
    number = call.dialect.fitted(f"CAST({_rounded(scaled)} AS bigint) * 1e-{places}", call.call.type)
    return call.checked(number, f"abs({scaled}) < {_WHOLE_DOUBLES}")


def _double_of_exact(call: Applied) -> str:
    """Past the digits that a double holds, DuckDB converts the whole part and the fraction apart."""
    type, number = call.call.arguments[0].type, call[0]
    (whole, places), nearest = digits(type), f"CAST({number} AS float8)"
    if whole + places <= 15 or type == "BIGINT":
        return nearest
    if places > 15:
        raise Unlisted(f"a {type} would become another float there")
    parts = f"CAST(trunc({number}) AS float8) + CAST({number} - trunc({number}) AS float8)"
    result = f"CASE WHEN abs({number}) * 1e{places} <= {_WHOLE_DOUBLES} THEN {nearest} ELSE {parts} END"
    return call.checked(result, f"abs({number}) <= {_WHOLE_DOUBLES}")


def _moment_of_text(call: Applied) -> str:
    """Only ISO 8601's spelling. DuckDB reads many others."""
    text, wanted = call[0], call.call.type
    is_plain = f"({call.dialect.matches(text, f'{_DAY}([ T]{_CLOCK})?')} AND left({text}, 4) <> '0000')"
    year, month, day = (f"CAST(substr({text}, {at}) AS integer)" for at in ("1, 4", "6, 2", "9, 2"))
    moment = f"CAST(CAST({text} AS timestamp) AS {call.dialect.type(wanted)})"
    if call.call.name == "cast":
        return call.checked(moment, is_plain)
    exists = f"extract(day FROM make_date({year}, {month}, 1) + ({day} - 1)) = {day}"
    unreadable = f"WHEN NOT {is_plain} THEN NULL WHEN {month} NOT BETWEEN 1 AND 12 THEN NULL"
    result = f"CASE {unreadable} WHEN {exists} THEN {moment} END"
    return call.checked(result, f"{is_plain} OR {call.dialect.matches(text, '[^0-9a-zA-Z]*')}")


_MOMENT = "(date|timestamp|instant)"
_RULES: dict[str, Rule] = {
    r"(greatest|least)\(same(, \w+)+\) \w+": "{name}({all})",
    r"/\(double, double\) double": (
        "CASE WHEN {1} <> 0 THEN {0} / {1} WHEN CAST({1} AS text) = '0' THEN {0} * CAST('Infinity' AS float8) "
        "WHEN {1} = 0 THEN {0} * CAST('-Infinity' AS float8) END"
    ),
    r"//\(whole, whole\) whole": fitting("({0} - mod({0}, {1})) / {1}"),
    r"(floor|ceil|trunc)\(double\) double": "{name}({0})",
    r"round\(double(, whole)?\) double": _round,
    r"isnan\(float\) boolean": "({0} = CAST('NaN' AS real))",
    r"(not )?like\(text, text\) boolean": "({0} {name} {1} ESCAPE '')",
    rf"[-+]\({_MOMENT}, interval\) {_MOMENT}": given(1, ".+", within_years("({0} {name} {1})")),
    rf"cast\({EXACT}\) double": _double_of_exact,
    r"cast\(double\) decimal": _decimal_of_double,
    r"cast\(double\) whole": lambda call: call.checked(
        call.filled("CAST(CAST({0} AS bigint) AS {type})"), f"abs({call[0]}) < {_WHOLE_DOUBLES}"
    ),
    r"(try_)?cast\(float\) double": "CAST({0} AS {type})",
    r"(try_)?cast\((timestamp|instant|time|uuid|json)\) text": "CAST({0} AS text)",
    r"(try_)?cast\(text\) (date|timestamp)": _moment_of_text,
    rf"(try_)?cast\((instant\) {_MOMENT}|{_MOMENT}\) instant)": "CAST({0} AS {type})",
}


class PostgresWarehouse(Warehouse):
    title: ClassVar = "PostgreSQL"
    types: ClassVar = {
        **{each: each.lower() for each in ("BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "DATE", "TIME", "TIMESTAMP")},
        **{"HUGEINT": "numeric(38,0)", "FLOAT": "real", "DOUBLE": "float8", "BLOB": "bytea", "UUID": "uuid"},
        **{TEXT: "text", "JSON": "text", INSTANT: "timestamptz", "INTERVAL": "interval"},
    }
    ordered: ClassVar = "whole|decimal|float|double|text|json|boolean|date|time|timestamp|instant|uuid|blob"
    rules: ClassVar = _RULES
    fence: ClassVar = "MATERIALIZED "
    barrier: ClassVar = " OFFSET '0'"
    """Without its quotes it is a cast, which rules out parallel workers."""
    enforces_keys: ClassVar = True

    def __init__(self, database: Host, holder: Holder, continued: Continued) -> None:
        super().__init__(database)
        self.holder, self.continued = holder, continued

    def text(self, sql: str) -> str:
        return f'(CAST({sql} AS text) COLLATE "C")'

    def matches(self, sql: str, pattern: str) -> str:
        return f"({sql} ~ {self.literal(f'^({pattern})$')})"

    def number(self, sql: str, places: int) -> str:
        return f"round(CAST({sql} AS numeric), {places})"

    def value_of(self, sql: str, column: Column) -> str:
        if column.type not in (TEXT, "JSON"):
            return sql
        if column.type == "JSON" or not column.native or _TEXT.fullmatch(column.native.type):
            return self.text(sql)
        # A cast to text may spell it otherwise than COPY does, as it drops the padding of a char(n).
        return self.text(f"CASE WHEN CAST({sql} AS text) IS NOT NULL THEN format('%s', {sql}) END")

    def holds(self, sql: str, column: Column) -> str | None:
        type = column.meant.type
        if column.native and family(type) == "decimal" and types.column_type(column.native.type) == TEXT:
            return types.holds_numeric(sql, type)
        return types.HOLDABLE.get(type.partition("(")[0], "").format(sql) or None

    def family_of(self, declared: str) -> str | None:
        if types.is_numeric(declared):
            return "decimal"
        type = types.column_type(declared)
        is_respelled = declared == "jsonb" or (type == TEXT and not _TEXT.fullmatch(declared))
        return None if is_respelled else family(type)

    def row_hash(self, values: Sequence[tuple[str, str]]) -> str:
        spelled = (
            f"trim_scale(CAST({sql} AS numeric))" if family(type) in ("whole", "decimal") else sql
            for sql, type in values
        )
        row = self.text(f"ROW({', '.join(spelled)})")
        return f"hashtextextended({row}, 0)"

    def data_fault(self, error: Exception) -> str | None:
        return error.diag.message_primary if isinstance(error, psycopg.DataError) else None

    def is_steady(self, session: PostgresSession, select: str) -> bool:
        """A run has one snapshot, so only what the query itself does can differ. Its plan shows that."""
        server = session.driver.info
        if server.server_version < 130000 or server.parameter_status("server_encoding") != "UTF8":
            raise Unlisted("that needs PostgreSQL 13 or later, and a database in UTF-8")
        (((plan,),),) = session.execute(f"EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {select}")
        steps = list(_steps(plan["Plan"]))
        text = str([{key: each for key, each in step.items() if key != "Plans"} for step in steps])
        called = [quoted or plain for quoted, plain in re.findall(r'(?:"([^"]+)"|([\w$]+))\(', text)]
        if _UNSTEADY_WORDS.search(text) or not all(_STEADY_STEPS.fullmatch(each["Node Type"]) for each in steps):
            return False
        return not (called and session.execute(catalog.UNSTEADY_FUNCTIONS, called))

    def enter(self, session: PostgresSession, remote: Remote) -> None:
        for scan in remote.scans:
            # For its locks, and its check that the snapshot still shows the tables.
            session.settle(scan, Schema(()), f"({self.database.selection(session, scan)[1]}) r", False)
        session.execute(
            f"SET LOCAL row_security = {'on' if any(each.visible_rows for each in remote.scans) else 'off'}"
        )

    @contextmanager
    def holding(self, remotes: Sequence[Remote], paths: Sequence[Names], bench: Workbench) -> Iterator[Holding]:
        """In the run's snapshot. The writes have a transaction of their own, which sees the targets as they are."""
        tables = [f'pg_temp."tod rows {secrets.token_hex(8)}"' for _ in remotes]
        with self.holder() as session:
            # Only CREATE TABLE AS gets parallel workers, but it would let a source's own SQL write.
            guarded = {table: each for table, each in zip(tables, remotes, strict=True) if _may_write(each)}
            for table, remote in zip(tables, remotes, strict=True):
                with self.computing(remote):
                    self.enter(session, remote)
                    rows = " WITH NO DATA" * (table in guarded)
                    session.execute(f"CREATE TEMPORARY TABLE {table} AS {self.statement(remote)}{rows}")
            session.execute("SET TRANSACTION READ ONLY")
            for table, remote in guarded.items():
                with self.computing(remote):
                    self.enter(session, remote)
                    session.execute(f"INSERT INTO {table} {self.statement(remote)}")
            with self.continued(session, tables) as writing, together(paths, nullcontext(writing)) as group:
                yield Holding(writing, tables, group)


def _may_write(remote: Remote) -> bool:
    return not remote.is_steady or any(each.where or each.query for each in remote.scans)


def _steps(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for each in plan.get("Plans", ()):
        yield from _steps(each)
