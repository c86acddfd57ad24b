"""The rule that a repository knows a value."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import Field, PrivateAttr

from tod_dagster.engine.sql.exact import cast
from tod_dagster.flows.compiler.select import Item, Relation, Select
from tod_dagster.flows.matching.best import Side, Test, best_matches
from tod_dagster.flows.matching.rules import check_column
from tod_dagster.flows.nodes.settings import ColumnName, NewName
from tod_dagster.flows.nodes.validate.rules import Rule
from tod_dagster.flows.repository import Repository, load_repository
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Message, Setting

if TYPE_CHECKING:
    from tod_dagster.flows.compiler.inputs import Inputs


class Present(Rule):
    present: ColumnName
    """The column whose values a repository must have."""
    repository: str = Field(json_schema_extra={"x-tod": "repository"})
    """That repository."""
    field: NewName | None = None
    """The search field, whose match rule applies. By default the only one, or the one named as the column is."""

    _repository: Repository = PrivateAttr()

    @property
    def claim(self) -> str:
        return f"{self.present} must be in {self.repository}"

    def resolve(self, project: Project) -> None:
        self._repository = load_repository(project, self.repository)

    def references(self) -> Mapping[str, Address]:
        return {self.repository: self._repository.dataset}

    def broken(self, inputs: "Inputs", rows: Relation, setting: str) -> str:
        fields, records = self._repository.fields, inputs.own(label_of(self.repository))
        field = self.field or (self.present if len(fields) > 1 else next(iter(fields)))
        if field not in fields:
            hint = nearest(field, fields) or Message(" Set ", Setting("field", "node"), f" to one of {listed(fields)}.")
            raise TodError(f"{field} is not a search field of {self.repository}.", hint)
        (ours,), (theirs,) = inputs.columns(rows, [self.present], setting), inputs.columns(records, [field], setting)
        check_column(fields[field], ours)
        check_column(fields[field], theirs)
        both = inputs.one_type([(rows, ours), (records, theirs)], ("its input", self.repository))

        def values(of: Relation, column: str) -> Side:
            distinct = Select([Item("value", of.ref(column))], f"FROM {of.sql} GROUP BY {of.ref(column)}")
            return Side(*inputs.numbered(inputs.step(distinct)))

        left, right = values(rows, ours.name), values(records, theirs.name)
        sides = cast(left.rows.ref("value"), ours.type, both), cast(right.rows.ref("value"), theirs.type, both)
        best = best_matches(inputs, left, right, [Test(fields[field], *sides)], 0)
        matched = f"{best.ref('position')} = {left.rows.ref(left.position)}"
        unknown = f"SELECT {left.rows.ref('value')} FROM {left.rows.sql} ANTI JOIN {best.sql} ON {matched}"
        return f"{rows.ref(ours.name)} IN ({unknown})"


def label_of(repository: str) -> str:
    """A repository's dataset among the node's sources. The prefix keeps it apart from the node's outputs and steps."""
    return f"in_{repository}"
