"""Following rows from dataset to dataset, through the writes that made them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf

from tod_dagster.catalog.own_assets import recall_own
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Spool
from tod_dagster.flows.library import Library
from tod_dagster.flows.provenance import kept_input
from tod_dagster.layouts.reading import has_selection
from tod_dagster.lineage.records.answer import Passage, Record, SourceRecord, Stop
from tod_dagster.lineage.records.matching import Held, matches
from tod_dagster.lineage.records.originals import Originals
from tod_dagster.lineage.records.replay import Origin, Replay
from tod_dagster.lineage.records.workbench import TraceBench, last, named
from tod_dagster.orchestration.history.writes import PastWrite, Writes
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Command, Message

Trail = frozenset[tuple[str, str]]
"""The runs and sinks that a walk is already inside."""


@dataclass
class Follower:
    originals: Originals
    writes: Writes
    library: Library
    records: list[Record] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    _replays: dict[tuple[str, str], Replay] = field(default_factory=dict)
    _ends: dict[str, list[tuple[Origin, Spool]]] = field(default_factory=lambda: defaultdict(list))
    _shown: dict[str, set[str]] = field(default_factory=dict)
    """For the datasets behind a mask, the only columns whose values may be listed."""

    @property
    def bench(self) -> TraceBench:
        return self.originals.bench

    def replay(self, write: PastWrite) -> Replay:
        if _identity(write) not in self._replays:
            self._replays[_identity(write)] = Replay(self.originals, write)
        return self._replays[_identity(write)]

    def walk(self, replay: Replay, pairs: Spool, trail: Trail = frozenset()) -> None:
        """Follow pairs of a record and a row that a replay gives its sink."""
        self.notices += replay.notices()
        self._tell(pairs, passage=Passage(replay.flow.name, replay.write.run_id))
        for stop in replay.chance.values():
            self._tell(pairs, stop=stop)
        for reached in replay.walk(pairs):
            if origin := reached.origin:
                shown = set() if any(self._replays[each].unveiled for each in trail) else reached.shown
                if shown is not None:
                    dataset = str(origin.pinned.scan.address)
                    self._shown[dataset] = self._shown.get(dataset, shown) & shown
                    self._tell(
                        reached.pairs, note=f"Values of {dataset} are withheld, as a flow masks what comes from it."
                    )
                if origin.pinned.scan.query:
                    self._stop_at_query(replay, origin, reached.pairs)
                    continue
                until = replay.write.at if origin.is_kept else inf
                self.end(origin, self.follow(origin, reached.pairs, until, trail | {_identity(replay.write)})[1])
            else:
                self._tell(reached.pairs, reached.stop, reached.note)

    def _stop_at_query(self, replay: Replay, origin: Origin, pairs: Spool) -> None:
        node = next(name for name, each in replay.origins.items() if each is origin)
        tables = listed(replay.flow.sources[node].datasets) or "the database"
        reason = f"these are the rows of its query. A trace does not follow them into {tables}."
        self._tell(pairs, Stop(reason, str(origin.pinned.scan.address), replay.flow.name, node))
        self.end(origin, pairs)

    def follow(
        self, origin: Origin, pairs: Spool, until: float, trail: Trail, only: PastWrite | None = None
    ) -> tuple[bool, Spool]:
        """Follow the rows that flows wrote before `until`. Gives whether any flow did, and the pairs that remain."""
        pinned, is_written = origin.pinned, False
        for addresses, test in self.originals.parts(pinned):
            writes = [only] if only else list(self._candidates(addresses, until, trail))
            writes = self._in_their_slices(writes, pinned.records, pairs)
            if not (writes or (until == inf and any(each in self.library.writers for each in addresses))):
                continue
            is_written, whole = True, pinned.places or pinned.records
            free = self._numbers(f"SELECT {last(whole)} FROM {whole.sql} WHERE {test}", whole)
            own = self.bench.pairs(f"FROM {pairs.sql} WHERE c1 IN (FROM {free.sql})", pairs, free)
            target = str(addresses[-1])
            stops = [Stop("no run that wrote it is on record. Run its flow, then trace it.", target)]
            if has_selection(pinned.scan.settings):
                stops, writes = [Stop("rows cannot be followed through a layout's selection.", target)], []
            stops = [] if writes else stops
            for write in writes:
                if own.rows:
                    own, free, pairs = self._through(write, origin, (own, free, pairs), trail, stops)
            tried = filter(None, (self._replays.get(_identity(each)) for each in writes))
            # Among several writes, what stops one need not be the reason for a row of another.
            if writes and (not stops or (len(writes) > 1 and not all(each.has_its_inputs for each in tried))):
                flows = " or ".join(dict.fromkeys(each.provenance.flow for each in writes))
                reason = (
                    f"{flows} no longer produces this row. It is from inputs that have changed since, or was edited "
                    "or written otherwise. With keep_inputs, a flow can trace the rows of earlier runs."
                )
                stops = [Stop(reason, target), *stops]
            for stop in stops:
                self._tell(own, stop)
        return is_written, pairs

    def end(self, origin: Origin, pairs: Spool) -> None:
        """These rows are source records."""
        if not pairs.rows:
            return
        self._ends[str(origin.pinned.records.path)].append((origin, pairs))
        address = origin.pinned.scan.address
        known = self.originals.catalog.schemas.recall(address)
        inside = (each.by or "its definition as a view" for each in (known.feeds if known else ()))
        if makers := " or ".join([*recall_own(self.originals.catalog.project).makers(address), *inside]):
            note = Message(
                f"{address} gets rows from {makers}, which a trace does not enter. See ",
                Command("lineage", address),
                ".",
            )
            self._tell(pairs, note=note)

    def finish(self, most: int) -> None:
        """List up to `most` rows of each dataset for each record."""
        seen: dict[tuple[int, str | int], tuple[SourceRecord, set[int]]] = {}
        for ends in self._ends.values():
            pinned, changed = ends[0][0].pinned, any(origin.changed for origin, _ in ends)
            dataset, counted = str(pinned.scan.address), set()
            for each in self.originals.listed(pinned, self.bench.together([pairs for _, pairs in ends]), most):
                record = self.records[each.record]
                if each.record not in counted:
                    counted.add(each.record)
                    record.counts[dataset] = record.counts.get(dataset, 0) + each.total
                source = SourceRecord(dataset, each.position, each.row, changed)
                # Two source nodes may have read the same record.
                if (key := (each.record, repr(source) if each.position else len(seen))) in seen:
                    record.counts[dataset] -= 1
                seen.setdefault(key, (source, set()))[1].update(each.marks)
        for (index, _), (source, marks) in seen.items():
            source = _veiled(source, self._shown.get(source.dataset))
            self.records[index].sources.append(replace(source, left_out_of=self.bench.left_out_of(marks)))
        for record in self.records:
            record.sources.sort(key=lambda source: source.dataset)

    def _through(
        self, write: PastWrite, origin: Origin, rest: tuple[Spool, Spool, Spool], trail: Trail, stops: list[Stop]
    ) -> tuple[Spool, Spool, Spool]:
        """Follow the rows that one write produces, leaving the rest of a file's pairs, its rows, and all pairs."""
        (own, free, pairs), bench, pinned = rest, self.bench, origin.pinned
        try:
            replay = self.replay(write)
            found = matches(replay, Held(pinned.records, lambda: self.originals.as_text(pinned)), lambda: free)
            for matched, note in found:
                joined = f"FROM {named(own, 'w')} JOIN {named(matched, 'm')} ON m.held = w.number"
                if (made := bench.pairs(f"SELECT w.record, m.made, w.mark {joined}", own, matched)).rows:
                    alike = f"{replay.sink.dataset} has equal rows, which were paired with their origins in order."
                    self._tell(bench.pairs(f"SELECT w.* {joined} WHERE m.copies > 1", own, matched), note=alike)
                    self._tell(made, note=note)
                    self._stop_at_older_values(
                        replay, pinned.records, bench.pairs(f"SELECT w.* {joined}", own, matched)
                    )
                    self.walk(replay, made, trail)
                    own, pairs = bench.without(own, matched), bench.without(pairs, matched)
                if not own.rows:
                    break
                free = self._numbers(f"FROM {free.sql} WHERE c0 NOT IN (SELECT c0 FROM {matched.sql})", free, matched)
        except TodError as error:
            reason: str = Message(f"{write.provenance.flow} cannot be computed again. ", error)
            stops.append(Stop(reason, str(pinned.scan.address), write.provenance.flow))
        else:
            if own.rows:
                self.notices += replay.notices()
                stops += replay.chance.values()
                if not replay.chance and replay.is_erratic:
                    reason = (
                        f"{replay.flow.name} gives other rows now, from the same inputs. Look for ties in an order, "
                        "the clock, a whole row used as a value, or a function that reads more than its inputs."
                    )
                    stops.append(Stop(reason, str(replay.sink.dataset), replay.flow.name))
        return own, free, pairs

    def _stop_at_older_values(self, replay: Replay, held: Spool, pairs: Spool) -> None:
        """A merge leaves the columns that it lacks as they were, so such a row has more sources than its own."""
        written = {each.stored.name.strip().casefold() for each in replay.fit.landings}
        for index, name in enumerate(held.schema.names[:-1] if replay.sink.mode == "merge" else ()):
            if name.strip().casefold() not in written:
                filled = f"SELECT {last(held)} FROM {held.sql} WHERE c{index} IS NOT NULL"
                reason = f"{replay.flow.name} does not write {name}, whose value is a default or from another write."
                stop = Stop(reason, str(replay.sink.dataset), replay.flow.name)
                self._tell(self.bench.pairs(f"FROM {pairs.sql} WHERE c1 IN ({filled})", pairs, held), stop)

    def _candidates(self, addresses: list[Address], until: float, trail: Trail) -> Iterator[PastWrite]:
        """The writes whose rows can still be there, newest first. Of those that would replay alike, only one."""
        every = [each for address in addresses for each in self._since_rewritten(address, until)]
        project, seen = self.originals.catalog.project, set()
        for write in sorted(every, key=lambda each: -each.at):
            then = write.provenance
            is_kept = any(kept_input(project, then.flow, write.run_id, name) for name in then.sources)
            alike = repr((then.documents, then.arguments, then.sink, is_kept and write.run_id))
            if alike not in seen and _identity(write) not in trail:
                seen.add(alike)
                yield write
            if then.rewrote:
                return

    def _in_their_slices(self, writes: list[PastWrite], records: Spool, pairs: Spool) -> list[PastWrite]:
        """Without the other partitions' writes, of which there can be thousands."""
        names, values = records.schema.names, {}
        for name in {each.provenance.slice.column for each in writes if each.provenance.slice} & set(names):
            at = names.index(name)
            sql = f"SELECT DISTINCT c{at} FROM {records.sql} WHERE {last(records)} IN (SELECT c1 FROM {pairs.sql})"
            values[name] = self.bench.rows(sql, Schema((records.schema.columns[at],)), records, pairs).table()[0]

        def may_have_them(write: PastWrite) -> bool:
            with suppress(TodError):
                if (part := write.provenance.slice) and part.column in values:
                    return bool(part.holds(values[part.column].combine_chunks()).true_count)
            return True

        return list(filter(may_have_them, writes))

    def _since_rewritten(self, address: Address, until: float) -> Iterator[PastWrite]:
        for write in self.writes.of(address):
            if write.at < until:
                yield write
                if write.provenance.rewrote:
                    return

    def _numbers(self, sql: str, *spools: Spool) -> Spool:
        column = replace(spools[0].schema.columns[-1], name="number")
        return self.bench.spool(self.bench.rows(sql, Schema((column,)), *spools))

    def _tell(
        self, pairs: Spool, stop: Stop | None = None, note: str | None = None, passage: Passage | None = None
    ) -> None:
        for index in self.bench.records(pairs) if pairs.rows and (stop or note or passage) else ():
            record = self.records[index]
            record.stops += [stop] if stop and stop not in record.stops else []
            record.notes += [note] if note and note not in record.notes else []
            record.through += [passage] if passage and passage not in record.through else []


def _veiled(source: SourceRecord, shown: set[str] | None) -> SourceRecord:
    if shown is None:
        return source
    position = source.position if shown.issuperset(source.position.get("key", ())) else {}
    return replace(source, position=position, row={name: each for name, each in source.row.items() if name in shown})


def _identity(write: PastWrite) -> tuple[str, str]:
    return write.run_id, f"{write.provenance.flow}/{write.provenance.sink}"
