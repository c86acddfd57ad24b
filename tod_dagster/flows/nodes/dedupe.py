"""One row of each group of duplicates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tod_dagster.engine import stand_ins
from tod_dagster.engine.schema import Column
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.engine.sql.syntax import folded
from tod_dagster.engine.types import TEXT
from tod_dagster.flows.compiler.ordering import SortKey, SortKeys, order_by, settled_keys, total
from tod_dagster.flows.compiler.parents import Link, Parents, carried, carrying, number_of, unnumbered
from tod_dagster.flows.compiler.select import Item, Relation, Select, Tally
from tod_dagster.flows.matching import rules
from tod_dagster.flows.matching.groups import Grouping
from tod_dagster.flows.nodes.base import MAIN, SingleInput
from tod_dagster.flows.nodes.settings import ColumnName, Columns, NewName
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.messages import Message, Setting

if TYPE_CHECKING:
    from tod_dagster.flows.compiler.inputs import Inputs

Choice = Literal["filled", "longest", "most_common", "min", "max"]

_DUPLICATES = "duplicates"
_MEMBERS = "#members"
_BIG_GROUP = 100


@dataclass(frozen=True)
class _Groups:
    rows: Relation
    by: Sequence[str]
    """The columns that tell a row's group."""
    nth: str
    """The column that numbers a group's rows. The first is kept."""
    order: Sequence[str]
    keys: Sequence[str]
    """The columns with what the conditions compare."""

    @property
    def partition(self) -> str:
        return f"PARTITION BY {', '.join(map(self.rows.ref, self.by))}"

    def select(self, items: Sequence[Item], test: str) -> Select:
        return self.rows.select(
            items, f"{self.rows.ref(self.nth)} {test}", ", ".join(map(self.rows.ordinal, self.order))
        )


class Dedupe(SingleInput):
    """Keeps one of the rows that are equal, or alike, in some columns. The others are its output `duplicates`."""

    outputs: ClassVar = (MAIN, _DUPLICATES)

    type: Literal["dedupe"] = "dedupe"
    by: Columns = ()
    """The columns that duplicates are equal in. Without conditions, by default all. NULL equals NULL."""
    conditions: Annotated[tuple[rules.Condition, ...], BeforeValidator(rules.as_conditions)] = ()
    """What near duplicates have in common. All must hold. NULL and blank text match nothing."""
    order_by: SortKeys = ()
    """What decides which is first. Then a sorted input's order does, or else the values of the other columns."""
    keep: Literal["first", "last", "best"] = "first"
    """Which to keep. `best` is the first, with each NULL or blank filled from the next row that has a value."""
    best: dict[ColumnName, Choice] = Field(default_factory=dict)
    """Columns that take the best value of their group, each with what that is. `filled` is the first that it has."""
    min_score: float = Field(default=0, ge=0, le=1)
    """With conditions, the least score that counts as a match. 1 is equal; one wrong character in ten is 0.9."""
    chains: bool = False
    """With conditions, also merge a row that matches only another duplicate, and not the row that is kept."""
    prefix: NewName = "merged_into_"
    """With conditions, put before the columns of the kept row in `duplicates`."""

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if not self.conditions and (self.min_score or self.chains):
            raise ValueError(f"{'chains' if self.chains else 'min_score'} is for near duplicates. Give conditions")
        return self

    def wording(self, column: str | None, setting: str | None) -> str:
        tests = [*self.by, *(f"{each.column} ({each.match})" for each in self.conditions)]
        keys, chosen = ", ".join(map(str, self.order_by)), "".join(f", {how} {name}" for name, how in self.best.items())
        return f"dedupe by {', '.join(tests) or 'all columns'}, keep {self.keep}{keys and f' by {keys}'}{chosen}"

    def compile(self, inputs: "Inputs") -> dict[str, Select]:
        given = inputs[self.input]
        return self._outputs(inputs, given, self._groups(inputs, given, given.schema.names))[0]

    def parents(self, inputs: "Inputs") -> dict[str, Parents]:
        """A row with its group's best values comes from all of it, and a near duplicate from the kept row too."""
        given, number, own = inputs[self.input], number_of(self.input), carrying(self.input)
        outputs, groups = self._outputs(inputs, given, self._groups(inputs, given, unnumbered(given)))
        found, rows = carried(outputs, self.input), groups.rows
        if self.best or self.keep == "best":
            same = " AND ".join(f"member.{quoted(name)} IS NOT DISTINCT FROM {rows.ref(name)}" for name in groups.by)
            members = Item(_MEMBERS, f"(SELECT list(member.{quoted(number)}) FROM {rows.sql} member WHERE {same})")
            kept = replace(outputs[MAIN], items=[*outputs[MAIN].items, members])
            found[MAIN] = Parents(kept, [Link(self.input, f"unnest(child.{quoted(_MEMBERS)})")])
        if self.conditions:
            found[_DUPLICATES] = Parents(outputs[_DUPLICATES], [own, carrying(self.input, self.prefix + number)])
        return found

    @property
    def _grouping(self) -> Grouping:
        return Grouping(self.conditions, self.by, self.min_score, self.chains)

    def _groups(self, inputs: "Inputs", given: Relation, compared: Sequence[str]) -> _Groups:
        """`compared` are the columns that count by default."""
        by = [column.name for column in inputs.columns(given, self.by or (() if self.conditions else compared), "by")]
        asked = settled_keys(inputs, given, self.order_by, "order_by")
        rows, position = inputs.steadied(given)
        asked += [SortKey(column=position)] if position else []
        full = asked if position else total(asked, [name for name in given.schema.names if name not in by])
        named, keys = [*by, *(each.column for each in self.conditions)], list[str]()
        if self.conditions:
            with inputs.about("conditions"):
                for each in self.conditions:
                    rules.check_column(each, *inputs.columns(given, [each.column], "conditions"))
            place, group = self._ranked(rows, "place", "row_number", (), total(full, by)), rows.spare("group")
            rows, keys = self._grouping.grouped(inputs, inputs.step(rows.adding(place)), place.name, group)
            by = [group]

        nth = self._ranked(rows, "nth", "row_number", by, full)
        ties = [self._ranked(rows, "tie", "rank", by, asked), self._ranked(rows, "rank", "rank", by, full)]
        may_tie = len(full) > len(asked)
        judged = inputs.step(rows.adding(nth, *(ties if may_tie else [])))
        example = f"concat_ws(', ', {', '.join(map(judged.ref, named))})"
        if may_tie:
            is_tied = f"{judged.ref(ties[0].name)} = 1 AND {judged.ref(ties[1].name)} > 1"
            inputs.tally(Tally(judged, is_tied, _tied, example))
        if self.conditions:
            inputs.tally(Tally(judged, f"{judged.ref(nth.name)} = {_BIG_GROUP + 1}", _big, example))
        return _Groups(judged, by, nth.name, [position] if position else [*by, nth.name], keys)

    def _ranked(self, rows: Relation, name: str, function: str, by: Sequence[str], ranking: list[SortKey]) -> Item:
        if self.keep == "last":
            # NULL stays where it is: a row without a date is not the latest.
            ranking = [key.model_copy(update={"order": "asc" if key.order == "desc" else "desc"}) for key in ranking]
        partition = f"PARTITION BY {', '.join(map(rows.ref, by))}" if by else ""
        order = f" ORDER BY {order_by(rows, ranking)}" if ranking else ""
        return Item(rows.spare(name), f"{function}() OVER ({partition}{order})")

    def _outputs(self, inputs: "Inputs", given: Relation, groups: _Groups) -> tuple[dict[str, Select], _Groups]:
        names, choices = given.schema.names, self._choices(inputs, given)
        groups, held = _with_kept_values(
            inputs, groups, [*names, *groups.keys] if self.conditions else choices, choices
        )
        rows = groups.rows
        own = rows.items(names)
        kept = [replace(item, sql=rows.ref(held[item.name])) if item.name in choices else item for item in own]
        if self.conditions:
            ours, theirs = map(rows.ref, groups.keys), (rows.ref(held[key]) for key in groups.keys)
            verdict = map(Item, ("match_score", "match_reason"), self._grouping.verdict(list(ours), list(theirs)))
            merged = (Item(self.prefix + item.name, rows.ref(held[item.name]), item.origin) for item in own)
            own = [*own, *merged, *(each.named(_free(each.name, names)) for each in verdict)]
            if taken := {folded(item.name) for item in own[len(names) :]} & set(map(folded, names)):
                with inputs.about("prefix"):
                    raise TodError(
                        f"duplicates would add the column {min(taken)}, which is taken. Choose another prefix."
                    )
        main = replace(groups.select(kept, "= 1"), ordered=given.ordered)
        main = replace(main, key=()) if choices.keys() & set(main.key) else main
        return {MAIN: main, _DUPLICATES: replace(groups.select(own, "> 1"), ordered=given.ordered)}, groups

    def _choices(self, inputs: "Inputs", given: Relation) -> dict[str, Choice]:
        for column in inputs.columns(given, self.best, "best"):
            with inputs.about(f"best.{column.name}"):
                if self.best[column.name] == "longest" and column.type != TEXT:
                    raise TodError(f"longest is for text, and {column.name} is a {column.type}. Choose max.")
                if self.best[column.name] in ("min", "max") and not stand_ins.has_order(column):
                    raise stand_ins.misused([column], "ordered")
        filled = (name for name in given.schema.names if name not in (*self.by, *given.schema.key))
        return {**dict.fromkeys(filled if self.keep == "best" else (), "filled"), **self.best}


def _with_kept_values(
    inputs: "Inputs", groups: _Groups, names: Collection[str], choices: Mapping[str, Choice]
) -> tuple[_Groups, dict[str, str]]:
    """Each row gains what the kept row has in these columns. Also gives the name of the working column for each."""
    if not names:
        return groups, {}
    rows, held = groups.rows, {name: groups.rows.spare(f"kept{at}_") for at, name in enumerate(names)}
    if common := [name for name, choice in choices.items() if choice == "most_common"]:
        times = (
            Item(f"{held[name]} times", f"count(*) OVER ({groups.partition}, {rows.ref(name)})") for name in common
        )
        groups = replace(groups, rows=inputs.step(rows.adding(*times)))
    rows = groups.rows

    def kept(column: Column) -> str:
        value, nth = rows.ref(column.name), rows.ref(groups.nth)
        first = f"first_value({value}) OVER ({groups.partition} ORDER BY {nth})"
        if column.name not in choices:
            return first
        function, merit = {
            "filled": ("arg_min", nth),
            "longest": ("arg_min", f"(-length(trim({value})), {nth})"),
            "most_common": ("arg_min", f"(-{rows.ref(f'{held[column.name]} times')}, {nth})"),
            "min": ("arg_min", f"({rows.ordinal(column.name)}, {nth})"),
            "max": ("arg_max", f"({rows.ordinal(column.name)}, -{nth})"),
        }[choices[column.name]]
        filled = rules.is_filled(value) if column.type == TEXT else f"{value} IS NOT NULL"
        return f"coalesce({function}({value}, {merit}) FILTER (WHERE {filled}) OVER ({groups.partition}), {first})"

    items = (Item(held[column.name], kept(column)) for column in rows.schema.select(names, rows.name))
    return replace(groups, rows=inputs.step(rows.adding(*items))), held


def _free(name: str, taken: Sequence[str]) -> str:
    """An `enrich` above may have added a score of its own."""
    return f"duplicate_{name}" if name in map(folded, taken) else name


def _tied(rows: int, examples: str) -> str:
    return Message(
        f"{counted(rows, 'duplicate')} differed from the row that was kept, as for {examples}, so the "
        "values of the other columns decided. Set ",
        Setting("order_by", "node"),
        " to choose.",
    )


def _big(groups: int, examples: str) -> str:
    return Message(
        f"{counted(groups, 'group')} had over {_BIG_GROUP} rows, as for {examples}. If that stands for no "
        "value, replace it with null first. Otherwise add a condition, or set ",
        Setting("min_score", "node"),
        ".",
    )
