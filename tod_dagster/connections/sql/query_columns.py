"""The columns of a source's query: whether their names will do, and which are just a table's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from tod_dagster.connections.sql.queries import Query
from tod_dagster.engine.column_lineage.uses import Traced
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, excerpt

Origin = Column | exp.Expr
"""A table's column that reaches the result as it is, or an expression that does."""

_COMPUTED = "tod computed"
_GUESSES = {
    "BIGINT": exp.DataType.INTEGER_TYPES,
    "DOUBLE": exp.DataType.REAL_TYPES,
    "BOOLEAN": {exp.DataType.Type.BOOLEAN},
    "DATE": {exp.DataType.Type.DATE},
    "TIMESTAMP": exp.DataType.TEMPORAL_TYPES,
}


@dataclass(frozen=True)
class Result:
    query: Query
    tables: Mapping[Names, Schema]
    """By their names as the query writes them."""

    def check_names(self, names: Sequence[str], is_blind: bool) -> None:
        """`names` are as the database gives them. Each makes up a name of its own for an expression."""
        tree = self.query.tree
        known = {each.name.casefold() for each in tree.find_all(exp.Identifier)}
        known |= {name.casefold() for schema in self.tables.values() for name in schema.names}
        has_unnamed = any(not _is_named(item) for each in tree.find_all(exp.Select) for item in each.expressions)
        seen, fold = set[str](), str.casefold if is_blind else str
        for place, name in enumerate(names, 1):
            is_known = name.casefold() in known
            # Some databases number a name that repeats.
            stem = name if is_known else re.sub(r"[:_]\d+$", "", name)
            if fold(stem) in seen:
                raise repeated(stem)
            if not name or (has_unnamed and not (is_known or name.isidentifier())):
                raise TodError(f"its column {place}, {excerpt(name)}, has no name. Give it one with AS.")
            seen.add(fold(name))

    def origins(self, names: Sequence[str] | None = None) -> dict[str | None, list[Origin]]:
        """By name. There are several in a union, and none where they are not all known."""
        tree, computed = self.query.tree.copy(), list[exp.Expr]()
        # Lineage passes over a constant, which has a say in the type. So each expression becomes a table's column.
        for select in list(tree.find_all(exp.Select)):
            for item in list(select.expressions):
                if not (item.is_star or isinstance(value := item.unalias().unnest(), exp.Column | exp.Null)):
                    marker = exp.select(exp.column(f"c{len(computed)}")).from_(exp.table_(_COMPUTED, quoted=True))
                    item.replace(marker.subquery(exp.to_identifier(item.alias, quoted=True) if item.alias else None))
                    computed.append(value)
        every: dict[str, Mapping[str, Origin]] = {
            repr(written): {each.name: each for each in schema} for written, schema in self.tables.items()
        }
        every[marks := repr((_COMPUTED,))] = {f"c{at}": each for at, each in enumerate(computed)}

        def find(written: Names) -> Traced:
            return Traced.table(repr(written), list(every[repr(written)]) if repr(written) in every else None)

        traced = Query(tree.sql(self.query.dialect), self.query.dialect, tree).traced(find, names)
        # Rows that a VALUES list or a function makes come from no column either.
        sources = (each.this for each in tree.find_all(exp.Table))
        makes_rows = tree.find(exp.Values, exp.Unnest) or any(isinstance(each, exp.Func) for each in sources)
        has_more = makes_rows and tree.find(exp.SetOperation)
        found: dict[str | None, list[Origin]] = {}
        for field in traced.fields:
            uses = [use for use in field.uses if use.is_direct]
            is_known = not has_more and all(
                (use.role == "copy" or use.table == marks) and not use.unresolved for use in uses
            )
            found[field.name] = [every[use.table][str(use.column)] for use in uses] if is_known else []
        return found

    def copies(self, names: Sequence[str]) -> dict[str, Column]:
        """Those of the result's columns that have a table's type, as nothing but such columns reaches them."""
        found = ((name, _copy(name, origins)) for name, origins in self.origins(names).items() if name)
        return {name: column for name, column in found if column}

    def foreseen(self) -> tuple[Schema, bool] | None:
        """Its columns without its database, and whether their types are sure. None if not even their names are."""
        if not all(map(_is_named, self.query.tree.selects)) or None in (origins := self.origins()):
            return None
        spelled = {each.output_name: self.query.output_name(each) for each in self.query.tree.selects}
        types = {each.name.casefold(): each.type for schema in self.tables.values() for each in schema}
        copies = {spelled.get(str(name), str(name)): own for name, own in origins.items()}
        columns = (_copy(name, own) or Column(name, _guess(own, types)) for name, own in copies.items())
        return Schema(tuple(columns)), all(_copy(*each) for each in copies.items())


def repeated(name: str) -> TodError:
    return TodError(f"it has two columns named {name}. Name its columns one by one, and rename one of those with AS.")


def _copy(name: str, origins: Sequence[Origin]) -> Column | None:
    """An outer join can make any column NULL."""
    columns = [replace(each, name=name, nullable=True) for each in origins if isinstance(each, Column)]
    return columns[0] if len(columns) == len(origins) and len(set(columns)) == 1 else None


def _guess(origins: Sequence[Origin], types: Mapping[str, str]) -> str:
    def typed(part: exp.Expr) -> exp.Expr:
        own = isinstance(part, exp.Column) and types.get(part.name.casefold())
        return exp.cast(exp.null(), exp.DataType.build(own, "duckdb", udt=True)) if own else part

    first = origins[0] if origins else exp.null()
    if isinstance(first, Column):
        return first.type
    found = annotate_types(first.transform(typed))
    return next((type for type, alike in _GUESSES.items() if found.is_type(*alike)), TEXT)


def _is_named(item: exp.Expr) -> bool:
    return item.is_star or isinstance(item, exp.Alias | exp.Column)
