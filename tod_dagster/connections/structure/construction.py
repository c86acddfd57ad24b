"""Carrying out a new table's parts: what the target refuses is left out, and rows that break a rule stop the write."""

from collections.abc import Callable

from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.parts import Part, Script
from tod_dagster.connections.writes import Refused
from tod_dagster.engine.fit import Fit
from tod_dagster.project.errors import excerpt, listed
from tod_dagster.project.messages import Code, Message, Option


class Construction:
    def __init__(self, builder: Builder, fit: Fit) -> None:
        self.builder, self.session = builder, builder.session
        self.parts = builder.parts(fit)

    def statements(self) -> Script:
        early, late = (
            [statement for each in self.parts if each.is_late == is_late for statement in each.after]
            for is_late in (False, True)
        )
        first = [
            *self.builder.around(),
            *(statement for each in self.parts for statement in each.before),
            *filter(None, [self.builder.creation(self.parts)]),
        ]
        return Script([*first, *early], late)

    def create(self) -> None:
        self._each(lambda part: part.unless(self.builder.refusal(part.before)) if part.before else part)
        creation = self.builder.creation(self.parts)
        if creation and self.builder.refusal([creation]):
            self._leave_out_refused_clauses()
            if self.builder.refusal([plainer := str(self.builder.creation(self.parts))]):
                # No part is at fault, and the session knows how to word that.
                self.session.create(plainer)

    def _leave_out_refused_clauses(self) -> None:
        builder, taken = self.builder, list[Part]()

        def tried(part: Part) -> Part:
            if not part.clause:
                return part
            if refusal := builder.refusal([str(builder.creation([*taken, part])), f"DROP TABLE {builder.table}"]):
                return part.unless(refusal)
            taken.append(part)
            return part

        self._each(tried)

    def build(self, is_late: bool) -> None:
        """After the rows."""
        if not is_late:
            self.builder.after_rows()
        self._each(lambda part: self._built(part) if part.is_late == is_late else part)

    def _built(self, part: Part) -> Part:
        if (
            not part.is_binding
            and (examples := self._examples(part))
            and (not part.clause or self.builder.withdraw(part))
        ):
            return part.left_out(f"It would refuse rows that the source's allows: {examples}.")
        if part.after and not (part.is_enforced or part.is_late):
            self._refuse_breakers(part)
        if part.after and (refusal := self.builder.refusal(part.after)):
            # A rule that the target cannot even read has no breakers.
            if part.breakers and not self.builder.refusal([part.breakers]):
                self._refuse_breakers(part)
            return part.unless(refusal)
        return part

    def validate(self) -> None:
        """Once the whole group has its rows."""
        for part in self.parts:
            if not part.is_enforced and (part.is_late or not part.after):
                self._refuse_breakers(part)

    def _refuse_breakers(self, part: Part) -> None:
        if examples := self._examples(part):
            address, source = self.builder.write.address, self.builder.design.source[-1]
            raise Refused(
                address,
                Message(
                    f"Rows of {source} break its {part.kind} {part.name}: {examples}. Mend them in the source, or do "
                    "without that rule: give the migration ",
                    Option("migrate --leave-out", f"{source}={part.name}"),
                    ", or its sink ",
                    Code("leave_out"),
                    ".",
                ),
            )

    def _examples(self, part: Part) -> str | None:
        rows = self.session.execute(part.breakers) if part.breakers else []
        values = (excerpt(row[0]) if len(row) == 1 else f"({listed(map(excerpt, row))})" for row in rows)
        return f"{listed(part.shown) or 'it'} is {listed(values)}" if rows else None

    def _each(self, step: Callable[[Part], Part]) -> None:
        self.parts[:] = map(step, list(self.parts))
