"""A dataset that a flow reads."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator

from tod_dagster.engine.parameters import Values
from tod_dagster.engine.scan import Scan
from tod_dagster.flows.nodes.base import Node
from tod_dagster.flows.nodes.filling import as_written
from tod_dagster.flows.nodes.query_tables import Named, named_by
from tod_dagster.flows.nodes.settings import DatabaseQuery, LayoutSettings
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Setting


class Source(Node):
    """Reads a dataset, or a query of a database."""

    type: Literal["source"] = "source"
    dataset: Address
    """A table, a view, a file, a sheet, or a folder or glob of like files. For a query, its connection or schema."""
    query: DatabaseQuery | None = None
    """One SELECT in the database's own SQL, to read in place of a table."""
    columns: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The columns to read, in this order. By default all."""
    where: Annotated[str | None, BeforeValidator(as_written)] = None
    """Which rows to read: a condition in the database's SQL, or for a file in DuckDB's."""
    layout: LayoutSettings = Field(default_factory=dict)
    """Read settings that override the dataset's saved ones."""
    visible_rows: bool = False
    """Read what is visible of a table whose policies hide rows or mask values. By default that is refused."""

    _values: Values = PrivateAttr(default_factory=dict)
    _named: Named | None = PrivateAttr(None)

    @field_validator("columns")
    @classmethod
    def _once_each(cls, columns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if columns and len(set(columns)) < len(columns):
            raise ValueError("name each column once")
        return columns

    @property
    def named(self) -> Named | None:
        """What its query says, in a flow."""
        return self._named

    @property
    def datasets(self) -> tuple[Address, ...]:
        """What it reads: its dataset, or the tables that its query names."""
        return self._named.datasets if self._named else (self.dataset,)

    @property
    def is_ordered(self) -> bool:
        """Whether the order of its rows is meant."""
        return bool(self._named and self._named.is_ordered)

    def given(self, values: Values) -> Self:
        """With the parameters for its `where` and its `query`, which only its connection can spell."""
        source = self.model_copy()
        source._values = values if "$" in f"{self.where}{self.query}" else {}
        return source

    def located(self, project: Project, template: Address | None) -> Self:
        """With its query's tables. `template` is its address as written, if that has a parameter."""
        if not self.query:
            return self
        if self.layout:
            raise TodError("a query has no read settings, which are for files. Remove ", Setting("layout", "node"), ".")
        named = named_by(project, self.dataset, template, self.query, self._values)
        source = self.model_copy(update={"dataset": named.container})
        source._named = named
        return source

    def narrow(self, scan: Scan) -> Scan:
        """The dataset's scan, under this node's settings."""
        scan = replace(scan, settings={**scan.settings, **self.layout}, visible_rows=self.visible_rows)
        return replace(scan, columns=self.columns, where=self.where, values=self._values, query=self.query)
