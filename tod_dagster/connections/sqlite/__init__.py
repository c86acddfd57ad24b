"""SQLite, through the standard library."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import ClassVar, Literal

from tod_dagster.connections.base import Snapshot, SnapshotLost
from tod_dagster.connections.sql.embedded import Embedded
from tod_dagster.connections.sql.groups.publication import together
from tod_dagster.connections.sql.session import Naming, Session
from tod_dagster.connections.sqlite.collations import Collations
from tod_dagster.connections.sqlite.session import SQLiteSession
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.model import Structure
from tod_dagster.connections.writes import Publication
from tod_dagster.engine.budget import interruptible
from tod_dagster.engine.spool import Workbench
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, TransientError

_WAIT_SECONDS = 300
_WRITE_CACHE_KB = 200_000
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some space.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space.",
    sqlite3.SQLITE_NOTADB: "Check the connection's path.",
    sqlite3.SQLITE_CANTOPEN: "Check the connection's path, and your rights to that file and its folder.",
    sqlite3.SQLITE_READONLY: "Check your right to write that file and its folder.",
    sqlite3.SQLITE_CONSTRAINT: "The rows break a rule of the target table. Mend them, or change that rule.",
}
_WORDED = {
    "Could not decode": "Mend that text, or read a view that casts the column to BLOB.",
    "no such module": "Only the program that has that extension can read the table. Leave it out.",
}


class SQLite(Embedded):
    kind: Literal["sqlite"] = "sqlite"

    schemes: ClassVar = ("sqlite", "sqlite3")
    removes_rows: ClassVar = True
    snapshots: ClassVar = "own"
    publishes_groups: ClassVar = True
    naming: ClassVar = Naming(blind_columns=True, blind_tables=True)
    dialect: ClassVar = "sqlite"

    @property
    def own_name(self) -> str:
        return "main"

    @contextmanager
    def session(self, writing: bool = False, enforcing: bool = True) -> Iterator[SQLiteSession]:
        """`enforcing` is whether SQLite itself checks foreign keys, and carries out their cascades."""
        is_new = not self.file.exists()
        # Not mode=ro, which could not roll back what a killed writer left. A file that is not there yet reads as empty.
        uri = "file::memory:" if is_new and not writing else f"{self.file.as_uri()}?mode={'rwc' if writing else 'rw'}"
        with (
            self._explaining(),
            closing(
                sqlite3.connect(uri, uri=True, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            ) as driver,
            interruptible(driver.interrupt),
        ):
            if is_new and writing:
                # Under a write-ahead log, readers and the writer never wait for each other.
                driver.execute("PRAGMA journal_mode = WAL")
            # Without one, readers wait from the moment that a write outgrows the cache.
            driver.execute(f"PRAGMA cache_size = -{_WRITE_CACHE_KB if writing else 2000}")
            driver.execute(f"PRAGMA foreign_keys = {enforcing}" if writing else "PRAGMA query_only = ON")
            driver.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield SQLiteSession(driver, Collations(driver))

    @contextmanager
    def snapshot(self, token: str = "") -> Iterator[Snapshot]:
        @contextmanager
        def reading() -> Iterator[Session]:
            with self._explaining():
                if not held.driver.in_transaction:
                    raise SnapshotLost(f"A fault ended the run's transaction in {self.name}")
                yield SQLiteSession(held.driver, held.collations)

        with self.session() as held:
            # The transaction begins with its first read.
            held.children(())
            yield Snapshot(self.reading_through(reading))

    def publication(self, paths: Sequence[Names], bench: Workbench) -> AbstractContextManager[Publication]:
        return together(paths, self.session(writing=True, enforcing=False))

    @property
    def builder(self) -> type[Builder]:
        from tod_dagster.connections.sqlite.builder import SQLiteBuilder

        return SQLiteBuilder

    def reflect(self, session: SQLiteSession, container: Names, names: Collection[str], is_whole: bool) -> Structure:
        from tod_dagster.connections.sqlite.reflection import reflect

        return reflect(session, names)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise TransientError(f"{self.name}: another program holds the database. Run it again later.") from None
            remedy = next((each for words, each in _WORDED.items() if words in str(error)), _REMEDIES.get(code, ""))
            raise TodError(f"{self.name} ({self.path}): {error}. {remedy}".strip()) from None
