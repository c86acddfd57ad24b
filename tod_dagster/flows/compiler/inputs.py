"""What a node has at hand while it compiles. DuckDB binds its SQL against empty tables of its inputs alone."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from tod_dagster.engine.plan import Step
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql import guard
from tod_dagster.engine.sql.database import reason
from tod_dagster.engine.sql.exactness import exact
from tod_dagster.engine.sql.padding import unpadded
from tod_dagster.engine.sql.query import carrier
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.engine.sql.stand_in_uses import followed, followed_padding
from tod_dagster.engine.sql.syntax import Tree, folded, of_class, parsed, spelled_expression, tables
from tod_dagster.engine.stand_ins import padded_as
from tod_dagster.engine.types import TEXT, normal_name
from tod_dagster.flows.compiler import cautions
from tod_dagster.flows.compiler.select import Item, Relation, Select, Tally
from tod_dagster.flows.compiler.values import one_type
from tod_dagster.flows.faults import Remark, blaming
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Code

_UNNESTING = {"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}
_UNKNOWN_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.*?)"(?: not| was|$| Cand)')


@dataclass(frozen=True)
class Bound:
    """A user's expression that has passed the guard."""

    sql: str
    type: str
    column: Column | None
    """The column that it is, if it is nothing more."""
    reorders: bool
    """Whether it has a window or a subquery, which may change the order of the rows."""

    def named(self, name: str) -> Item:
        return Item(name, self.sql, self.column)


@dataclass(frozen=True)
class Proviso:
    """Types that do not fit the settings, which is a fault only if some row shows it."""

    rows: Relation
    where: str
    fault: Remark


class Inputs:
    def __init__(
        self, node: str, given: Mapping[str, Relation], linked: Collection[str], database: duckdb.DuckDBPyConnection
    ) -> None:
        self.node = node
        self.linked = linked
        """Those of the node's outputs that something reads."""
        self.steps: list[Step] = []
        self.tallies: list[Tally] = []
        self.notices: list[Remark] = []
        self.provisos: list[Proviso] = []
        self._setting: str | None = None
        self._database = database
        self._given = given
        self._relations: dict[str, Relation] = {}
        self._written: dict[str, str] = {}
        """Each expression that was rewritten, by the SQL that runs."""
        for relation in given.values():
            _refuse_twins(relation.schema.names, f" of {relation.name}", "Leave one out with the source's columns.")
            if not relation.schema.columns:
                raise TodError(f"{relation.name} has no rows and so no columns. Declare its fields.")
            self._declare(relation)

    def __getitem__(self, link: str) -> Relation:
        return self._given[link]

    def own(self, label: str) -> Relation:
        """One of the node's own `sources`."""
        return self._given[f"{self.node}.{label}"]

    @contextmanager
    def about(self, setting: str) -> Iterator[None]:
        """An error raised in this block is a fault of the setting."""
        outer, self._setting = self._setting, setting
        try:
            with blaming(self.node, setting):
                yield
        finally:
            self._setting = outer

    def columns(self, rows: Relation, names: Iterable[str], setting: str) -> list[Column]:
        with self.about(setting):
            return list(rows.schema.select(names, self._title(rows)))

    def notice(self, message: str, setting: str | None = None) -> None:
        """What the settings and the schemas alone show. `tod check` says it too."""
        self.notices.append(Remark(message, self.node, setting))

    def tally(self, tally: Tally) -> None:
        self.tallies.append(tally)

    def refuse_any(self, rows: Relation, where: str, message: str) -> None:
        """A fault of the setting at work, if a row meets the condition. The node's SQL then never runs."""
        self.provisos.append(Proviso(rows, where, Remark(message, self.node, self._setting)))

    def refuse_values(self, rows: Relation, column: str, message: str) -> None:
        """A fault unless the column has no values, as in an empty file, and so is text only for want of a type."""
        self.refuse_any(rows, f"{rows.ref(column)} IS NOT NULL", message)

    def one_type(self, columns: Sequence[tuple[Relation, Column]], titles: Sequence[str] = ()) -> str:
        """The type that holds them all. `titles` are what the user calls their rows, if not by name."""
        titled = [(titles[at] if titles else rows.name, column) for at, (rows, column) in enumerate(columns)]
        try:
            return one_type(titled)
        except TodError as error:
            for rows, column in columns:
                if column.type == TEXT:
                    self.refuse_values(rows, column.name, str(error))
        return one_type([(title, column) for title, column in titled if column.type != TEXT])

    def needed_types(self, sql: str, *over: Relation) -> dict[str, str]:
        """For SQL that does not bind, the types that it needs of text columns, by folded name."""
        if self._binds(sql):
            return {}
        from tod_dagster.flows.compiler import blanks

        needed = blanks.needed_types(sql, [column for rows in over for column in rows.schema], self._binds)
        for rows in over:
            for column in rows.schema:
                if column.type == TEXT and (kind := needed.get(folded(column.name))):
                    cause = f"column {column.name} is text, and this needs {blanks.NEEDS[kind]}."
                    self.refuse_values(rows, column.name, f"{cause} Cast it first, in a prepare step.")
        return needed

    def expression(self, text: str, rows: Relation, setting: str, tail: str = "") -> Bound:
        """A user's expression over `rows`. `tail` follows the FROM clause, as a GROUP BY does."""
        with self.about(setting):
            sql, tree = guard.scalar(text, self._given)
            if needed := self.needed_types(f"SELECT {sql} FROM {rows.sql} {tail}", rows):
                from tod_dagster.flows.compiler.blanks import retyped

                sql, tree = guard.scalar(retyped(text, needed), self._given)
            (kind,) = self.bind(f"SELECT {sql} FROM {rows.sql} {tail}", rows).types
            if not tail:
                self.bind(f"SELECT {rows.items()[0].sql}, {sql} FROM {rows.sql}", rows)
            functions = {folded(each["function_name"]) for each in of_class(tree, "FUNCTION")}
            if functions & _UNNESTING and not any(of_class(tree, "SUBQUERY")):
                raise TodError("this makes several rows of one. Do that in a sql node.")
            if rewritten := self.exact(f"SELECT {sql} FROM {rows.sql} {tail}"):
                written, sql = sql, f"({spelled_expression(rewritten['select_list'][0])})"
                self._written[sql] = written
                (kind,) = self.bind(f"SELECT {sql} FROM {rows.sql} {tail}", rows).types
        for message in (*cautions.floats(tree, carrier(kind), rows.schema), *cautions.coercions(tree, rows.schema)):
            self.notice(message, setting)
        same = (each for each in rows.schema if [folded(each.name)] == list(map(folded, tree.get("column_names", ()))))
        return Bound(sql, carrier(kind), next(same, None), any(of_class(tree, "WINDOW", "SUBQUERY")))

    def exact(self, sql: str) -> Tree | None:
        """A user's SELECT that binds, as it must run so that nothing is rounded unasked. None if it can as it is."""
        followed(sql, self._schemas())
        found = exact(sql, self._database, f"{self.node}: {self._setting}")
        for message in found.notices:
            self.notice(message, self._setting)
        return found.tree

    def condition(self, text: str, rows: Relation, setting: str) -> Bound:
        bound = self.expression(text, rows, setting)
        with self.about(setting):
            if bound.type != "BOOLEAN":
                raise TodError(f"this gives a {bound.type}, not true or false. Compare it, as in amount > 0.")
        return bound

    def step(self, select: Select, name: str | None = None) -> Relation:
        """Add a private step. The compiler adds each output likewise, under its name."""
        name = name or f"{self.node}.{len(self.steps) + 1}"
        _refuse_twins([item.name for item in select.items], "", "Give them different names.")
        kinds = self.bind(select.sql).types
        typed = [_typed(item, kind) for item, kind in zip(select.items, kinds, strict=True)]
        plain = replace(select, items=[item for item, _ in typed]).sql
        sql = unpadded(plain, self._schemas())
        sql = sql if sql == plain or self._binds(sql) else plain
        schema = followed(sql, self._schemas(), Schema(tuple(column for _, column in typed), select.key))
        schema, compared = followed_padding(sql, self._schemas(), schema)
        reads = tuple(self._relations[folded(each["table_name"])].name for each in tables(parsed(sql) or {}))
        self._refuse_padding([self._relations[folded(each)] for each in dict.fromkeys(reads)], compared)
        written = self._as_written(plain)
        self.steps.append(Step(name, sql, schema, reads, self.node, self._setting, None if written == sql else written))
        return self._declare(Relation(name, schema, select.ordered))

    def _refuse_padding(self, read: Sequence[Relation], compared: Collection[Column]) -> None:
        for rows, column in ((each, column) for each in read for column in each.schema if column in compared):
            self.refuse_any(
                rows,
                f"{rows.ref(column.name)} LIKE '% '",
                f"column {column.name} is a {padded_as(column)}, whose padding would keep it from matching other text "
                "here. Compare it under its own name, with =, or trim it first, in a prepare step.",
            )

    def numbered(self, rows: Relation) -> tuple[Relation, str]:
        """The rows with a column that numbers them, and its name. Ordering by it undoes what a join or window does."""
        position = rows.spare("position")
        return self.step(rows.adding(Item(position, "row_number() OVER ()"))), position

    def steadied(self, rows: Relation) -> tuple[Relation, str]:
        """Like `numbered` if their order is meant. Otherwise the same rows, and no name."""
        return self.numbered(rows) if rows.ordered else (rows, "")

    def bind(self, sql: str, rows: Relation | None = None) -> duckdb.DuckDBPyRelation:
        """The names and types that a query would give."""
        try:
            return self._database.sql(sql)
        except duckdb.Error as error:
            cause = reason(error)
        if unknown := _UNKNOWN_COLUMN.search(cause):
            over = [rows] if rows else list(self._given.values())
            names = [name for each in over for name in each.schema.names if not name.startswith("#")]
            hint = nearest(unknown[1], names) or f" Its columns are {listed(names, 20)}. Text takes single quotes."
            raise TodError(
                f"{self._title(over[0]) if len(over) == 1 else 'Its input'} has no column {unknown[1]}.{hint}"
            )
        if loose := re.search(r'[Cc]olumn "?(.*?)"? must appear in the GROUP BY', cause):
            raise TodError(
                f"this mixes single values of {loose[1]} with aggregates. Group by it, aggregate it as in sum(...), "
                "or give the aggregate a window, as in sum(...) OVER ()."
            )
        if rows and cause.startswith("Referenced table"):
            raise TodError("write each column's name alone, without that of a node before it.")
        if cause.startswith("Deprecated lambda"):
            raise TodError("write a function of x as ", Code("lambda x: x + 1"), ", without an arrow.")
        cause = re.split(r" Candidate functions| Either add it", cause)[0].rstrip(".!")
        raise TodError(cause if cause.endswith("?") else f"{cause}.")

    def _schemas(self) -> dict[str, Schema]:
        return {each.name: each.schema for each in self._relations.values()}

    def _as_written(self, sql: str) -> str:
        written = sql
        # The longest first, since one expression can hold another.
        for rewritten in sorted(self._written, key=len, reverse=True):
            written = written.replace(rewritten, self._written[rewritten])
        return written

    def _binds(self, sql: str) -> bool:
        try:
            self._database.sql(sql)
        except duckdb.Error:
            return False
        return True

    def _title(self, rows: Relation) -> str:
        return rows.name if rows.name in self._given else "Its input"

    def _declare(self, relation: Relation) -> Relation:
        columns = ", ".join(f"{quoted(each.name)} {each.type}" for each in relation.schema)
        self._database.execute(f"CREATE TEMP TABLE {relation.sql} ({columns})")
        self._relations[folded(relation.name)] = relation
        return relation


def _typed(item: Item, kind: Any) -> tuple[Item, Column]:
    """An item under one of the column types, and its column."""
    wanted = carrier(kind)
    if item.origin and item.origin.type == str(kind):
        return item, replace(item.origin, name=item.name)
    if str(kind) != wanted:
        item = replace(item, sql=f"CAST({item.sql} AS {wanted})")
    name = normal_name(wanted)
    is_same = item.origin and normal_name(item.origin.type) == name
    return item, replace(item.origin, name=item.name) if item.origin and is_same else Column(item.name, name)


def _refuse_twins(names: list[str], of: str, remedy: str) -> None:
    keys = list(map(folded, names))
    if len(set(keys)) < len(keys):
        twins = [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]
        raise TodError(f"SQL cannot tell the columns {listed(twins)}{of} apart. {remedy}")
