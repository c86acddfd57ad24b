"""PostgreSQL through SQLAlchemy, whose reflection shows neither inheritance nor large objects."""

from collections.abc import Sequence
from typing import Any

from tod_dagster.connections.generic.session import GenericSession
from tod_dagster.connections.postgresql.types import column_type
from tod_dagster.connections.sql.session import Table
from tod_dagster.connections.writes import Write
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError, listed

_OWN_KIND = "Connect with a postgresql:// URL, without sqlalchemy+"


class GenericPostgreSQLSession(GenericSession):
    _changes_before: int | None = None

    def children(self, path: Names) -> list[tuple[str, str]]:
        """A partition's rows are read with its table's."""
        if not path:
            return super().children(path)
        partitions = self.execute(
            "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            f"WHERE relispartition AND nspname = {self.literal(path[0])}"
        )
        hidden = {name for (name,) in partitions}
        return [(name, kind) for name, kind in super().children(path) if name not in hidden]

    def described(self, column: Column, description: Sequence[Any]) -> Column:
        _, oid, _, _, digits, scale, *_ = description
        ((declared,),) = self.execute(f"SELECT format_type({int(oid)}, NULL)")
        if column.native and declared != "oid":
            return column
        declared += f"({digits},{scale})" if declared == "numeric" and digits and scale is not None else ""
        # Only reflection spells a type as a new table will report it.
        native = Native(self._kind if declared == "numeric" else "sqlalchemy", declared.upper())
        return Column(column.name, column_type(declared), native=native)

    def check_readable(self, scan: Scan, schema: Schema, source: str) -> None:
        if scan.visible_rows:
            return
        if scan.query:
            numbers = [(each.name,) for each in schema if each.native and each.native.type == "OID"]
        else:
            self._refuse_heirs(scan.address, "a copy of each would have those rows twice")
            numbers = self.execute(
                "SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
                f"WHERE attrelid = {self._oid(scan.address)} AND 'oid'::regtype IN (t.oid, typbasetype)"
            )
        for (name,) in numbers:
            objects = f"SELECT 1 FROM {source} JOIN pg_largeobject_metadata m ON m.oid = r.{self.quote(name)}"
            if name in schema.names and self.execute(self.limited(objects, 1)):
                raise TodError(
                    f"{scan.subject}: column {name} refers to large objects, and a copy would have only their "
                    f"numbers. Read a view that has lo_get({self.quote(name)}) in its place."
                )

    def check_writable(self, write: Write, table: Table) -> None:
        if write.mode != "append":
            self._refuse_heirs(write.address, "this write could change those")
        super().check_writable(write, table)

    def lock(self, path: Names, exists: bool) -> None:
        super().lock(path, exists)
        # A backend's counts can include its last transactions.
        self._changes_before = self._changes_to_others(path) if exists else None

    def triggers_changed_others(self, path: Names) -> bool:
        return self._changes_before is not None and self._changes_to_others(path) > self._changes_before

    def _changes_to_others(self, path: Names) -> int:
        own = f"{self.literal(self.name(path))}::regclass"
        ((count,),) = self.execute(
            "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_user_tables WHERE schemaname !~ '^pg_' "
            f"AND relid <> {own} AND relid NOT IN (SELECT relid FROM pg_partition_tree({own}))"
        )
        return int(count or 0)

    def _refuse_heirs(self, address: Address, harm: str) -> None:
        if heirs := self.execute(
            "SELECT relname FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid "
            f"WHERE inhparent = {self._oid(address)} AND NOT relispartition ORDER BY 1"
        ):
            names = listed(name for (name,) in heirs)
            raise TodError(f"{address} also shows the rows of {names}, by inheritance, and {harm}. {_OWN_KIND}.")

    def _oid(self, address: Address) -> str:
        return f"{self.literal(self.name(address.path))}::regclass"
