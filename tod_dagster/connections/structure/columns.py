"""What a column has besides its values: a length or an enum, a default, an identity, an expression, a comment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

from tod_dagster.connections.structure.model import Identity
from tod_dagster.connections.structure.parts import Part, Untranslatable
from tod_dagster.connections.structure.site import Site
from tod_dagster.connections.structure.values import Constant, NewUuid, Now, declared_length, family_of
from tod_dagster.engine.fit import Landing
from tod_dagster.engine.types import TEXT
from tod_dagster.project.errors import listed
from tod_dagster.project.messages import Message


class ColumnBuilder(Site):
    def refined(self, landings: Sequence[Landing]) -> list[Landing]:
        """With the lengths and the enums that another kind of database declares."""
        chosen = {*self.write.types, *self.design.declined}
        return [
            self._refined(each) if each.stored.type == TEXT and each.source.name not in chosen else each
            for each in landings
        ]

    def _refined(self, landing: Landing) -> Landing:
        native = landing.source.native
        if not native or native.type == landing.declared or self.is_same:
            return landing
        if family_of(landing.source) == "label":
            return self.as_enum(landing, native.labels)
        length = None if self.traits(landing).is_overlong else declared_length(landing.source)
        return self.with_length(landing, length) if length else landing

    def as_enum(self, landing: Landing, labels: Sequence[str]) -> Landing:
        return landing

    def with_length(self, landing: Landing, length: int) -> Landing:
        return landing

    def _of_column(self, landing: Landing) -> Iterator[tuple[Part, Callable[[Part], Part]]]:
        traits, native, column = self.traits(landing), landing.source.native, landing.stored.name

        def part(kind: str, original: str) -> Part:
            return Part(kind, landing.source.name, original, column=column)

        if traits.identity:
            yield (
                part("identity", f"next value {traits.identity.next}"),
                partial(self._identity, landing, traits.identity),
            )
        elif traits.generated:
            yield part("generated column", traits.generated), partial(self._generated, landing, traits.generated)
        elif traits.default:
            yield part("default", f"DEFAULT {traits.default}"), partial(self._default, landing, traits.default)
        if traits.on_update:
            yield part("ON UPDATE timestamp", f"ON UPDATE {traits.on_update}"), partial(self.on_update, landing)
        if native and not self.is_same and landing.source.name not in self.write.types:
            if family_of(landing.source) == "label":
                yield part("enum", listed(native.labels, 1000)), partial(self.enum, landing, native.labels)
            elif native.labels or native.type.startswith(("set(", "ENUM(")):
                kind = "set" if native.type.startswith("set(") else "enum"
                yield part(kind, native.type), lambda own: own.changed("It is text, which takes any value.")
            elif (length := declared_length(landing.source)) and traits.is_overlong:
                yield part("length", native.type), lambda own: own.changed("It has none, as some values are longer.")
            elif length:
                yield part("length", native.type), partial(self.length, landing, length)
        if traits.comment:
            yield part("comment", traits.comment), self.comment

    def _identity(self, landing: Landing, identity: Identity, part: Part) -> Part:
        shared = "It has a counter of its own, where the source shares one." if identity.is_shared else None
        grouped = "It counts through the table, where the source counts for each group of its key."
        return self.identity(landing, identity, part).changed(shared).changed(grouped if identity.is_grouped else None)

    def identity(self, landing: Landing, identity: Identity, part: Part) -> Part:
        raise Untranslatable("tod could not keep its counter ahead of the rows that later runs bring.")

    def _generated(self, landing: Landing, sql: str, part: Part) -> Part:
        from tod_dagster.connections.structure.expressions import Translator

        try:
            if self.write.mode == "merge" and landing.stored.name in self.fit.key:
                raise Untranslatable("A merge could not find rows by it.")
            if self.write.mode == "append" and not self.fit.key:
                raise Untranslatable("An append could not verify it without a primary key.")
            if not self.is_same:
                sql = Translator(self.design.dialect, self.dialect, self.columns).generated(sql, landing.source)
            return self.generated(landing, self.own(sql) if self.is_same else sql, part)
        except Untranslatable as reason:
            raise Untranslatable(Message(reason, " It is a plain column with the source's values.")) from None

    def generated(self, landing: Landing, expression: str, part: Part) -> Part:
        raise Untranslatable("tod makes none in this kind of database.")

    def _default(self, landing: Landing, sql: str, part: Part) -> Part:
        from tod_dagster.connections.structure.defaults import meaning

        if self.is_same:
            return replace(part, clause=f"DEFAULT {self.own_default(sql)}")
        match value := meaning(sql, self.design.dialect, landing.source):
            case None:
                spelled = "NULL"
            case Now():
                spelled = self.now(value)
            case NewUuid():
                spelled = self.new_uuid(landing)
            case _:
                spelled = self.constant(value, landing)
        return replace(part, clause=f"DEFAULT {spelled}")

    def own_default(self, sql: str) -> str:
        return sql

    def constant(self, value: Constant, landing: Landing) -> str:
        match value:
            case bool():
                return str(value).upper()
            case Decimal():
                return f"{value:f}"
            case bytes():
                return f"X'{value.hex()}'"
            case datetime() if family_of(landing.source) == "instant":
                # Every read is in UTC, so a source shows its instants so.
                return self.session.literal(str(value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)))
        return self.session.literal(str(value))

    def now(self, now: Now) -> str:
        if now.shape == "instant" or (now.shape == "timestamp" and not now.is_utc):
            return "CURRENT_TIMESTAMP"
        if now.shape == "date" and not now.is_utc:
            return "CURRENT_DATE"
        raise Untranslatable(f"{self.system} may read another clock.")

    def new_uuid(self, landing: Landing) -> str:
        raise Untranslatable(f"{self.system} has no random UUID that tod knows of.")

    def on_update(self, landing: Landing, part: Part) -> Part:
        raise Untranslatable("tod makes none in this kind of database.")

    def enum(self, landing: Landing, labels: Sequence[str], part: Part) -> Part:
        return part.changed("It is text, which takes any value and sorts by its letters.")

    def length(self, landing: Landing, length: int, part: Part) -> Part:
        return part if f"({length}" in landing.declared else part.changed("The column takes longer text.")

    def comment(self, part: Part) -> Part:
        subject = f"COLUMN {self.table}.{self.session.quote(part.column)}" if part.column else f"TABLE {self.table}"
        return replace(part, after=(f"COMMENT ON {subject} IS {self.session.literal(part.original)}",))
