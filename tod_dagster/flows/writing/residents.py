"""A write of rows that the target's own database computes. They are staged and verified there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tod_dagster.connections.sql.session import Session
from tod_dagster.connections.sql.transaction import Transaction
from tod_dagster.connections.sql.warehouse import Warehouse
from tod_dagster.connections.writes import Publication, Stage
from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.fingerprint import Fingerprint
from tod_dagster.engine.fit import Fit, Landing
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.rows import Resident, Rows
from tod_dagster.engine.schema import Native, Schema
from tod_dagster.engine.slice import Slice
from tod_dagster.engine.types import TEXT
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.verification import changed_values, same_count
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError, excerpt

Values = Sequence[tuple[str, str]]
"""The SQL and the type of some columns."""


@dataclass(frozen=True)
class Held:
    """A result that no longer changes, and waits in its database."""

    warehouse: Warehouse
    session: Session
    remote: Remote
    source: str
    is_ordered: bool

    @property
    def rows(self) -> Rows:
        """For its schema and its notices."""
        return Rows(self.remote.schema, iter(()), list(self.remote.notices))

    @property
    def algorithm(self) -> str:
        """That of its fingerprint."""
        return self.warehouse.database.kind

    def write(self, fit: Fit, stage: Stage, is_hashed: bool) -> Fingerprint:
        try:
            for landing in fit.landings:
                self.warehouse.check_landing(landing)
        except Unlisted as reason:
            raise TodError(f"The target has just changed: {reason}. Run again.") from None
        given = self._given(fit.landings)
        values = {name: sql for name, (sql, _) in zip(fit.schema.names, given, strict=True)}
        order = self.remote.view.order_by if self.is_ordered else ""
        stage.write(Resident(fit.schema, iter(()), source=self.source, order_by=order, values=values))
        return self._fingerprint(self.session, self.source, given if is_hashed else ())

    def check_slice(self, slice: Slice, target: Address) -> None:
        """Only the values that could lie outside it are read."""
        (column,) = self.remote.schema.select([slice.column], "")
        name = self.warehouse.place(self.remote.schema.names.index(column.name))
        ends = (f"(SELECT {name} FROM {self.source} ORDER BY 1 {way} NULLS FIRST LIMIT 1)" for way in ("ASC", "DESC"))
        select = f"SELECT DISTINCT {name} FROM {self.source}" if column.type == TEXT else " UNION ALL ".join(ends)
        own = Schema((replace(column, name=name.strip('"')),))
        batches = (each.rename_columns([column.name]) for each in self.session.stream(own, f"({select}) r"))
        for _ in slice.only(Rows(Schema((column,)), batches), str(target)).data:
            pass

    def verify(self, stage: Stage, fit: Fit, expected: Fingerprint) -> None:
        assert isinstance(stage, Transaction)
        session, given, stored = stage.session, self._given(fit.landings), self._stored(fit.landings)
        found = self._fingerprint(session, stage.written, stored)
        same_count(stage, expected.rows, found.rows)
        if found == expected:
            return
        differing = [
            at
            for at, (ours, theirs) in enumerate(zip(given, stored, strict=True))
            if self._fingerprint(session, self.source, [ours]) != self._fingerprint(session, stage.written, [theirs])
        ]

        def example(at: int) -> tuple[str | None, str | None]:
            sides = self._sides([given[at]], stage.written, [stored[at]], is_shown=True)
            odd = (f"SELECT shown FROM ({sides}) s WHERE ours {sign} theirs ORDER BY 1 LIMIT 1" for sign in "><")
            lost, gained = (excerpt(rows[0][0]) if (rows := session.execute(each)) else None for each in odd)
            return lost, gained

        raise changed_values(stage, fit, differing, example)

    def count_in(self, table: Names, landings: Sequence[Landing]) -> int:
        """How many of its rows a table has, in these columns."""
        sides = self._sides(self._given(landings), self.session.name(table), self._stored(landings))
        return int(self.session.execute(f"SELECT sum(least(ours, theirs)) FROM ({sides}) s")[0][0] or 0)

    def _given(self, landings: Sequence[Landing]) -> Values:
        places = {name: at for at, name in enumerate(self.remote.schema.names)}
        return [(self.warehouse.place(places[each.source.name]), each.source.type) for each in landings]

    def _stored(self, landings: Sequence[Landing]) -> Values:
        kind = self.warehouse.database.kind
        columns = (replace(each.stored, native=Native(kind, each.declared)) for each in landings)
        return [(self.warehouse.value_of(self.session.quote(each.name), each), each.type) for each in columns]

    def _fingerprint(self, session: Session, source: str, values: Values) -> Fingerprint:
        total = f"sum({self.warehouse.row_hash(values)})" if values else "0"
        ((rows, found),) = session.execute(f"SELECT count(*), {total} FROM {source}")
        return Fingerprint(int(rows), (int(found),) if rows and values else ())

    def _sides(self, given: Values, other: str, stored: Values, is_shown: bool = False) -> str:
        """For each row that either has, how often each has it."""
        both = " UNION ALL ".join(
            f"SELECT {self.warehouse.row_hash(values)} AS h, {is_ours} AS side, "
            f"CAST({values[0][0] if is_shown else 'NULL'} AS VARCHAR) AS shown FROM {source}"
            for is_ours, source, values in ((1, self.source, given), (0, other, stored))
        )
        return f"SELECT min(shown) AS shown, sum(side) AS ours, sum(1 - side) AS theirs FROM ({both}) b GROUP BY h"


@contextmanager
def holding(run: Run, plans: Sequence[Plan], paths: Sequence[Names]) -> Iterator[tuple[Publication, list[Held]]]:
    """Compute these plans in their one database, for a write to the tables at the paths."""
    remotes = [plan.remote for plan in plans if plan.remote]
    warehouse = run.sources.connection(remotes[0].connection).warehouse()
    assert warehouse
    with warehouse.holding(remotes, paths, run.bench) as held:
        each = zip(remotes, held.sources, (plan.ordered for plan in plans), strict=True)
        yield held.publication, [Held(warehouse, held.session, *own) for own in each]
