"""MariaDB and MySQL through SQLAlchemy."""

from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tod_dagster.connections.generic.session import GenericSession
from tod_dagster.connections.generic.traits import Traits
from tod_dagster.connections.mysql import charsets, subqueries
from tod_dagster.connections.mysql.counters import CHANGE_COUNTERS
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query


class GenericMySQLSession(GenericSession):
    def __init__(self, driver: sa.Connection, traits: Traits, writing: bool) -> None:
        self._other_statements = self._changes_before = 0
        super().__init__(driver, traits, writing)
        ((self._thread, version, *in_use),) = self.execute(
            "SELECT connection_id(), version(), @@character_set_client, @@character_set_results"
        )
        if set(in_use) != {"utf8mb4"}:
            raise TodError(
                "The connection's character set is not utf8mb4, so text could lose characters. "
                "Take the option that sets it out of the URL."
            )
        if "mariadb" in version.lower():
            self.execute("SET system_versioning_asof = DEFAULT")

    def interrupt(self) -> None:
        with self.driver.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {self._thread}")

    def sending(self, driver: sa.Connection, cursor: Any, statement: str, *rest: object) -> None:
        self._other_statements += not statement.startswith(("INSERT", "UPDATE", "DELETE"))

    def lock(self, path: Names, exists: bool) -> None:
        self._changes_before = self._changes_by_triggers()

    def triggers_changed_others(self, path: Names) -> bool:
        return self._changes_by_triggers() > self._changes_before

    def _changes_by_triggers(self) -> int:
        """Questions counts the statements that were sent, however the driver split them. The rest also a trigger's."""
        found = self.execute(f"SHOW SESSION STATUS WHERE variable_name IN ('Questions', {CHANGE_COUNTERS})")
        counts = {name: int(count) for name, count in found}
        sent = counts.pop("Questions") - self._other_statements
        return sum(counts.values()) - sent

    def check_readable(self, scan: Scan, schema: Schema, source: str) -> None:
        for name, charset in self._charsets(scan, schema, source):
            if name in schema.names and charset and charset not in charsets.EXACT:
                column = self.quote(name)
                lossy = f"SELECT hex(left({column}, 100)) FROM {source} WHERE {charsets.loses_characters(column)}"
                if lost := self.execute(self.limited(lossy, 1)):
                    raise charsets.unreadable(scan.address, name, charset, lost[0][0])

    def _charsets(self, scan: Scan, schema: Schema, source: str) -> list[tuple[Any, ...]]:
        if scan.query:
            (found,) = self.execute(subqueries.about_types("charset", list(map(self.quote, schema.names)), source))
            return list(zip(schema.names, found, strict=True))
        return self.execute(
            "SELECT column_name, character_set_name FROM information_schema.columns "
            f"WHERE table_schema = database() AND table_name = {self.literal(scan.address.name)}"
        )

    def keeping_order(self, select: str, query: "Query") -> str:
        return subqueries.in_order(select, query)

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def make_temporary(self, name: str, columns: str, source: str) -> None:
        super().make_temporary(f"{name} ({self.traits.own_key})", columns, source)
