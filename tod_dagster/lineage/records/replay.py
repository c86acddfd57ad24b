"""A past write done again, with each node's rows numbered, and the walk from its rows back to its sources."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from tod_dagster.engine.column_lineage.uses import Traced
from tod_dagster.engine.fingerprint import algorithm, fingerprint
from tod_dagster.engine.fit import Fit, unchanged
from tod_dagster.engine.plan import Plan, Step
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.spool import Spool
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.engine.sql.syntax import folded, parsed, parts
from tod_dagster.flows.compiler.compiling import Learned, compile_node, inputs_of, with_made
from tod_dagster.flows.compiler.parents import Parents, number_of
from tod_dagster.flows.compiler.select import Relation
from tod_dagster.flows.edges.nodes import trace_node
from tod_dagster.flows.faults import blaming
from tod_dagster.flows.masking import is_masked, withheld
from tod_dagster.flows.nodes.base import MADE, Computed
from tod_dagster.flows.pinning import NUMBER, Pinned, content_of, numbered
from tod_dagster.flows.provenance import is_same_document, kept_input
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.flows.writing.piping import packed_sums
from tod_dagster.lineage.records.answer import Stop
from tod_dagster.lineage.records.originals import Originals
from tod_dagster.lineage.records.workbench import first_columns, named
from tod_dagster.orchestration.history.writes import PastWrite
from tod_dagster.project.documents import read_document
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import joined

_RANDOM = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_CLOCK = {
    *("now", "today", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
    *("current_localtime", "current_localtimestamp", "get_current_time", "get_current_timestamp"),
    *("transaction_timestamp", "ago"),
}


@dataclass(frozen=True)
class Origin:
    """What one source node reads."""

    pinned: Pinned
    is_kept: bool
    changed: bool


@dataclass(frozen=True)
class Reached:
    """Where some traced records got to: a source, or a node with something to say."""

    pairs: Spool
    origin: Origin | None = None
    stop: Stop | None = None
    note: str | None = None
    shown: set[str] | None = None
    """Behind a mask, the only columns of the origin whose values may be listed."""


@dataclass(frozen=True)
class _Output:
    rows: Spool
    """Its columns, the number, then whatever its parents need."""
    relation: Relation
    parents: Parents | None = None
    marks_before: int = 0
    """How many of the trace's marks come before its own."""

    @property
    def bare(self) -> Spool:
        return first_columns(self.rows, self.relation.schema.names)

    @property
    def numbered(self) -> Spool:
        return first_columns(self.rows, [*self.relation.schema.names, number_of(self.relation.name)])


class Replay:
    """Making one raises a TodError if a source is gone, or no longer suits the flow."""

    def __init__(self, originals: Originals, write: PastWrite) -> None:
        self.write, self.bench, self._originals, self._catalog = write, originals.bench, originals, originals.catalog
        self.flow = write.provenance.flow_as_it_was(self._catalog.project)
        if write.provenance.sink not in self.flow.sinks:
            raise TodError(joined(fault.at(self.flow.where) for fault in self.flow.faults))
        self.sink = self.flow.sinks[write.provenance.sink]
        self.origins: dict[str, Origin] = {}
        self.chance: dict[str, Stop] = {}
        """The nodes whose rows cannot be made again."""
        self.clocked: list[str] = []
        self.computed: list[str] = []
        """Those that run code, which may give other rows each time."""
        self._outputs: dict[str, _Output] = {}
        self._steps: dict[str, tuple[Step, ...]] = {}
        self._nodes = self.flow.upstream(write.provenance.sink)[:-1]
        self._read = self.flow.readers(self.flow.upstream(write.provenance.sink))
        for name in self._nodes:
            try:
                (self._pin if name in self.flow.sources else self._compute)(name)
            except TodError as error:
                if self.flow.unmasked:
                    raise TodError(withheld(error, name if name in self.computed else None)) from None
                raise
        self.rows = self._outputs[self.sink.input].numbered
        """What the sink is given, numbered by the last column."""
        if (origin := self.origins.get(self.sink.input)) and self._copied_other_rows(origin):
            self.origins[self.sink.input] = replace(origin, changed=True)

    @cached_property
    def fit(self) -> Fit:
        schema, names = self._outputs[self.sink.input].relation.schema, self.write.provenance.names
        sink = self.sink.model_copy(update={"mode": "replace"}) if self.sink.mode == "create" else self.sink
        if sink.mode == "history":
            sink = sink.model_copy(update={"mode": "append", "key": ()})
        with suppress(TodError):
            return fit_of(self._catalog, sink, schema, slice=self.flow.slice(self.write.provenance.sink))[1]
        # The target would refuse the write today, which says nothing of the rows that it has.
        landings = (unchanged(replace(each, name=names.get(each.name, each.name))) for each in schema)
        return Fit(tuple(replace(each, source=column) for each, column in zip(landings, schema, strict=True)))

    @cached_property
    def unveiled(self) -> dict[str, set[str]] | None:
        """If it masks: of each source, the columns that reach the sink, and by no way through a mask."""
        if not any(self.flow.nodes[name].masks for name in self._nodes):
            return None
        traced = {name: Traced.table(name, self._outputs[name].relation.schema.names) for name in self.origins}
        for name, steps in self._steps.items():
            traced |= trace_node(self.flow, name, steps, {link: traced[link] for link in self.flow.inputs(name)})
        uses = [use for field in traced[self.sink.input].fields for use in field.uses]
        shown = {use[:2] for use in uses if use.role == "copy"} - {use[:2] for use in uses if is_masked(use)}
        return {name: {str(column) for table, column in shown if table == name} for name in self.origins}

    def given(self) -> Rows:
        return self._outputs[self.sink.input].bare.read(self.bench)

    @cached_property
    def differing(self) -> list[int] | None:
        """The columns whose values are not the run's. None if that is not known, or the rows themselves differ."""
        then = self.write.provenance
        if self.rows.rows != then.rows or (then.rows and len(then.sums) != len(self.fit.landings) + 1):
            return None
        now = fingerprint(self.fit.apply(self.given()), self.fit).sums
        *columns, whole = [str(ours) != theirs for ours, theirs in zip(now, then.sums, strict=True)] or [False]
        return [index for index, differs in enumerate(columns) if differs] or (None if whole else [])

    @property
    def has_its_inputs(self) -> bool:
        return not any(each.changed for each in self.origins.values())

    @property
    def is_erratic(self) -> bool:
        """Whether the run's inputs are known to give other rows than the run's."""
        is_comparable = self.write.provenance.sums and not self.sink.cursor
        return bool(is_comparable and self.has_its_inputs and self.differing != [])

    def notices(self) -> Iterator[str]:
        run, project = f"run {self.write.run_id[:8]} of {self.flow.name}", self._catalog.project
        if self.write.provenance.algorithm != algorithm():
            yield f"DuckDB hashes otherwise than in {run}, so a later change in a table may go unseen. Run it again."
        if any(each.is_resident for each in self.write.provenance.sources.values()):
            yield f"The database computed {run}, so a later change in its tables may go unseen. These are today's rows."
        for origin in self.origins.values():
            if origin.changed:
                yield (
                    f"{origin.pinned.scan.address} has changed since {run}, so its records are those of today. "
                    "Run the flow again, or give it keep_inputs."
                )
        for where, document in self.write.provenance.documents.items():
            try:
                is_same = is_same_document(document, read_document(project.root / where, where))
            except TodError:
                is_same = False
            if not is_same:
                yield f"{where} has changed since {run}. The trace follows it as it was."
        for name in self.clocked:
            yield f"Node {name} of {self.flow.name} reads the clock, so it may now choose other rows than in the run."

    def walk(self, pairs: Spool) -> Iterator[Reached]:
        """From pairs of a traced record and a number in `rows`."""
        waiting = defaultdict(list, {self.sink.input: [pairs]})
        for link in reversed(self._outputs):
            if not waiting[link]:
                continue
            wanted, output, node = self.bench.together(waiting[link]), self._outputs[link], self.flow.outputs[link].node
            if output.parents is None:
                yield Reached(wanted, self.origins[link], shown=self.unveiled[link] if self.unveiled else None)
                continue
            if node in self.chance:
                yield Reached(wanted, stop=self.chance[node])
                continue
            stop, note = output.parents.stop, output.parents.note
            if stop or note:
                said = note and f"Flow {self.flow.name}, node {node}: {note}"
                yield Reached(wanted, stop=self._stop(node, stop) if stop else None, note=said)
            for each in output.parents.links:
                above = self._outputs[each.input].numbered
                join = each.on and f"JOIN {named(above, 'parent')} ON {each.on}"
                sql = (
                    f"SELECT record, number, if(own = 0, mark, own + {output.marks_before}) FROM ("
                    f"SELECT w.record, {each.number}, w.mark, {each.mark} FROM {named(wanted, 'w')} "
                    f"JOIN {named(output.rows, 'child')} ON child.{quoted(NUMBER)} = w.number {join}"
                    ") AS above (record, number, mark, own)"
                )
                if (found := self.bench.pairs(sql, wanted, output.rows, above)).rows:
                    waiting[each.input].append(found)

    def _pin(self, name: str) -> None:
        node, state = self.flow.sources[name], self.write.provenance.sources[name]
        scan = replace(node.narrow(Scan(node.dataset)), settings=state.settings, bound_for=state.bound_for)
        kept = kept_input(self._catalog.project, self.flow.name, self.write.run_id, name)
        pinned = self._originals.borrow(kept) if kept else self._originals.pin(scan)
        is_whole = not scan.columns and scan.where == pinned.scan.where
        rows = pinned.records if is_whole else self.bench.spool(pinned.taken(scan, self.bench, number=True))
        schema = replace(rows.schema, columns=rows.schema.columns[:-1])
        self._outputs[name] = output = _Output(rows, Relation(name, schema, node.is_ordered))

        def content() -> str:
            part = replace(scan, unused=state.unused, tests=state.tests)
            if part == scan:
                return content_of(output.bare, self.bench)
            return content_of(
                settled(lambda prove: self.bench.spool(self._catalog.read(part, prove=prove))), self.bench
            )

        changed = not kept and (state.stamp != pinned.stamp or bool(state.content and state.content != content()))
        self.origins[name] = Origin(pinned, kept is not None, changed)

    def _copied_other_rows(self, origin: Origin) -> bool:
        """A table that streams to its sink leaves no state but the sink's fingerprint."""
        then, source = self.write.provenance, origin.pinned.scan.address
        state = then.sources[self.sink.input]
        if state.stamp or state.content or self.sink.cursor:
            return False
        if self.rows.rows != then.rows or not then.sums or self.differing == []:
            return self.rows.rows != then.rows
        # Between databases of one kind, the run took the values uninterpreted.
        node, kind = self.flow.sources[self.sink.input], self._catalog.holder(self.sink.dataset).kind
        scan = replace(node.narrow(Scan(source)), settings=state.settings, bound_for=kind)
        if len(then.sums) == 1:
            return packed_sums(self._catalog, scan) != then.sums
        rows = self._catalog.read(scan, prove=True)
        try:
            fit = fit_of(self._catalog, self.sink.model_copy(update={"mode": "append", "key": ()}), rows.schema)[1]
            return tuple(map(str, fingerprint(fit.apply(rows), fit).sums)) != then.sums
        except TodError:
            return True
        finally:
            rows.close()

    def _compute(self, name: str) -> None:
        given = {link: self._outputs[link] for link in self.flow.inputs(name)}
        made = self._made(name, given)
        schema = made.schema if made else None
        relations = with_made({link: each.relation for link, each in given.items()}, name, schema)
        learned = {} if made else self._learn(name, given)
        compiled = compile_node(self.flow, name, relations, self._read, learned)
        self._steps[name] = compiled.steps
        self._note_unrepeatable(name, compiled.steps)
        spools = {link: each.numbered for link, each in given.items()} | ({f"{name}.{MADE}": made} if made else {})
        counted = {link: replace(each, schema=spools[link].schema) for link, each in relations.items()}
        with inputs_of(self.flow, name, counted, self._read) as inputs:
            parents = self.flow.transforms[name].model_copy(update=learned).parents(inputs)
            for link, relation in compiled.outputs.items():
                if self._read[link]:
                    own, names = parents[self.flow.outputs[link].part], relation.schema.names
                    whole = inputs.step(own.rows)
                    inputs.step(whole.select(whole.items(dict.fromkeys([*names, *whole.schema.names]))), link)
                    rows = Plan(spools, tuple(inputs.steps), link).upto(link).read(self.bench)
                    spooled = self.bench.spool(numbered(rows, len(names)))
                    self._outputs[link] = _Output(spooled, relation, own, 2 * len(self.bench.filtered))
                    self.bench.filtered.extend(own.filtered)

    def _made(self, name: str, given: Mapping[str, _Output]) -> Spool | None:
        node = self.flow.transforms[name]
        if not isinstance(node, Computed):
            return None
        self.computed.append(name)
        if node.code_digest() != self.write.provenance.code.get(name, ""):
            reason = "its code has changed since the run, so the run's rows cannot be made again. Run the flow again."
            self.chance[name] = self._stop(name, reason)
        rows = {link: each.bare.read(self.bench) for link, each in given.items()}
        with blaming(name, where=self.flow.where), self.bench.folder() as folder:
            return self.bench.borrowed(node.made(name, rows, self.bench, folder, lambda printed: None))

    def _learn(self, name: str, given: Mapping[str, _Output]) -> Learned:
        node = self.flow.transforms[name]
        if not node.unknowns():
            return {}
        plan = Plan({link: each.bare for link, each in given.items()}, (), "")
        relations = {link: each.relation for link, each in given.items()}
        with inputs_of(self.flow, name, relations, self._read) as inputs, plan.opened(self.bench) as database:
            return node.learn(inputs, lambda sql: database.sql(sql).fetchall())

    def _note_unrepeatable(self, name: str, steps: tuple[Step, ...]) -> None:
        called = set()
        for part, _ in (each for step in steps for each in parts(parsed(step.sql) or {})):
            # DuckDB parses current_date as a column.
            if len(names := part.get("column_names", ())) == 1 and folded(names[0]).startswith(("current_", "local")):
                called.add(folded(names[0]))
            called.add(folded(part.get("function_name", "")))
            if part.get("sample"):
                self.chance[name] = self._stop(name, "it takes a sample, so the run's rows cannot be made again.")
        if drawn := sorted(called & _RANDOM):
            self.chance[name] = self._stop(name, f"it calls {drawn[0]}(), so the run's rows cannot be made again.")
        if called & _CLOCK:
            self.clocked.append(name)

    def _stop(self, node: str, reason: str) -> Stop:
        return Stop(reason, str(self.sink.dataset), self.flow.name, node)
