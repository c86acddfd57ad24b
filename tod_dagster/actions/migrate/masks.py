"""The steps that `--mask` gives each of a migration's flows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tod_dagster.actions.migrate.request import Request
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.selection import Member
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.flows.mask_flags import Cause, parsed_flag, reach_of
from tod_dagster.flows.masking import withheld
from tod_dagster.flows.nodes.prepare.masks import why_not
from tod_dagster.flows.sequence import Migration
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, UsageError, listed, nearest
from tod_dagster.project.messages import Message, Option


@dataclass(frozen=True)
class Masking:
    """That of one dataset."""

    masked: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    """Columns that are computed from masked ones, and can have no pseudonyms."""

    def __bool__(self) -> bool:
        return bool(self.masked or self.dropped)

    def joined(self, other: "Masking") -> "Masking":
        dropped = tuple(dict.fromkeys((*self.dropped, *other.dropped)))
        return Masking(
            tuple(dict.fromkeys(each for each in (*self.masked, *other.masked) if each not in dropped)), dropped
        )

    def within(self, columns: Sequence[str] | None) -> "Masking":
        """For a source that reads only these."""
        return Masking(
            *(tuple(each for each in own if each in (columns or own)) for own in (self.masked, self.dropped))
        )

    def steps(self) -> list[dict[str, Any]]:
        return [{step: list(names)} for step, names in (("mask", self.masked), ("drop", self.dropped)) if names]


@dataclass
class Masks:
    of: Mapping[Address, Masking] = field(default_factory=dict)
    emptied: list[Address] = field(default_factory=list)
    """The views of which nothing would be left."""
    notices: list[str] = field(default_factory=list)


def masks_for(catalog: Catalog, request: Request, migration: Migration, members: Sequence[Member]) -> Masks:
    if not migration.masks:
        return Masks()
    schemas = {each.address: _described(catalog, each.address) for each in members}
    _refuse_idle(request, migration, members, schemas)
    reaches, of, emptied = reach_of(catalog, migration.masks, members), {}, []
    told: dict[str, list[str]] = defaultdict(list)
    for dataset, schema in schemas.items():
        reach, masked, dropped = reaches[dataset], list[str](), list[str]()
        for column in (each for each in schema if reach.has(each.name) or reach.is_within(each)):
            cause = reach.cause(column.name)
            is_dropped = _must_go(dataset, column, cause)
            (dropped if is_dropped else masked).append(column.name)
            if cause:
                told[_NOTICES[is_dropped, cause.is_key]].append(f"{dataset.name}.{column.name}")
            elif not reach.has(column.name):
                told[_HOLDING].append(f"{dataset.name}.{column.name}")
        of[dataset] = Masking(tuple(masked), tuple(dropped))
        emptied += [dataset] * (bool(dropped) and len(dropped) == len(schema))
    return Masks(of, emptied, [f"{why}: {listed(columns, 20)}." for why, columns in told.items()])


_HOLDING = "Masked whole, as they hold a field of a masked name"
_NOTICES = {
    (False, True): "Also masked, as foreign keys link them to masked columns",
    (False, False): "Also masked, as they are computed from masked columns",
    (True, False): "Left out, as they are computed from masked columns and can have no pseudonyms",
}


def _described(catalog: Catalog, dataset: Address) -> Schema:
    from tod_dagster.connections.sql.database import Database

    try:
        # Its catalog also knows a table that has no rows to give, as a view that was never refreshed.
        if isinstance(holder := catalog.holder(dataset), Database):
            with holder.session() as session:
                if table := session.table(dataset.path):
                    return table.schema
        return holder.describe(catalog.scan(dataset))
    except TodError as error:
        raise TodError(
            f"What to mask in {dataset} is not known, as it cannot be read. ",
            withheld(error),
            " Or leave it out with ",
            Option("migrate --exclude"),
            ".",
        ) from None


def _must_go(dataset: Address, column: Column, cause: Cause | None) -> bool:
    reason = why_not(column)
    if reason and (not cause or cause.is_key):
        linked = f", which a foreign key links to {cause.source[0].name}.{cause.source[1]}," if cause else ""
        raise UsageError(
            Option("migrate --mask"),
            f": {column.name} of {dataset}{linked} cannot be masked, as {reason}. Name other columns, or give "
            "its flow a prepare step that drops or sets it.",
        )
    return bool(reason)


def _refuse_idle(
    request: Request, migration: Migration, members: Sequence[Member], schemas: Mapping[Address, Schema]
) -> None:
    for flag in migration.masks:
        table, names = parsed_flag(flag)
        chosen = [each.address for each in members if table is None or table in each.names]
        if not names:
            raise UsageError(
                Option("migrate --mask"),
                f" {flag} names no column. Write them after the table, as in customers=name,email.",
            )
        held = {name for each in chosen for name in schemas[each].names}
        # A remembered flag may name a table that has left since.
        missing = [name for name in names if chosen and name.lower() not in map(str.lower, held)]
        if missing:
            again = (
                ""
                if flag in request.masks
                else Message(" It is remembered: give ", Option("migrate --mask"), " '' and then the masks that stay.")
            )
            where = f"{listed(chosen)} has no" if table else "no selected dataset has a"
            raise UsageError(
                Option("migrate --mask"), f": {where} column {missing[0]}.{nearest(missing[0], held)}", again
            )
