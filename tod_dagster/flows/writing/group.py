"""A group's write: stage each table, verify each, and publish all or none. A lone sink is a group of one."""

import resource
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from tod_dagster.connections.writes import InTheWay, Publication, Refused
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.rows import Unpackable, settled
from tod_dagster.engine.scan import Among, Since
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.run import Progress, Run
from tod_dagster.flows.writing import cursor
from tod_dagster.flows.writing.changes import find_changes
from tod_dagster.flows.writing.late import census
from tod_dagster.flows.writing.ledger import load_ledger
from tod_dagster.flows.writing.masks import refuse_mixing
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.flows.writing.repeats import does_repeat, may_repeat
from tod_dagster.flows.writing.residents import holding
from tod_dagster.flows.writing.spelling import as_written
from tod_dagster.flows.writing.staging import Delivery, Reading, Staged, may_displace, stage_rows
from tod_dagster.project.address import Address
from tod_dagster.project.errors import counted
from tod_dagster.project.messages import Message, Option

_SPARE_FILES = 256


class GroupWrite:
    def __init__(self, run: Run, deliveries: Sequence[Delivery]) -> None:
        """The tables are in one connection, parents first."""
        self.run, self.deliveries = run, list(deliveries)
        self.target = run.catalog.holder(deliveries[0].sink.dataset)
        self.culprit: Address | None = None
        """After a failure, the table that it lies with, if that is known."""
        self._open, self._found = ExitStack(), ExitStack()
        self._repeats: dict[str, Staged | None] = {}
        """The appends that looked like repeats, each with what it had staged if it is one."""

    @contextmanager
    def verified(self) -> Iterator[list[Staged]]:
        """Under the targets' locks. It is published when the block ends well."""
        self.target.require_writable()
        with ExitStack() as held:
            self._lock(held)
            self.deliveries = [self._as_streamed(each) for each in self._in_turn(self.deliveries)]
            for own in self._in_turn([each for each in self.deliveries if not each.is_view]):
                self.run.retrying(partial(refuse_mixing, self.run, own.sink, own.plan, own.is_sole_writer))
            self._now = datetime.now(UTC)
            with self._found, self._open:
                publication, stages = self.run.retrying(self._complete)
                fresh = [each for each in stages if not each.skipped]
                for each in fresh:
                    each.before_publishing()
                yield stages
                if fresh:
                    publication.publish()
                for each in fresh:
                    each.after_publishing()

    def _lock(self, held: ExitStack) -> None:
        targets = [each.sink.dataset for each in self.deliveries]
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (needed := len(targets) + _SPARE_FILES):
            # Each lock is an open file.
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))
        for target in targets:
            held.callback(self.run.report, Progress(target, "done"))
        self.run.report(Progress(targets[0], "waiting"))
        for subject in sorted({self.target.lock_subject(each.path) for each in targets}):
            held.enter_context(self.run.catalog.project.lock(subject))

    def _in_turn(self, deliveries: Sequence[Delivery]) -> Iterator[Delivery]:
        """A driver's error gets its words only once the publication has ended, so whose turn it was is kept here."""
        for each in deliveries:
            self.culprit = each.sink.dataset
            yield each
        self.culprit = None

    def _as_streamed(self, delivery: Delivery) -> Delivery:
        run, sink, plan = self.run, delivery.sink, delivery.plan
        if not plan.scan:
            return delivery
        given = replace(plan.scan, bound_for=self.target.kind)
        scan = run.retrying(
            lambda: as_written(run.catalog, given, sink, lambda own: delivery.fitted(run.catalog, own)[1])
        )
        return replace(delivery, plan=replace(plan, inputs={plan.output: scan}))

    def _complete(self) -> tuple[Publication, list[Staged]]:
        """With a cursor, make sure that no new row lies behind it."""
        self._open.close()
        self._found.close()
        readings = {each.writer: self._reading(each) for each in self._in_turn(self.deliveries)}
        try:
            publication, stages = self._settled(readings)
        except InTheWay:
            # Only all of a source's rows show whether it still has the one that is in the way.
            whole = [
                each for each in self.deliveries if readings[each.writer].start and may_displace(self.run.catalog, each)
            ]
            if not whole:
                raise
            readings |= {each.writer: Reading() for each in whole}
            publication, stages = self._settled(readings)
        lacking = {
            each.delivery.writer: (readings[each.delivery.writer].in_source or 0) - each.total for each in stages
        }
        if late := {writer: Reading(late=rows) for writer, rows in lacking.items() if rows > 0}:
            self._open.close()
            publication, stages = self._settled(readings := readings | late)
        for each in stages:
            each.notices += _merge_notices(each, readings[each.delivery.writer])
        return publication, stages

    def _reading(self, delivery: Delivery) -> Reading:
        """A database that has the rows already is given all, and finds the differences itself."""
        if delivery.plan.remote:
            return Reading()
        return self._changes(delivery) if delivery.sink.keeps_in_step else _by_cursor(self.run, delivery)

    def _changes(self, delivery: Delivery) -> Reading:
        """Before the publication opens, as reading a target may have to wait for its writer."""
        run, logged = self.run, delivery.logged() if delivery.logged else None
        keys = (
            Among(logged.columns, logged.keys)
            if logged and logged.keys is not None and not run.request.full_refresh
            else None
        )
        folder, fitted = self._found.enter_context(run.bench.folder()), partial(delivery.fitted, run.catalog)
        changes = find_changes(run, delivery.sink, delivery.plan, fitted, keys, self._now, folder)
        return Reading(changes=changes, logged=logged)

    def _settled(self, readings: dict[str, Reading]) -> tuple[Publication, list[Staged]]:
        """After one table's surprise, all go the careful way. So a group starts over at most twice."""

        def attempt(prove: bool) -> tuple[Publication, list[Staged]]:
            if not prove:
                with suppress(Unpackable):
                    return self._attempt(readings, prove, packs=True)
            return self._attempt(readings, prove, packs=False)

        return settled(attempt)

    def _attempt(self, readings: dict[str, Reading], prove: bool, packs: bool) -> tuple[Publication, list[Staged]]:
        with ExitStack() as held:
            publication, deliveries = self._opened(held)
            stages = {
                each.writer: self._repeats.get(each.writer)
                or stage_rows(self.run, publication, each, readings[each.writer], prove, packs)
                for each in self._in_turn(deliveries)
            }
            doubtful = [each for writer, each in stages.items() if writer not in self._repeats and may_repeat(each)]
            if not doubtful:
                self._apply(publication, [each for each in stages.values() if not each.skipped], prove)
                self._open.push(held.pop_all())
                return publication, list(stages.values())
        for each in doubtful:
            if does_repeat(each, prove):
                each.skip()
            self._repeats[each.delivery.writer] = each if each.skipped else None
        return self._attempt(readings, prove, packs)

    def _opened(self, stack: ExitStack) -> tuple[Publication, list[Delivery]]:
        run, deliveries, paths = self.run, self.deliveries, [each.sink.dataset.path for each in self.deliveries]
        if deliveries[0].is_view:
            return stack.enter_context(self.target.view_publication()), deliveries
        if not (resident := {each.writer: each for each in deliveries if each.plan.remote}):
            return stack.enter_context(self.target.publication(paths, run.bench)), deliveries
        run.report(Progress(deliveries[0].sink.dataset, "writing"))
        publication, results = stack.enter_context(holding(run, [each.plan for each in resident.values()], paths))
        held = dict(zip(resident, results, strict=True))
        return publication, [replace(each, held=held.get(each.writer)) for each in deliveries]

    def _apply(self, publication: Publication, stages: list[Staged], prove: bool) -> None:
        try:
            publication.apply()
        except Refused as refusal:
            self.culprit = refusal.address
            raise
        for each in stages:
            self.culprit = each.sink.dataset
            each.verify(prove)
        self.culprit = None


def _by_cursor(run: Run, delivery: Delivery) -> Reading:
    sink, plan = delivery.sink, delivery.plan
    if not (start := _start(run, sink, plan) if sink.cursor and not run.request.full_refresh else None):
        return Reading()
    # Counted first, so that rows added meanwhile do not look like missed ones.
    if sink.verify == "count":
        return Reading(start, run.count(plan))
    found = census(run, plan, start, partial(delivery.fitted, run.catalog))
    return Reading(start, found.rows) if found and not found.late else Reading(late=found.late if found else 0)


def _start(run: Run, sink: Sink, plan: Plan) -> Since | None:
    target = run.catalog.holder(sink.dataset)
    if target.entry(sink.dataset.path) is None:
        return None
    _, fit = fit_of(run.catalog, sink, run.describe(plan))
    held = run.catalog.scan(sink.dataset, sink.layout)
    # A column that the target gains needs the values of old rows too.
    if not set(fit.schema.names) <= set(target.describe(held).names):
        return None
    landing = next(each for each in fit.landings if each.source.name == sink.cursor)
    last = load_ledger(run.catalog, sink.dataset).started
    return cursor.start(sink, landing.source, target, held, landing.stored.name, last)


def _merge_notices(staged: Staged, reading: Reading) -> Iterator[str]:
    if reading.late:
        missed = counted(reading.late, "row")
        yield f"{missed} lay behind the cursor, so all rows were merged. Consider a longer lookback."
    in_source = reading.in_source
    if in_source is None:
        in_source = staged.written.rows
    elif staged.total > in_source:
        in_source = staged.run.count(staged.delivery.plan)
    if staged.sink.mode != "merge" or staged.total <= in_source or staged.delivery.partitions:
        return
    counts = f"The source has {counted(in_source, 'row')} and the target {staged.total:,}, as happens after deletes."
    if staged.sink.cursor:
        yield Message(f"{counts} Run with ", Option("run --full-refresh"), " to make them equal.")
    elif staged.run.request.full_refresh:
        yield f"{counts} Without a cursor, a full refresh deletes none. The mode replace does."
    else:
        yield f"{counts} A merge keeps those rows. The mode replace deletes them."
