"""The statements that give a new table its source's structure, and the reasons where there are none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import pyarrow as pa

from tod_dagster.connections.sql.session import Session
from tod_dagster.connections.structure.columns import ColumnBuilder
from tod_dagster.connections.structure.model import Extra
from tod_dagster.connections.structure.parts import Part, Untranslatable
from tod_dagster.connections.structure.rules import RuleBuilder
from tod_dagster.engine.fit import Fit
from tod_dagster.project.address import Names
from tod_dagster.project.messages import Message, Option


class Builder(ColumnBuilder, RuleBuilder):
    """The methods are standard SQL, for a database that publishes each table alone. A kind overrides what differs."""

    def parts(self, fit: Fit) -> list[Part]:
        self.fit, design, relation = fit, self.design, self.relation
        self.columns = {each.source.name: (each, self.traits(each)) for each in fit.landings}
        whole = [self.extra(each) for each in design.extras]
        if design.is_premade:
            return whole
        if relation.view:
            view = Part("view", design.source[-1], relation.view.query or "")
            own = (
                Part(each.kind, each.name, each.sql or "").left_out("It needs the view.") for each in relation.extras
            )
            return [view.left_out(f"{design.view_fault} It becomes a table."), *own]
        makers: list[tuple[Part, Callable[[Part], Part]]] = [
            *(each for landing in fit.landings for each in self._of_column(landing)),
            *((Part(each.kind, each.name, each.sql), partial(self.index, each)) for each in relation.indexes),
            *(
                (Part("check", each.name, f"CHECK ({each.condition})"), partial(self.check, each))
                for each in relation.checks
            ),
            *(
                (Part("foreign key", each.name, each.sql), partial(self._reference, each))
                for each in relation.references
            ),
        ]
        if relation.comment:
            makers.append((Part("comment", design.source[-1], relation.comment), self.comment))
        made = [self._made(part, maker) for part, maker in makers]
        return [*made, *self._comparisons(), *map(self.extra, relation.extras), *whole]

    def creation(self, parts: Sequence[Part]) -> str | None:
        """None if the parts themselves make the table."""
        clauses: dict[str, str] = {}
        for part in (each for each in parts if each.column and each.clause):
            clauses[str(part.column)] = f"{clauses.get(str(part.column), '')} {part.clause}"
        rules = [each.clause for each in parts if each.clause and not each.column]
        return self.session.creation(self.path, self.fit, clauses, rules)

    def around(self) -> list[str]:
        """What the session makes by itself for a new table, to be shown with the rest."""
        return []

    def refusal(self, statements: Sequence[str]) -> str | None:
        """Run them, or else change nothing and give the database's words. A passing fault is raised."""
        try:
            with self.attempt():
                for statement in statements:
                    self.session.create(statement)
        except Exception as error:
            if words := self.objection(error):
                return words
            raise
        return None

    def attempt(self) -> AbstractContextManager[object]:
        """A block after whose failure the transaction goes on."""
        return nullcontext()

    def objection(self, error: Exception) -> str | None:
        """The database's words, if it would say the same another time."""
        return None

    def loading(self) -> AbstractContextManager[object]:
        """The block in which a new table gets its rows."""
        return nullcontext()

    def after_rows(self) -> None:
        pass

    def withdraw(self, part: Part) -> bool:
        """Take a clause out of the new table's definition, if that can be done."""
        return False

    def reshaping(self, fit: Fit, reshape: Callable[[], None]) -> None:
        """Change the columns of an existing table, with what tod made that depends on them."""
        reshape()

    def advance(self, fit: Fit) -> None:
        """After any write: move identities and sequences to where the source's are, if that is further."""

    def extra(self, extra: Extra) -> Part:
        part = Part(extra.kind, extra.name, extra.sql or "")
        if not extra.sql:
            return part.left_out("The source's user may not see it.")
        if self.design.level != "all":
            return part.left_out(
                Message("Only ", Option("migrate --structure", "all"), " carries it, between databases of one kind.")
            )
        if extra.is_clause:
            return part
        return replace(part, before=(extra.sql,)) if extra.is_early else replace(part, after=(extra.sql,), is_late=True)

    # Views

    def query(self) -> str:
        """That of the source's view, over the copies."""
        from tod_dagster.connections.structure.queries import query_of, text_of, translated

        design, view = self.design, self.relation.view
        assert view and view.query
        if self.is_same and all(
            path == copy.path and all(self.stored_in(copy, name) == name for name in copy.schema.names)
            for path, copy in design.copies.items()
        ):
            return text_of(view.query, self.dialect)
        query = query_of(view.query, design.dialect)
        return translated(query, design.source, (design.dialect, self.dialect), design.copies, self.stored_in)

    def view_parts(self, fit: Fit, query: str) -> list[Part]:
        parts = [self.view(fit, query), *map(self.extra, self.relation.extras)]
        if self.relation.comment:
            parts.append(self._made(Part("comment", self.design.source[-1], self.relation.comment), self.view_comment))
        return parts

    def view_comment(self, part: Part) -> Part:
        raise Untranslatable("tod gives none to a view here.")

    def view(self, fit: Fit, query: str) -> Part:
        view = self.relation.view
        assert view
        statement = f"CREATE VIEW {self.table} ({self.session.column_list(fit.schema.names)}) AS {query}"
        part = Part("view", self.design.source[-1], view.query or "", after=(statement,))
        return part.changed("It has no CHECK OPTION." if view.check_option else None)

    def replacing(self, statements: Sequence[str], exists: bool) -> Sequence[str]:
        """Those that make a view, for when it may have an older self."""
        return [f"DROP VIEW {self.table}", *statements] if exists else statements

    def watching(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Those of a query that may fail on a value."""
        try:
            yield from batches
        except Exception as error:
            if words := self.objection(error):
                raise Untranslatable(f"Its query fails in the target: {words.rstrip('.')[:200]}.") from None
            raise

    @classmethod
    def view_text(cls, session: Session, path: Names) -> str | None:
        """As the database keeps it, which shows whether someone has changed it."""
        return next((each.sql for each in session.definitions().found if each.is_view and each.path == path), None)
