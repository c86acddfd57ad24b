"""What a write must not do: let through a column that its migration masks, or mix pseudonyms of two kinds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.masking.key import VARIABLE, key_mark
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.schema import Schema
from tod_dagster.flows.library import Library
from tod_dagster.flows.mask_flags import Reach, reach_of
from tod_dagster.flows.masking import is_masked
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.run import Run
from tod_dagster.flows.sequence import Migration
from tod_dagster.flows.writing.ledger import Masked, load_ledger
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, listed, unquoted
from tod_dagster.project.messages import Message, Option

MASKED = "masks"
"""The name of the fact that a target keeps."""
_START_OVER = "Or write it anew, once, with the mode replace, or delete it."


@dataclass(frozen=True)
class Duty:
    """What a migration masks of one flow's source. The flow may be older than a column, a key or a view's query."""

    source: Address
    reach: Reach | None
    remedy: str
    """Without a reach, why that is not known."""

    def enforce(self, plan: Plan, schema: Schema) -> None:
        if not self.reach:
            raise TodError(f"It is not known what must be masked in {self.source}. ", self.remedy)
        if plan.scan and plan.scan.query:
            raise TodError(
                f"Its flow copies a query, which could give what must be masked in {self.source}. ", self.remedy
            )
        passing, read = schema.names, [*schema, *(column for each in plan.spools.values() for column in each.schema)]
        holders = {each.name for each in read if self.reach.is_within(each)}
        if plan.traced:
            uses = (use for field in plan.traced.fields for use in field.uses if use.table == str(self.source))
            passing = [use.column for use in uses if use.column and use.is_direct and not is_masked(use)]
        if bare := dict.fromkeys(name for name in passing if self.reach.has(name) or name in holders):
            raise TodError(
                f"{listed(bare)} of {self.source} must be masked, and its flow does not do so. ", self.remedy
            )


def duties_of(run: Run, library: Library, flows: Collection[str]) -> dict[str, Duty]:
    """By flow."""
    running, found = defaultdict(set), dict[str, Duty]()
    for flow, name in library.migrated().items():
        if flow in flows:
            running[name].add(flow)
    for name, own in running.items():
        if not ((migration := library.sequences[name].migration) and migration.masks):
            continue
        reaches = dict[Address, Reach]()
        remedy: str = Message("Bring the flow up to date with ", migration.command(name), ", or add a mask step to it.")
        try:
            reaches = run.retrying(partial(_reaches, run.catalog, migration))
        except TodError as error:
            remedy = unquoted(str(error))
        found |= {flow: Duty(each, reaches.get(each), remedy) for each, flow in migration.flows.items() if flow in own}
    return found


def _reaches(catalog: Catalog, migration: Migration) -> dict[Address, Reach]:
    return reach_of(catalog, migration.masks, migration.selection(catalog).members)


def masked_by(catalog: Catalog, plan: Plan) -> Masked | None:
    fields = plan.traced.fields if plan.traced else ()
    columns = sorted(str(each.name).lower() for each in fields if any(map(is_masked, each.uses)))
    return Masked(key=key_mark(catalog.project), columns=tuple(columns)) if columns else None


def leaves_rows(run: Run, sink: Sink) -> bool:
    """Whether the target may keep rows that this write does not give."""
    adds = sink.mode in ("append", "merge", "history") or bool(sink.partition_column)
    return adds and not (sink.cursor and run.request.full_refresh)


def refuse_mixing(run: Run, sink: Sink, plan: Plan, is_sole_writer: bool) -> None:
    if not leaves_rows(run, sink):
        return
    catalog, target, now = run.catalog, sink.dataset, masked_by(run.catalog, plan)
    ledger, holder = load_ledger(catalog, target), catalog.holder(target)
    if not (now or (ledger.masked and is_sole_writer)) or not holder.entry(target.path):
        return
    # A write without masks leaves the target's own record as it was.
    kept = holder.recall(target.path, MASKED) if ledger.masked or not ledger.started else None
    before, held = Masked.model_validate_json(kept) if kept else ledger.masked, catalog.scan(target, sink.layout)
    if before == now or not holder.count(held):
        return
    if not before:
        if run.request.force:
            return
        raise TodError(
            f"{target} has rows that are not known to be masked, or masked with this key, so it is unchanged. "
            "If they are, run once with ",
            Option("run --force"),
            f". {_START_OVER}",
        )
    if now and now.key != before.key:
        raise TodError(
            f"{target} was masked with another key, so it is unchanged. Copy {VARIABLE} from the .env of the project "
            f"that wrote it. {_START_OVER}"
        )
    changed = set(before.columns).symmetric_difference(now.columns if now else ())
    if mixed := [name for name in holder.describe(held).names if name.lower() in changed]:
        raise TodError(
            f"{target} would have both real values and pseudonyms in {listed(mixed)}, so it is unchanged. Mask the "
            f"same columns as before. {_START_OVER}"
        )


def key_notices(before: Masked | None, now: Masked | None) -> list[str]:
    if before and now and before.key != now.key:
        return [
            f"{VARIABLE} has changed, so its pseudonyms no longer match those in datasets that were written earlier."
        ]
    return []
