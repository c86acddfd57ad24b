"""A stage that is the open transaction: change the table itself, read it back, and only then commit."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from tod_dagster.connections.sql.fitting import TableFit, refuse_if_referred
from tod_dagster.connections.sql.removal import Removal
from tod_dagster.connections.sql.session import Session, Table
from tod_dagster.connections.sql.slices import check_slice, in_slice
from tod_dagster.connections.sql.state import State
from tod_dagster.connections.structure.construction import Construction
from tod_dagster.connections.writes import SKIP_TRIGGERS, Refused, Stage, Write, null_keys, repeated_key
from tod_dagster.engine.fingerprint import Fingerprint
from tod_dagster.engine.rows import Packed, Rows, Unpackable
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Message, Option, joined


class Transaction(Stage):
    def __init__(self, session: Session, write: Write, fit: TableFit) -> None:
        self.session, self.request, self.fit = session, write, fit
        self.path = self.staged_path()
        self.written = session.name(self.path)
        """A source that holds the rows written, as the target has them."""
        self.form: str | None = None
        """That of the rows, if they came packed."""
        self.expected: Fingerprint | None = None
        """That of the whole table, where nothing else shows what triggers made of appended rows."""
        self._appending: tuple[Table, str, Sequence[str]] | None = None
        """The table, and beside it rows with their columns, until they are applied."""
        self.removal: Removal | None = None
        self.builder = fit.builder(session) if fit.builder else None
        self.construction: Construction | None = None

    def places(self) -> dict[Names, Names]:
        """The tables that are written with this one, each with its path until then."""
        return {self.request.address.path: self.path}

    def staged_path(self) -> Names:
        return self.request.address.path

    def write(self, rows: Rows) -> None:
        table = self.shaped()
        rows = self.writable(table, rows)
        if key := self.appended_key(table, rows):
            self._appending = table, self.hold(table, rows, key), rows.schema.names
        else:
            self.put(table, rows)
            self.finish(table)
            self.complete()

    def complete(self) -> None:
        """For a table that is published alone."""
        if self.construction:
            self.construction.build(is_late=False)
            self.construction.build(is_late=True)
            self.construction.validate()

    def apply(self) -> None:
        if self._appending:
            (table, held, names), self._appending = self._appending, None
            self.session.insert(table, held, names)
            self.finish(table)

    def writable(self, table: Table, rows: Rows) -> Rows:
        """The rows without the columns that the table computes. The read-back still compares those."""
        if self.request.mode == "merge" and (computed := table.computed & set(self.fit.key)):
            raise TodError(
                f"{self.request.address} computes {listed(sorted(computed))}, so a merge cannot find rows by it. "
                "Name another key, or use the mode replace."
            )
        given = [index for index, name in enumerate(rows.schema.names) if name not in table.computed]
        if isinstance(rows, Packed):
            # Under the lock, since another type could take the same bytes, and give them back, as another value.
            self.form = self.session.packed_form(rows.schema.names, self.written)
            if self.form != rows.form or len(given) < len(rows.schema):
                raise Unpackable
        if len(given) == len(rows.schema):
            return rows
        schema = rows.schema.select([rows.schema.names[index] for index in given], "")
        return rows.map(schema, lambda batch: batch.select(given))

    def put(self, table: Table, rows: Rows) -> None:
        if self.request.mode == "merge":
            self.merge(table, rows)
        elif self.request.removed:
            held = self.hold(table, rows, ())
            self.remove()
            self.session.insert(table, held, rows.schema.names)
        elif self.fit.table is None:
            is_keyed = self.fit.key and not (self.request.design and self.request.design.is_premade)
            with (
                self.builder.loading() if self.builder else nullcontext(),
                self.session.key_deferred(self.path) if is_keyed else nullcontext(),
            ):
                self.session.load(self.session.name(self.path), rows)
        elif self.request.mode == "append":
            self.append(table, rows)
        else:
            # Again under the lock, in case rows or a foreign key have appeared since the fit.
            refuse_if_referred(self.session, self.request.address)
            if not self.request.slice:
                self.session.empty(self.path)
            elif self.session.has_rows(self.path, condition := self.sliced(table)):
                self.session.execute(f"DELETE FROM {self.session.name(self.path)} WHERE {condition}")
            self.session.load(self.session.name(self.path), rows)

    def sliced(self, table: Table) -> str:
        """The condition for the rows that a slice replaces. All that then meet it are read back."""
        check_slice(self.session, self.request, self.fit, table)
        condition = in_slice(self.session, self.request, self.fit, table)
        columns = self.session.column_list(self.fit.schema.names)
        self.written = f"(SELECT {columns} FROM {self.session.name(self.path)} WHERE {condition}) w"
        return condition

    def finish(self, table: Table) -> None:
        self.session.finish(self.request, table)
        if self.builder:
            self.builder.advance(self.fit)
        if self.removal and not self.removal.is_done():
            raise Refused(
                self.request.address,
                Message(
                    f"{self.request.address} would not lose and gain just the rows that it should. ", self._blame()
                ),
            )
        if self.expected and self.expected != self.added_to(Fingerprint(), self.session.name(self.path)):
            raise Refused(
                self.request.address,
                Message(f"Appending to {self.request.address} would change the values. ", self._blame()),
            )

    def _blame(self) -> str:
        if names := self.triggers():
            return Message(f"It fires the trigger {listed(names)}. Mend the values, or ", SKIP_TRIGGERS, ".")
        return "Look for a trigger on it, and remove that, or mend the values."

    @property
    def state(self) -> State:
        return State(self.session, self.request.address.path)

    def remember(self, name: str, fact: str) -> bool:
        return self.session.keeps_state and self.state.remember(name, fact)

    def recall(self, name: str) -> str | None:
        return self.state.recall(name) if self.session.keeps_state else None

    def triggers(self) -> list[str]:
        found = self.session.triggers(self.fit.table) if self.fit.table else []
        return [name for name in found if not self.request.skips(name)]

    def shaped(self) -> Table:
        """The table, locked, with the columns that the fit calls for."""
        self.session.lock(self.path, self.fit.table is not None)
        if self.fit.table is None:
            self.create()
        else:
            self.session.prepare(self.path, self.fit)
            self.builder.reshaping(self.fit, self.reshape) if self.builder else self.reshape()
        table = self.session.table(self.path)
        if not table:
            raise TodError(f"The source's own statement did not make {self.request.address}. ", self._refusals())
        return table

    def _refusals(self) -> str:
        reasons = (f"{each.kind} {each.name}: {each.reason}" for each in self.parts if each.outcome == "left out")
        remedy = Message("Install what it needs in the target, or use ", Option("migrate --structure", "tables"), ".")
        return joined(filter(None, (listed(reasons, 3), remedy)))

    def create(self) -> None:
        if self.fit.old_view and self.path == self.request.address.path:
            self.drop_view()
        if not (self.request.design and self.request.design.is_premade):
            self.session.prepare(self.path, self.fit)
        self.create_at(self.path)

    def create_at(self, path: Names) -> None:
        if not self.builder:
            self.session.create_table(path, self.fit)
            return
        self.builder.places = self.places()
        self.construction = Construction(self.builder, self.fit)
        self.parts = self.construction.parts
        self.construction.create()

    def drop_view(self) -> None:
        self.session.execute(f"DROP VIEW {self.session.name(self.request.address.path)}")

    def reshape(self) -> None:
        for landing in self.fit.added:
            self.session.add_column(self.path, landing.stored.name, landing.declared)
        for held in self.fit.relaxed:
            self.session.relax(self.path, held)
        for held, declared in self.fit.widened:
            nullable = held.nullable or held in self.fit.relaxed
            self.session.alter_column(self.path, replace(held, nullable=nullable), declared)

    def append(self, table: Table, rows: Rows) -> None:
        before = self.added_to(Fingerprint(), self.written) if self.session.may_alter_appended(table) else None
        self.written = self.session.append(table, rows)
        self.expected = before and self.added_to(before, self.written)

    def appended_key(self, table: Table, rows: Rows) -> tuple[str, ...]:
        """The key by which appended rows are found again, if they have one."""
        if self.request.mode != "append" or not self.fit.table or self.request.removed:
            return ()
        key = table.schema.key
        if key and set(key) <= set(rows.schema.names):
            return key
        if computed := table.computed & set(self.fit.schema.names):
            raise TodError(
                f"{self.request.address} computes {listed(computed)}, which an append cannot verify without the "
                "table's primary key. Leave that column out of the source."
            )
        return ()

    def added_to(self, found: Fingerprint, source: str) -> Fingerprint:
        as_text = Schema(tuple(Column(name, TEXT) for name in self.fit.schema.names))
        for batch in self.session.stream(as_text, source):
            found.add(batch.columns)
        return found

    def merge(self, table: Table, rows: Rows) -> None:
        held = self.hold(table, rows, self.fit.key)
        if self.request.prune:
            self.session.prune(table, held, self.fit.key)
        self.remove()
        self.session.merge(table, held, rows.schema.names, self.fit.key)

    def remove(self) -> None:
        if self.removal and not self.removal.is_empty:
            self.session.execute(self.removal.deletion())

    def hold(self, table: Table, rows: Rows, key: tuple[str, ...]) -> str:
        """Load the rows beside the table, and check their keys as the table would compare them."""
        session = self.session
        held = session.holding_table(table, rows.schema.names, key)
        session.load(held, rows)
        if self.request.removed:
            self.removal = Removal(session, table, self.request.removed(), key, held)
        if not key:
            self.written = held
            return held
        self.check_keys(held, key)
        if self.request.mode == "merge" and self.fit.table and not self.removal:
            session.study(held)
            self.tally = session.tally(session.name(self.path), held, rows.schema.names, key, self.request.prune)
        joined = f"{session.name(self.path)} t JOIN {held} s ON {session.same_key(key)}"
        self.written = f"(SELECT {session.column_list(self.fit.schema.names, 't.')} FROM {joined}) w"
        return held

    def check_keys(self, held: str, key: tuple[str, ...]) -> None:
        session = self.session
        for name in key:
            if nulls := session.execute(f"SELECT count(*) FROM {held} WHERE {session.quote(name)} IS NULL")[0][0]:
                raise null_keys(name, nulls)
        if repeated := session.repeated(held, key):
            raise repeated_key(key, repeated)

    def read_back(self) -> Rows:
        if self.form:
            batches = self.session.stream_packed(self.fit.schema.names, self.written)
            return Packed(self.fit.schema, batches, form=self.form)
        return Rows(self.fit.schema, self.session.stream(self.fit.schema, self.written))

    def count_back(self) -> int:
        return int(self.session.execute(f"SELECT count(*) FROM {self.written}")[0][0])

    def waiting(self) -> str | None:
        """The rows that are not applied yet."""
        return self._appending[1] if self._appending else None

    def count(self) -> int:
        """An append is asked before it is applied, as it may only repeat the last."""
        sources = filter(None, (self.session.name(self.path), self.waiting()))
        return sum(int(self.session.execute(f"SELECT count(*) FROM {each}")[0][0]) for each in sources)

    def publish(self) -> None:
        self.session.commit()
        self.after_commit()

    def after_commit(self) -> None:
        """The part of publishing that no transaction can hold."""
