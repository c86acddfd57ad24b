"""A DuckDB database file."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import ClassVar, Literal

import duckdb

from tod_dagster.connections.base import Snapshot
from tod_dagster.connections.duckdb.opening import opened
from tod_dagster.connections.duckdb.session import DuckDBSession
from tod_dagster.connections.sql.embedded import Embedded
from tod_dagster.connections.sql.session import Naming, Session
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.model import Structure
from tod_dagster.engine.sql.database import reason
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError

_REMEDIES = {
    "not a valid DuckDB database": "Check the connection's path.",
    "Loading external extensions": "tod loads none. If this is a SQLite database, connect it as sqlite:///.",
    "Permission denied": "Check your rights to that file and its folder.",
    "No space left": "Free some space.",
    "File too large": "Free some space, or raise the limit on a file's size.",
    "Out of Memory Error": "Raise memory in tod.yaml. The index of a primary key must fit in it.",
    "Constraint Error": "The rows break a rule of the target table. Mend them, or change that rule.",
    "Conversion Error": "Mend the value, or give the column another type.",
    "Permission Error": "tod lets a database read no file but its own. Make a table of that data.",
    "Cannot change the type": "Change the table by hand, or write to another.",
}


class DuckDB(Embedded):
    kind: Literal["duckdb"] = "duckdb"

    schemes: ClassVar = ("duckdb",)
    levels: ClassVar = ("schema",)
    default_schema: ClassVar = "main"
    dialect: ClassVar = "duckdb"
    removes_rows: ClassVar = True
    snapshots: ClassVar = "own"
    naming: ClassVar = Naming(blind_columns=True, blind_tables=True)

    @property
    def own_name(self) -> str:
        return self.file.name.partition(".")[0]

    @contextmanager
    def session(self, writing: bool = False) -> Iterator[Session]:
        try:
            with opened(self.file, self.name, self._project, writing) as driver:
                driver.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
                driver.execute("BEGIN" if writing else "BEGIN TRANSACTION READ ONLY")
                with closing(DuckDBSession(driver)) as session:
                    yield session
        except duckdb.Error as error:
            remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in str(error)), "")
            cause = reason(error).partition(" Possible solutions")[0].rstrip(".")
            raise TodError(f"{self.name} ({self.path}): {cause[:300]}. {remedy}".strip()) from None

    @contextmanager
    def snapshot(self, token: str = "") -> Iterator[Snapshot]:
        """Nobody can write the file while a reader has it open."""
        with self.session():
            yield Snapshot(self)

    @property
    def builder(self) -> type[Builder]:
        from tod_dagster.connections.duckdb.structure import DuckDBBuilder

        return DuckDBBuilder

    def reflect(self, session: DuckDBSession, container: Names, names: Collection[str], is_whole: bool) -> Structure:
        from tod_dagster.connections.duckdb.structure import reflect

        return reflect(session, container[0], names)
