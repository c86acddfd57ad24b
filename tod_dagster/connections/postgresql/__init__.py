"""PostgreSQL, through psycopg."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import PrivateAttr

from tod_dagster.connections.base import NeedsPassword, Snapshot, SnapshotLost
from tod_dagster.connections.change_log import ChangeLog
from tod_dagster.connections.reuse import borrowed
from tod_dagster.connections.sql.groups.publication import together
from tod_dagster.connections.sql.server import Server
from tod_dagster.connections.sql.session import Naming
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.model import Extra, Structure
from tod_dagster.connections.writes import ANOTHER_TYPE, Publication
from tod_dagster.engine.budget import interruptible
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Workbench
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.messages import Command, Message, joined

if TYPE_CHECKING:
    import psycopg

    from tod_dagster.connections.postgresql.session import PostgresSession
    from tod_dagster.connections.sql.warehouse import Warehouse
    from tod_dagster.engine.rows import Rows

# Values travel as text, so nothing that shapes that text, or picks rows, is left to the server's defaults.
_SETTINGS = {
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "postgres",
    "TimeZone": "'UTC'",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "array_nulls": "on",
    "quote_all_identifiers": "off",
    "standard_conforming_strings": "on",
    "gin_fuzzy_search_limit": "0",
    "row_security": "on",
    "client_min_messages": "error",
    "lock_timeout": "'60s'",
}
_TIMEOUTS = {"statement_timeout": 0, "idle_in_transaction_session_timeout": 0, "transaction_timeout": 170000}
"""Each with the first server version that has it."""
_WRITING = "BEGIN ISOLATION LEVEL READ COMMITTED"
_HOLDING = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_READING = f"{_HOLDING} READ ONLY"
_PASSING_STATES = ("08", "40001", "40P01", "53300", "55P03", "57P")
_LASTING_CAUSES = re.compile("authentication failed|does not exist|pg_hba|not permitted|permission denied|certificate")


def _answers(driver: "psycopg.Connection", statement: str = "SELECT") -> bool:
    import psycopg

    try:
        driver.execute(statement)
    except psycopg.Error:
        return False
    return True


def _interrupt_behind(error: BaseException) -> BaseException | None:
    """psycopg fails to clean up after a signal's exception. That would pass for a lost connection, and be retried."""
    earlier = error.__context__
    return _interrupt_behind(earlier) if isinstance(earlier, Exception | GeneratorExit) else earlier


def _reset(driver: "psycopg.Connection") -> bool:
    """Not while a COPY that was left unread still holds it."""
    status = driver.info.transaction_status.name
    return status == "IDLE" or (status != "ACTIVE" and _answers(driver, "ROLLBACK"))


class PostgreSQL(Server):
    kind: Literal["postgresql"] = "postgresql"

    schemes: ClassVar = ("postgresql", "postgres")
    packs: ClassVar = True
    removes_rows: ClassVar = True
    snapshots: ClassVar = "shared"
    publishes_groups: ClassVar = True
    levels: ClassVar = ("schema",)
    default_schema: ClassVar = "public"
    dialect: ClassVar = "postgres"
    naming: ClassVar = Naming(max_length=63, in_bytes=True)

    _instant: str = PrivateAttr("")
    """The snapshot that it reads in, if any."""

    @contextmanager
    def session(self, writing: bool = False, snapshot: str = "", timed: bool = False) -> Iterator["PostgresSession"]:
        """Only one that is `timed` keeps the timeouts of its role. In a snapshot, it writes only temporary tables."""
        import psycopg

        from tod_dagster.connections.postgresql.session import PostgresSession

        try:
            with (
                borrowed(f"{self._project.root}/{self.name}", self._connect, _answers, _reset) as driver,
                interruptible(driver.cancel_safe),
            ):
                self._begin(driver, _READING if not writing else _HOLDING if snapshot else _WRITING, timed)
                session = PostgresSession(driver, self._apart)
                if snapshot:
                    try:
                        driver.execute(f"SET TRANSACTION SNAPSHOT {session.literal(snapshot)}")
                    except (
                        psycopg.DataError,
                        psycopg.errors.UndefinedObject,
                        psycopg.errors.ObjectNotInPrerequisiteState,
                    ):
                        raise SnapshotLost(f"The run's first connection to {self.name} was lost") from None
                yield session
                # A pooler discards a connection whose client leaves in a transaction.
                _reset(driver)
        except psycopg.Error as error:
            raise _interrupt_behind(error) or self._explained(error, writing) from None

    def _begin(self, driver: "psycopg.Connection", start: str, timed: bool = False) -> None:
        """A pooler lends its connection to the server for one transaction, so nothing is set outside of that."""
        known = (name for name, since in _TIMEOUTS.items() if driver.info.server_version >= since)
        lifted = {name: "0" for name in known if not timed and name not in self.url}
        settings = (f"SET LOCAL {name} = {value}" for name, value in (lifted | _SETTINGS).items())
        driver.execute("; ".join([start, *settings]))

    @contextmanager
    def _continued(self, session: "PostgresSession", tables: Sequence[str]) -> Iterator["PostgresSession"]:
        """A writing session that follows another, and has its temporary tables until it ends.

        Each transaction ends in the message that begins the next, so that a pooler keeps the server's connection.
        """
        from tod_dagster.connections.postgresql.session import PostgresSession

        self._begin(session.driver, f"COMMIT; {_WRITING}")
        following = PostgresSession(session.driver, self._apart)
        following.inherited = tables
        try:
            yield following
        finally:
            if session.driver.info.transaction_status.name in ("INTRANS", "INERROR"):
                _answers(session.driver, f"ROLLBACK; DROP TABLE {', '.join(tables)}")

    @contextmanager
    def _apart(self) -> Iterator["psycopg.Connection"]:
        """Another transaction, which is committed when the block ends well."""
        with self._connect() as driver:
            self._begin(driver, _WRITING)
            yield driver

    def read(self, scan: Scan, limit: int | None = None, prove: bool = False) -> "Rows":
        if limit is None or self._reading:
            return super().read(scan, limit, prove)

        @contextmanager
        def glance() -> Iterator["PostgresSession"]:
            with self.session(timed=True) as session:
                session.only_describes = limit == 0
                yield session

        return self.reading_through(glance).read(scan, limit, prove)

    @contextmanager
    def snapshot(self, token: str = "") -> Iterator[Snapshot]:
        """Each read has a transaction of its own, so that its failure and its locks end with it."""
        with self.session(snapshot=token) as anchor:
            ((own,),) = anchor.execute("SELECT pg_export_snapshot()")
            reading = self.reading_through(lambda: self.session(snapshot=own))
            reading._instant = own
            yield Snapshot(reading, own)

    def warehouse(self) -> "Warehouse":
        from tod_dagster.connections.postgresql.warehouse import PostgresWarehouse

        return PostgresWarehouse(self, lambda: self.session(writing=True, snapshot=self._instant), self._continued)

    def publication(self, paths: Sequence[Names], bench: Workbench) -> AbstractContextManager[Publication]:
        return together(paths, self.session(writing=True))

    @property
    def builder(self) -> type[Builder]:
        from tod_dagster.connections.postgresql.builder import PostgresBuilder

        return PostgresBuilder

    def reflect(
        self, session: "PostgresSession", container: Names, names: Collection[str], is_whole: bool
    ) -> Structure:
        from tod_dagster.connections.postgresql.reflection import reflect

        return reflect(session, container[0], names, is_whole)

    def dump(self, containers: Collection[Names], kept: Collection[Names]) -> Sequence[Extra]:
        from tod_dagster.connections.postgresql.dump import dumped

        with self.session() as session:
            try:
                return dumped(session, self._options(), [schema for (schema,) in containers], kept)
            except TodError as error:
                raise TodError(f"{self.name}: {self.scrubbed(error)}") from None

    def packed_key(self, row: bytes, schema: Schema, columns: Sequence[str]) -> tuple[str, ...]:
        from tod_dagster.connections.postgresql.binary import key_of

        return key_of(row, schema, columns)

    def change_log(self, name: str) -> ChangeLog:
        from tod_dagster.connections.postgresql.slot import Slot

        return Slot(name, self.session, lambda: self._project.lock(f"slot {name}"))

    def _options(self) -> dict[str, Any]:
        from psycopg.conninfo import conninfo_to_dict

        given = conninfo_to_dict(re.sub("^[^:]+://", "postgresql://", self.url))
        defaults = {"connect_timeout": 10, "application_name": "tod", "keepalives_idle": 60}
        return {**defaults, **given, **self.secret_options(), "client_encoding": "UTF8"}

    def _connect(self) -> "psycopg.Connection":
        import psycopg

        options = self._options()
        try:
            # A prepared statement would stay behind in a pooler's connection.
            return psycopg.connect(psycopg.conninfo.make_conninfo(**options), autocommit=True, prepare_threshold=None)
        except psycopg.OperationalError as error:
            cause = self.scrubbed(str(error).splitlines()[0].rpartition("failed: ")[2]).removeprefix("FATAL: ")
            start = f"Cannot connect to {self.name} ({self.url}): {cause.rstrip('.')}."
            if "no password supplied" in cause:
                raise NeedsPassword(f"{start} Give one with ", Command("connect"), ".") from None
            if _LASTING_CAUSES.search(cause):
                raise TodError(
                    f"{start} Correct the user, password or database with ", Command("connect"), "."
                ) from None
            raise TransientError(f"{start} Check that the server is running at that host and port.") from None

    def _explained(self, error: "psycopg.Error", writing: bool) -> TodError:
        import psycopg

        state, report = error.sqlstate or "", error.diag
        cause = self.scrubbed(report.message_primary or str(error).splitlines()[0]).rstrip(".")
        if state.startswith(_PASSING_STATES) or (not state and isinstance(error, psycopg.OperationalError)):
            return TransientError(f"{self.name}: {cause}. Run it again once the server is reachable and free.")
        place = re.search(r"COPY .*?, line \d+, (column .*)", report.context or "", re.S)
        details = [
            self.scrubbed(part)[:200].rstrip(".") for part in (place and place[1], report.message_detail) if part
        ]
        remedy = {
            "42501": "Ask the database's owner to grant that right.",
            "53100": "Free some space on the server.",
            "57014": "If that is a timeout, raise it for this user, or read a faster view.",
            **dict.fromkeys(("22021", "22P05"), "The database's encoding and UTF-8 disagree here. Mend that text."),
        }
        if writing:
            remedy["22"] = Message("The target cannot hold this value. Mend it, or ", ANOTHER_TYPE, ".")
            remedy["23"] = "The rows break a rule of the target table. Mend them, or change that rule."
            remedy["0A000"] = "Change the table by hand, or write to another."
        else:
            remedy["22"] = "Mend that value, or the SQL that reads it."
            remedy["25006"] = "A source only reads, so leave out the function that writes."
        advice = remedy.get(state) or remedy.get(state[:2]) or report.message_hint or ""
        return TodError(
            joined(filter(None, (f"{self.name}: {cause}{''.join(f' ({each})' for each in details)}.", advice)))
        )
