"""What SQLAlchemy does not tell of a database. The defaults are the cautious ones, for a dialect not listed here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tod_dagster.connections.sql.session import Naming
from tod_dagster.engine.types import INSTANT, TEXT


@dataclass(frozen=True)
class Traits:
    sqlglot: str | None = None
    has_schemas: bool = True
    default_schema: str | None = None
    own_name: str | None = None
    """What its SQL calls the database, where the URL does not."""
    naming: Naming | None = None
    has_one_writer: bool = False

    settings: tuple[str, ...] = ()
    """Statements that start every session. `reading` follows them, unless it is to write."""
    reading: tuple[str, ...] = ()
    lock: str | None = None
    """The statement that keeps other writers from a table."""
    triggers: str | None = None
    """A query for a table's triggers, each with text that names its events. It gets the bare `table` and its `name`."""
    watches_triggers: bool = False
    """Whether its session can tell that they have changed another table."""
    hides_rows: str | None = None
    """A query that has a row if a policy filters the table of that SQL `name`."""
    row_security: str | None = None
    """A statement that turns such filters on, or off. Off, a query that one applies to fails, also through a view."""
    undoes_rows: bool = False
    """Whether a rollback is known to work. If not, tod tries one before it changes a table."""
    undoes_ddl: bool = False
    keeps_order: bool = True
    """Whether a plain SELECT keeps the order of its subquery's rows."""
    joins_by_hash: bool = False
    """Whether a merge is fast without an index."""
    own_key: str | None = None
    """A column for tod's working tables, where a server can require a primary key of every table."""

    as_text: str | None = None
    """A value as its exact text, with dates in ISO 8601. Without it, the driver's own values are taken."""
    takes_text: tuple[str, ...] = ()
    """The starts of the names of the types that are sent as text, as the driver would cut or refuse them."""
    as_real: str = "{}"
    single: str | None = None
    """The name of the type of 4-byte floats."""
    with_offset: str | None = None
    """The name of the type of timestamps that keep each value's own offset."""
    has_narrow_integers: bool = False
    key_characters: int = 450
    """How much text a key holds, or 0 if its columns need no length."""
    text_rule: str = ""
    """Follows the type of a new table's text, where the default would not hold every character."""
    types: Mapping[str, str] = field(default_factory=dict)
    """The types that new columns get, where SQLAlchemy's choice would lose something."""
    casts: Mapping[str, str] = field(default_factory=lambda: {"DATE": "DATE", "DOUBLE": "DOUBLE", "FLOAT": "DOUBLE"})
    """What a query's CAST gives, by sqlglot's name for its type. Integers, decimals and text are alike everywhere."""


_TEMPORAL = ("DATE", "TIME")
_MYSQL = Traits(
    sqlglot="mysql",
    has_schemas=False,
    naming=Naming(max_length=64, blind_columns=True, blind_tables=True),
    settings=(
        "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', "
        f"sql_select_limit = {2**64 - 1}, sql_auto_is_null = 0, group_concat_max_len = {2**30}",
    ),
    own_key="`tod row` bigint AUTO_INCREMENT PRIMARY KEY",
    reading=("START TRANSACTION READ ONLY",),
    triggers=(
        "SELECT trigger_name, event_manipulation FROM information_schema.triggers "
        "WHERE event_object_schema = database() AND event_object_table = {table}"
    ),
    watches_triggers=True,
    as_text="CAST({} AS CHAR)",
    takes_text=_TEMPORAL,
    as_real="{} * 1e0",
    single="FLOAT",
    has_narrow_integers=True,
    key_characters=768,
    text_rule=" COLLATE utf8mb4_bin",
    types={TEXT: "LONGTEXT", "BLOB": "LONGBLOB", "BOOLEAN": "BOOL", "TIME": "TIME(6)", "TIMESTAMP": "DATETIME(6)"},
)

TRAITS = {
    "mssql": Traits(
        sqlglot="tsql",
        default_schema="dbo",
        naming=Naming(max_length=128, blind_columns=True, blind_tables=True),
        settings=(
            "SET XACT_ABORT, ANSI_WARNINGS, ANSI_NULLS, ANSI_PADDING, QUOTED_IDENTIFIER, ARITHABORT ON",
            "SET DATEFORMAT ymd",
            "SET TEXTSIZE 2147483647",
            "SET LOCK_TIMEOUT 60000",
        ),
        keeps_order=False,
        lock="SELECT TOP 1 1 FROM {} WITH (TABLOCKX, HOLDLOCK)",
        triggers=(
            "SELECT t.name, e.type_desc FROM sys.triggers t JOIN sys.trigger_events e ON e.object_id = t.object_id "
            "WHERE t.parent_id = OBJECT_ID({name}) AND t.is_disabled = 0"
        ),
        hides_rows=(
            "IF OBJECT_ID('sys.security_predicates') IS NOT NULL "
            "SELECT 1 FROM sys.security_predicates f JOIN sys.security_policies p ON p.object_id = f.object_id "
            "WHERE f.target_object_id = OBJECT_ID({name}) AND f.predicate_type = 0 AND p.is_enabled = 1"
        ),
        undoes_rows=True,
        undoes_ddl=True,
        joins_by_hash=True,
        as_text="CAST({} AS NVARCHAR(max))",
        takes_text=_TEMPORAL,
        single="REAL",
        with_offset="DATETIMEOFFSET",
        has_narrow_integers=True,
        types={
            TEXT: "NVARCHAR(max)",
            "BLOB": "VARBINARY(max)",
            "UUID": "NVARCHAR(36)",
            "DOUBLE": "FLOAT(53)",
            "DATE": "DATE",
            "TIME": "TIME",
            "TIMESTAMP": "DATETIME2",
            INSTANT: "DATETIMEOFFSET",
        },
    ),
    "postgresql": Traits(
        sqlglot="postgres",
        default_schema="public",
        naming=Naming(max_length=63, in_bytes=True),
        settings=(
            "SET LOCAL DateStyle = 'ISO, YMD'",
            "SET LOCAL TIME ZONE 'UTC'",
            "SET LOCAL extra_float_digits = 3",
            "SET LOCAL standard_conforming_strings = on",
        ),
        reading=("SET TRANSACTION READ ONLY",),
        lock="LOCK TABLE {} IN EXCLUSIVE MODE",
        triggers=(
            "SELECT tgname, CASE WHEN tgtype & 8 > 0 THEN 'DELETE' ELSE '' END FROM pg_trigger "
            "WHERE tgrelid = {name}::regclass AND NOT tgisinternal AND tgenabled <> 'D'"
        ),
        watches_triggers=True,
        hides_rows="SELECT 1 WHERE row_security_active({name}::regclass)",
        row_security="SET LOCAL row_security = {}",
        undoes_rows=True,
        undoes_ddl=True,
        joins_by_hash=True,
        as_text="CAST({} AS TEXT)",
        takes_text=_TEMPORAL,
        single="REAL",
        has_narrow_integers=True,
        key_characters=0,
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": Traits(
        sqlglot="sqlite",
        own_name="main",
        has_schemas=False,
        naming=Naming(blind_columns=True, blind_tables=True),
        has_one_writer=True,
        key_characters=0,
        reading=("PRAGMA query_only = ON",),
        triggers=(
            "SELECT name, upper(sql) FROM sqlite_master WHERE type = 'trigger' AND tbl_name = {table} COLLATE NOCASE"
        ),
        watches_triggers=True,
        undoes_rows=True,
        takes_text=(*_TEMPORAL, "DECIMAL", "UBIGINT"),
    ),
    "oracle": Traits(
        sqlglot="oracle",
        settings=(
            "ALTER SESSION SET TIME_ZONE = '+00:00'",
            "ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN' NLS_NUMERIC_CHARACTERS = '.,'",
        ),
        reading=("SET TRANSACTION READ ONLY",),
        single="BINARY_FLOAT",
        casts={},
        with_offset="TIMESTAMP WITH TIME ZONE",
        types={"DOUBLE": "BINARY_DOUBLE", "TIMESTAMP": "TIMESTAMP", INSTANT: "TIMESTAMP WITH TIME ZONE"},
    ),
}
