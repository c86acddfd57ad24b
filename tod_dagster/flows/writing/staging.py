"""One sink's part in a write: its rows go into a stage, and are compared with what that gives back."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.change_log import Logged, Position
from tod_dagster.connections.structure.parts import Part
from tod_dagster.connections.writes import ANOTHER_TYPE, Publication, Stage, Tally, Write
from tod_dagster.engine.fingerprint import Fingerprint, algorithm, tapped
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.prefetch import prefetch
from tod_dagster.engine.rows import Packed, Rows, Unpackable, rows_of
from tod_dagster.engine.scan import Since
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.slice import Slice
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.partitions import Partitions
from tod_dagster.flows.run import Progress, Run
from tod_dagster.flows.writing.changes import Changes
from tod_dagster.flows.writing.designs import Carrying
from tod_dagster.flows.writing.following import POSITION
from tod_dagster.flows.writing.ledger import Appended, Ledger, MadeView, load_ledger, save_ledger
from tod_dagster.flows.writing.masks import MASKED, Duty, key_notices, leaves_rows, masked_by
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.flows.writing.piping import may_pipe, pipe, verify_piped
from tod_dagster.flows.writing.residents import Held
from tod_dagster.flows.writing.verification import Unverified, verify_count, verify_values
from tod_dagster.project.address import Address
from tod_dagster.project.documents import slug
from tod_dagster.project.errors import TodError, counted, excerpt, unquoted
from tod_dagster.project.messages import Message, Option, Setting
from tod_dagster.project.saving import digest, save_text


@dataclass(frozen=True)
class Delivery:
    """The rows that a sink is to write."""

    sink: Sink
    plan: Plan
    writer: str
    """Names the sink among all flows."""
    is_sole_writer: bool
    carrying: Carrying = field(default_factory=Carrying)
    logged: Callable[[], Logged] | None = None
    """If it asks for its source's log: what that says, in the snapshot of the moment."""
    partitions: Partitions | None = None
    """If its rows are only those of one."""
    slice: Slice | None = None
    duty: Duty | None = None
    known_as: tuple[str, ...] = ()
    """What its target knows it by, the present name first. Without any, that is `writer`."""
    part: str = ""
    """Follows each of those for a partition, or for parameters that choose its rows."""
    is_appended_once: bool = False
    """Whether other rows from this writer are a correction, as for a period or a partition's file."""
    held: Held | None = None
    """While it is written, the result of a plan that the target's own database computes."""

    @property
    def sink_names(self) -> tuple[str, ...]:
        return self.known_as or (self.writer,)

    @property
    def names(self) -> list[str]:
        return [name + self.part for name in self.sink_names]

    def fitted(self, catalog: Catalog, schema: Schema, prune: bool = False) -> tuple[Write, Fit]:
        if self.duty:
            self.duty.enforce(self.plan, schema)
        return fit_of(catalog, self.sink, schema, prune, self.carrying.design, self.slice, bool(self.plan.remote))

    @property
    def is_view(self) -> bool:
        return bool(self.carrying.design and self.carrying.design.is_view)


@dataclass(frozen=True)
class Reading:
    """How much of its source a sink reads."""

    start: Since | None = None
    in_source: int | None = None
    """How many rows the source has, if a cursor reads only some."""
    late: int = 0
    """How many were found behind the cursor, so that all are read."""
    changes: Changes | None = None
    """For a mirror or a history."""
    logged: Logged | None = None


class _Untouched(Stage):
    """For a target that needs no change."""

    def __init__(self, fit: Fit, rows: int) -> None:
        self.fit, self.rows = fit, rows

    def write(self, rows: Rows) -> None:
        rows.close()

    def read_back(self) -> Rows:
        return rows_of(self.fit.schema)

    def count(self) -> int:
        return self.rows

    def publish(self) -> None:
        pass


@dataclass
class Staged:
    run: Run
    delivery: Delivery
    write: Write
    fit: Fit
    stage: Stage
    source: Rows
    """What was read, for its schema and its notices."""
    reading: Reading
    written: Fingerprint
    ledger: Ledger
    notices: list[str]
    total: int = 0
    """How many rows the target has once this is published."""
    last_append: Appended | None = None
    skipped: bool = False
    """Whether it only repeats the last append, and will not be published."""

    @property
    def sink(self) -> Sink:
        return self.delivery.sink

    @property
    def parts(self) -> list[Part]:
        return [*self.stage.parts, *self.delivery.carrying.gains.parts]

    @property
    def algorithm(self) -> str:
        """That of `written`."""
        return self.delivery.held.algorithm if self.delivery.held else algorithm()

    @property
    def start(self) -> Since | None:
        return self.reading.start

    @property
    def tally(self) -> Tally | None:
        """For the modes that go by a key."""
        if self.sink.mode != "merge" and not self.sink.keeps_in_step:
            return None
        found = (self.reading.changes and self.reading.changes.tally) or self.stage.tally or Tally(self.written.rows)
        return replace(found, deleted=found.deleted + len(self.stage.displaced))

    @property
    def position(self) -> Position | None:
        logged = self.reading.logged
        return logged.position.model_copy(update={"rows": self.in_source}) if logged and logged.position else None

    @property
    def in_source(self) -> int:
        """How many rows the input has, as far as this run knows."""
        changes, logged = self.reading.changes, self.reading.logged
        if changes and changes.in_source is not None:
            return changes.in_source
        if changes and changes.rows and changes.tally and logged and logged.position:
            return logged.position.rows + changes.tally.inserted - changes.tally.deleted
        return self.total if self.start else self.written.rows

    def _again(self, prove: bool) -> Rows:
        changes = self.reading.changes
        if changes and changes.rows:
            return changes.rows()
        return self.fit.apply(self.run.read(self.delivery.plan, prove, self.start))

    def verify(self, prove: bool) -> None:
        """Once the stage has been applied."""
        run, sink, stage, fit, changes = self.run, self.sink, self.stage, self.fit, self.reading.changes
        run.report(Progress(sink.dataset, "verifying", self.written.rows))
        if sink.verify == "count":
            verify_count(stage, self.written.rows)
        elif self.delivery.held:
            self.delivery.held.verify(stage, fit, self.written)
        elif isinstance(self.source, Packed):
            verify_piped(stage, self.written)
        else:
            verify_values(stage, fit, self.written, lambda: self._again(prove), run.bench)
        if self.write.rewrites or sink.mode == "create":
            self.total = self.written.rows
        elif sink.mode == "mirror" and changes and changes.in_source is None:
            self.total = self.in_source
        elif sink.mode != "append":
            self.total = stage.count()
        if sink.mode == "mirror" and self.total != self.in_source:
            raise Unverified(
                f"Verification failed: the source has {counted(self.in_source, 'row')}, and its mirror would have "
                f"{self.total:,}. The target is unchanged. Look for a trigger or another writer, or for keys that "
                "the target takes for equal."
            )
        if (found := self.in_source) < sink.min_rows:
            raise TodError(
                f"{sink.dataset} would get {counted(found, 'row')}, and min_rows is {sink.min_rows:,}, so it is "
                "unchanged. Check the source, or lower min_rows."
            )
        self._check_change(found)

    def _check_change(self, rows: int) -> None:
        """A partition is measured against the last one that was loaded."""
        sink, names = self.sink, self.delivery.sink_names
        before = next((self.ledger.loaded[each] for each in names if each in self.ledger.loaded), None)
        if sink.max_change is not None and before and not self.run.request.force:
            change = abs(rows - before) / before
            if change > sink.max_change:
                raise TodError(
                    f"{sink.dataset} would get {counted(rows, 'row')} after {before:,} in the last load, a change of "
                    f"{change:.1%}. Its max_change is {sink.max_change:.1%}, so it is unchanged. Check the source, or "
                    "raise ",
                    Setting("max_change", "node"),
                    ". Run with ",
                    Option("run --force"),
                    " to take these rows once.",
                )
        self.ledger = self.ledger.model_copy(update={"loaded": {**self.ledger.loaded, names[0]: rows}})

    def skip(self) -> None:
        self.skipped, self.total = True, self.total - self.written.rows
        self.notices.append(
            Message(
                "Skipped: the last run appended these same rows. Run with ",
                Option("run --force"),
                " to append them again.",
            )
        )

    def before_publishing(self) -> None:
        project, target, writer = self.run.catalog.project, self.sink.dataset, self.delivery.names[0]
        has_old_version = (
            self.last_append and self.last_append.digest != self.written.digest and self.total > self.written.rows
        )
        if has_old_version and self.delivery.is_appended_once and not self.run.request.force:
            raise TodError(
                f"{target} has the rows of this partition's earlier version, which an append would leave there. "
                "Use the mode replace with a partition_column, or delete those rows and run with ",
                Option("run --force"),
                ".",
            )
        if self.sink.mode == "append" and self.written.rows:
            done = Appended(digest=self.written.digest, algorithm=self.algorithm, published=True)
            self.ledger.appended[writer] = done
            if not self.stage.remember(writer, done.model_dump_json()):
                before = load_ledger(self.run.catalog, target)
                before.appended[writer] = done.model_copy(update={"published": False})
                save_ledger(self.run.catalog, target, before)
        if position := self.position:
            self.stage.remember(POSITION, position.model_dump_json())
            self.ledger = self.ledger.model_copy(update={"position": position})
        if (masked := self.ledger.masked) and (self.write.mixes_masks or self.stage.recall(MASKED)):
            self.stage.remember(MASKED, masked.model_dump_json())
        if rows := self.stage.displaced:
            kept = project.private / "displaced" / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{slug(str(target), 60)}.jsonl"
            save_text(kept, "".join(f"{json.dumps(row, default=bytes.hex)}\n" for row in rows))
            self.notices.append(
                f"The merge deleted {counted(len(rows), 'row')} that the source no longer has, as other rows now have "
                f"their unique values. They are kept in {kept.relative_to(project.root)}."
            )

    def after_publishing(self) -> None:
        catalog, target = self.run.catalog, self.sink.dataset
        if self.delivery.is_view and self.write.design and (view := self.write.design.relation.view):
            made = MadeView(source=digest(view.query), text=digest(self.stage.view_text()))
            self.ledger = self.ledger.model_copy(update={"view": made})
        save_ledger(catalog, target, self.ledger)
        # The write stands, whatever becomes of the cache.
        with suppress(TodError, OSError):
            catalog.note(target, self.fit.schema, self.total)


def stage_rows(
    run: Run, publication: Publication, delivery: Delivery, reading: Reading, prove: bool, packs: bool
) -> Staged:
    """With `packs`, this and the verification may raise `Unpackable`. Without `prove`, this may raise `Widened`."""
    sink, scan, began, start, changes = (
        delivery.sink,
        delivery.plan.scan,
        datetime.now(UTC),
        reading.start,
        reading.changes,
    )
    follows_log = bool(reading.logged and reading.logged.position)
    masked = masked_by(run.catalog, delivery.plan)
    asked = partial(replace, follows_log=follows_log, mixes_masks=bool(masked) and leaves_rows(run, sink))
    if changes and changes.write and changes.fit and changes.rows and changes.source:
        write, fit, rows = asked(changes.write), changes.fit, changes.source
        is_idle = changes.is_empty and not (follows_log and run.catalog.holder(sink.dataset).removes(fit))
        stage = _Untouched(fit, changes.in_target) if is_idle else publication.stage(write, fit)
        written = _write(run, sink, changes.rows(), fit, stage)
    else:
        with closing(_source(run, delivery, start, prove, packs)) as rows:
            prune = sink.mode == "mirror" or (bool(sink.cursor) and run.request.full_refresh)
            write, fit = delivery.fitted(run.catalog, rows.schema, prune)
            write = asked(write, displaces=not start and may_displace(run.catalog, delivery))
            stage = publication.stage(write, fit)
            if held := delivery.held:
                if delivery.slice:
                    held.check_slice(delivery.slice, sink.dataset)
                written = held.write(fit, stage, sink.is_hashed)
            elif isinstance(rows, Packed):
                written = pipe(run, sink, rows, fit, stage)
            else:
                given = delivery.slice.only(rows, str(sink.dataset)) if delivery.slice else rows
                written = _write(run, sink, fit.apply(prefetch(given)), fit, stage)
        is_whole = scan and not (start or scan.columns or scan.where or scan.query)
        if scan and is_whole and scan.settings == run.catalog.settings(scan.address):
            run.catalog.note(scan.address, rows.schema, written.rows)
    earlier, gains = load_ledger(run.catalog, sink.dataset), delivery.carrying.gains
    appended = {} if write.rewrites else earlier.appended
    ledger = Ledger(
        started=began,
        types=dict(fit.wanted),
        required=dict(fit.required),
        appended=appended,
        loaded=earlier.loaded,
        structure=earlier.structure if gains.known is None else dict(gains.known),
        masked=masked or (earlier.masked if leaves_rows(run, sink) and not delivery.is_sole_writer else None),
    )
    # What a copy would change of a view's values does not happen to them.
    told = map(unquoted, rows.notices) if delivery.duty else rows.notices
    notices = [] if delivery.is_view else [*told, *fit.notices, *gains.notices]
    notices += key_notices(earlier.masked, masked)
    if reading.logged and reading.logged.reason:
        notices.append(Message("Compared whole, and not by the log. ", reading.logged.reason))
    result = Staged(run, delivery, write, fit, stage, rows, reading, written, ledger, notices)
    if sink.mode == "append":
        result.total = stage.count()
        if written.rows or delivery.is_appended_once:
            for writer in delivery.names:
                kept = stage.recall(writer)
                result.last_append = Appended.model_validate_json(kept) if kept else appended.get(writer)
                if result.last_append:
                    break
    return result


def _source(run: Run, delivery: Delivery, start: Since | None, prove: bool, packs: bool) -> Rows:
    if delivery.held:
        return delivery.held.rows
    scan = delivery.plan.scan
    if packs and scan and not delivery.is_view and may_pipe(run.catalog, scan, delivery.sink):
        with suppress(Unpackable):
            return run.sources.holder(scan.address).read_packed(replace(scan, since=start))
    return run.read(delivery.plan, prove, start)


def may_displace(catalog: Catalog, delivery: Delivery) -> bool:
    """Only a whole table shows that a row is gone. A file may hold just the news, and another flow other rows."""
    scan = delivery.plan.scan
    is_table = scan and not (scan.query or catalog.holder(scan.address).holds_files)
    return bool(scan and is_table and delivery.is_sole_writer and not scan.where)


def view_notice(catalog: Catalog, source: Address, target: Address) -> str | None:
    """For a copy of a view to a view, which gets its rows from its own database."""
    with suppress(TodError):
        held = catalog.holder(target).entry(target.path)
        read = held and held.kind.endswith("view") and catalog.holder(source).entry(source.path)
        if held and read and read.kind.endswith("view"):
            return f"Left alone, as it is a {held.kind} in the target." + " Refresh it there." * (held.kind != "view")
    return None


def _write(run: Run, sink: Sink, rows: Rows, fit: Fit, stage: Stage) -> Fingerprint:
    written = Fingerprint()
    rows = run.watched(
        prefetch(tapped(rows, fit, written)) if sink.is_hashed else _counted(rows, written), sink.dataset, "writing"
    )
    try:
        stage.write(rows)
    except Misfit as misfit:
        raise TodError(
            f"{sink.dataset} cannot hold {excerpt(misfit.value)} in column {misfit.column}. Mend the value, or ",
            ANOTHER_TYPE,
            ".",
        ) from None
    finally:
        rows.close()
    return written


def _counted(rows: Rows, written: Fingerprint) -> Rows:
    def passing(batch: pa.RecordBatch) -> pa.RecordBatch:
        written.rows += batch.num_rows
        return batch

    return rows.map(rows.schema, passing)
