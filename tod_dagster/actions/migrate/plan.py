"""The flows and the sequence that a migration needs, and how they differ from those it has."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, cast
from urllib.parse import unquote

from tzlocal import get_localzone_name

from tod_dagster.actions.migrate.masks import Masking, masks_for
from tod_dagster.actions.migrate.request import Request, check_flags, is_named_for, lacking, sink_settings
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.selection import Member, Selection
from tod_dagster.engine.parameters import escaped
from tod_dagster.flows.document import flow_from, load_flow
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.masking import copied
from tod_dagster.flows.nodes.prepare import Prepare
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.schedule import Schedule
from tod_dagster.flows.sequence import Migration, Sequence
from tod_dagster.flows.writing.designs import check_level
from tod_dagster.flows.writing.following import followings
from tod_dagster.flows.writing.staging import view_notice
from tod_dagster.orchestration.definitions.jobs import check_job_name
from tod_dagster.orchestration.definitions.schedules import next_run
from tod_dagster.project.address import Address
from tod_dagster.project.documents import MAX_NAME, checked_name, slug
from tod_dagster.project.errors import TodError, UsageError, listed, nearest
from tod_dagster.project.messages import Command, Message, Option
from tod_dagster.project.models import validated
from tod_dagster.project.saving import digest

NEW_SINK, MASKED = "target", "masked"


@dataclass(frozen=True)
class Copy:
    source: Address
    flow: Flow
    """As it will be."""
    sink_name: str
    document: dict[str, Any] | None
    """The whole flow, if it is new."""
    edits: dict[str, Any]
    """The settings of an existing flow's sink that changed flags change. None removes one."""
    remasked: dict[str, Any] = field(default_factory=dict)
    """Likewise, the node that masks, by its name, if that changes."""

    @property
    def sink(self) -> Sink:
        return self.flow.sinks[self.sink_name]


@dataclass
class Plan:
    name: str
    migration: Migration
    schedule: Schedule | None
    earlier: Migration | None
    follows: bool = False
    """Whether it runs whenever the source's log has moved."""
    copies: list[Copy] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    """Flows whose datasets are no longer selected."""
    changes: list[str] = field(default_factory=list)
    """What differs from the last time, for the user to see."""
    notices: list[str] = field(default_factory=list)


def plan(catalog: Catalog, request: Request) -> Plan:
    if not request.sources:
        raise UsageError("There is nothing to migrate. Give a source.")
    library = Library.load(catalog.project)
    catalog.holder(request.to).require_writable()
    name = _sequence_name(library, request)
    sequence = library.sequences.get(name)
    earlier = sequence.migration if sequence else None
    migration = request.over(earlier)
    if not (request.format or catalog.holder(request.to).holds_files):
        migration = migration.model_copy(update={"format": None})
    selection = migration.selection(catalog)
    if not selection.members:
        raise TodError(f"{listed(request.sources)} selects no dataset. See what is there with ", Command("ls"), ".")
    holders = (catalog.holder(each.address) for each in selection.members)
    if not (
        earlier
        or migration.structure
        or catalog.holder(request.to).holds_files
        or all(each.holds_files for each in holders)
    ):
        migration = migration.model_copy(update={"structure": "tables"})
    check_flags(catalog, request, migration, selection.members)

    result = Plan(name, migration, _schedule(request, sequence), earlier, notices=_notices(selection, request))
    whole = catalog.project.whole
    taken = {each.lower() for each in (name, *whole.names("flow"), *whole.names("sequence"))}
    uncursored = _without_cursor(catalog, request, result, selection.members)
    masks = masks_for(catalog, request, migration, selection.members)
    result.notices += masks.notices
    for member in (each for each in selection.members if each.address not in masks.emptied):
        settings = sink_settings(catalog, migration, member, member.address not in uncursored)
        maker = earlier.maker(member.address) if earlier else None
        flow = maker.flows[member.address] if maker else None
        if maker and flow and catalog.project.has("flow", flow):
            copy = _reused(catalog, library, flow, member, maker, settings)
        else:
            copy = _new(catalog, flow or _flow_name(name, member, taken), member, settings)
        masking = masks.of.get(member.address, Masking())
        result.copies.append(_masked(catalog, copy, masking, is_reset=not all(request.masks), notices=result.notices))
    flows = {copy.source: copy.flow.name for copy in result.copies}
    result.dropped = [flow for source, flow in migration.flows.items() if source not in flows]
    exclude = (*migration.exclude, *(glob.escape(str(each)) for each in masks.emptied))
    left = earlier.left_by(flows) if earlier else ()
    result.migration = migration.model_copy(update={"flows": flows, "left": left, "exclude": exclude})
    _check_targets(catalog, library, result, is_allowed=request.mode is not None)
    if request.mode is None:
        _check_kept_rows(catalog, result)
    if any(copy.sink.changes == "log" for copy in result.copies):
        result.follows = bool(sequence and sequence.when == "changes") if request.follow is None else request.follow
        result.notices += _log_notices(catalog, result)
    if sequence:
        result.changes = _changes(result, sequence, library)
    return result


def _sequence_name(library: Library, request: Request) -> str:
    name = request.name
    if name is None:
        for other, sequence in library.sequences.items():
            if sequence.migration and _asks_the_same(sequence.migration, request):
                return other
        target = request.to.child(request.target_name) if request.target_name else request.to
        source, to = (unquote(str(each)) for each in (request.sources[0], target))
        name = f"{slug(source, 30)}_to_{slug(to.removeprefix('workspace/'), 30)}"
        if any(library.project.whole.has(kind, name) for kind in ("flow", "sequence")):
            name += f"_{digest(sorted(request.sources), target, length=6)}"
    check_job_name(checked_name(name, "sequence"))
    library.project.rights.require_save("sequence", name)
    if name in library.broken_sequences:
        raise TodError(library.broken_sequences[name])
    if library.project.has("flow", name) or (name in library.sequences and not library.sequences[name].migration):
        raise TodError(
            f"{name} already names a flow or a sequence that is no migration. Choose another ",
            Option("migrate --name"),
            ".",
        )
    return name


def _asks_the_same(migration: Migration, request: Request) -> bool:
    ours = (set(migration.sources), migration.to, migration.target_name)
    return ours == (set(request.sources), request.to, request.target_name or None)


def _schedule(request: Request, sequence: Sequence | None) -> Schedule | None:
    earlier = sequence.schedule if sequence else None
    cron = earlier.cron if earlier and request.schedule is None else request.schedule
    if cron in (None, "off"):
        if request.timezone:
            raise UsageError(
                Option("migrate --timezone"), " is the zone of a schedule. Give ", Option("migrate --schedule"), " too."
            )
        return None
    timezone = request.timezone or (earlier.timezone if earlier else get_localzone_name() or "UTC")
    schedule = validated(Schedule, {"cron": cron, "timezone": timezone}, "The schedule")
    next_run(schedule)
    return schedule


def _notices(selection: Selection, request: Request) -> list[str]:
    notices: list[str] = [
        Message(Option("migrate --exclude"), f" {each} matches nothing.")
        for each in selection.idle_exclusions
        if each in request.exclude
    ]
    if selection.passed_over:
        notices.append(f"Passed over, as their names suggest no layout: {listed(selection.passed_over)}.")
    return notices


def _log_notices(catalog: Catalog, result: Plan) -> Iterator[str]:
    found, refused = followings(catalog, result.name, [copy.flow for copy in result.copies])
    for each in found:
        log, lacks = each.log(catalog), each.lacks(catalog)
        yield from (f"Until this is done in {each.connection}, every table is compared whole. {own}" for own in lacks)
        yield from log.cautions()
        reasons = log.refused(each.asked({}))
        refused |= {
            target: reasons[path]
            for target, own in each.followers.items()
            if (path := own.source.dataset.path) in reasons
        }
    for reason in dict.fromkeys(refused.values()):
        targets = listed((target for target, own in refused.items() if own == reason), 20)
        yield Message(f"Compared whole at each run: {targets}. ", reason)


def _without_cursor(catalog: Catalog, request: Request, result: Plan, members: list[Member]) -> set[Address]:
    """The datasets that lack the cursor which was given for all. The plan names them, and those that lack their key."""
    migration, flows, found = result.migration, result.migration.flows, {}
    if not (migration.cursors or migration.keys):
        return set()
    # A flow that the user has extended may compute the column.
    plain = [each for each in members if not _is_extended(catalog, flows.get(each.address))]
    for member in plain:
        if missing := lacking(catalog, migration.keys, member)[0]:
            result.notices.append(f"{member.address} has no column {listed(missing)} for its key, so it will fail.")
        missing, held = lacking(catalog, migration.cursors, member)
        if missing:
            found[member.address] = fault = f"{member.address} has no column {missing[0]}.{nearest(missing[0], held)}"
            if is_named_for(request.cursors, member):
                raise UsageError(Option("migrate --cursor"), ": ", fault)
    if request.cursors and found and len(found) == len(members):
        raise UsageError(Option("migrate --cursor"), ": ", next(iter(found.values())))
    if found:
        result.notices.append(f"Copied whole at each run, for lack of the cursor's column: {listed(found, 20)}.")
    return set(found)


def _is_extended(catalog: Catalog, flow: str | None) -> bool:
    with suppress(TodError):
        loaded = load_flow(catalog.project, flow) if flow else None
        return bool(loaded and not all(copied(loaded, sink) for sink in loaded.sinks.values()))
    return False


def _flow_name(sequence: str, member: Member, taken: set[str]) -> str:
    name = f"{sequence[: MAX_NAME - 52]}__{slug('_'.join(member.within))}"
    if name.lower() in taken:
        name += f"_{digest(sequence, member.address, length=8)}"
    taken.add(name.lower())
    return name


def _new(catalog: Catalog, name: str, member: Member, asked: dict[str, Any]) -> Copy:
    settings = {key: value for key, value in asked.items() if value is not None}
    nodes = {
        "source": {"type": "source", "dataset": escaped(str(member.address))},
        NEW_SINK: {"type": "sink", "input": "source", **settings},
    }
    flow = flow_from(catalog.project, name, {"nodes": nodes})
    return Copy(member.address, flow, NEW_SINK, {"nodes": nodes}, {})


def _reused(
    catalog: Catalog, library: Library, name: str, member: Member, earlier: Migration, after: dict[str, Any]
) -> Copy:
    """Only what a changed flag changes is touched, so the user's edits stay."""
    if name in library.broken_flows:
        raise TodError(library.broken_flows[name])
    sinks = library.flows[name].sinks
    before = sink_settings(catalog, earlier, member)
    writing = [each for each, sink in sinks.items() if escaped(str(sink.dataset)) == before["dataset"]]
    sink_name = NEW_SINK if NEW_SINK in sinks else next(iter(writing or sinks))
    document = catalog.project.read("flow", name)
    node = document["nodes"][sink_name]
    if before["cursor"] not in (None, node.get("cursor")) and lacking(catalog, earlier.cursors, member)[0]:
        before = sink_settings(catalog, earlier, member, has_cursor=False)
    edits = {key: value for key, value in after.items() if value != before[key] and value != node.get(key)}
    if "cursor" in edits and edits["cursor"] is None and "lookback" in node:
        edits["lookback"] = None
    document["nodes"][sink_name] = {key: value for key, value in {**node, **edits}.items() if value is not None}
    return Copy(member.address, flow_from(catalog.project, name, document), sink_name, None, edits)


def _masked(catalog: Catalog, copy: Copy, masking: Masking, is_reset: bool, notices: list[str]) -> Copy:
    """A flow loses a mask only on request. So a renamed column fails its run, and does not slip through."""
    flow, read = copy.flow, copied(copy.flow, copy.sink)
    if copy.sink.cursor in masking.masked:
        raise UsageError(
            Option("migrate --cursor"),
            f": {copy.sink.cursor} of {copy.source} is masked, which loses its order. Use ",
            Option("migrate --mode", "mirror"),
            ".",
        )
    if not read:
        steps = [step for node in flow.nodes.values() if isinstance(node, Prepare) for step in node.steps]
        seen_to = {name for step in steps for name in (*getattr(step, "mask", ()), *getattr(step, "drop", ()))}
        if bare := [name for name in (*masking.masked, *masking.dropped) if name not in seen_to]:
            notices.append(
                f"{flow.name} does more than copy, so it is left as it is. It fails unless it masks or drops "
                f"{listed(bare)}."
            )
        return copy
    before = Masking(read.masked, read.dropped)
    after = (Masking() if is_reset else before).joined(masking.within(read.source.columns))
    if after == before:
        return copy
    name = (
        copy.sink.input
        if before
        else next(each for at in count(1) if (each := MASKED + str(at) * (at > 1)) not in flow.nodes)
    )
    node = {"type": "prepare", "input": read.node, "steps": after.steps()} if after else None
    edits = {"input": name if after else read.node} if bool(after) != bool(before) else {}
    nodes = dict(cast("dict[str, Any]", flow.document["nodes"]))
    sink = nodes.pop(copy.sink_name) | edits
    nodes = {key: each for key, each in (nodes | {name: node, copy.sink_name: sink}).items() if each}
    flow = flow_from(catalog.project, flow.name, {**flow.document, "nodes": nodes})
    if copy.document:
        return replace(copy, flow=flow, document={"nodes": nodes})
    return replace(copy, flow=flow, edits=copy.edits | edits, remasked={name: node})


def _check_targets(catalog: Catalog, library: Library, result: Plan, is_allowed: bool) -> None:
    sources = {copy.source for copy in result.copies}
    sources |= {source.parent for source in sources if catalog.holder(source).holds_files}
    claimed: dict[object, Copy] = {}
    foreign = []
    for copy in result.copies:
        target = copy.sink.dataset
        holder = catalog.holder(target)
        if (twin := claimed.setdefault((target.connection, holder.stored_path(target.path)), copy)) is not copy:
            raise TodError(
                f"Both {twin.source} and {copy.source} would become {target}, so nothing was written. Leave one "
                "out with ",
                Option("migrate --exclude"),
                ", and migrate it with ",
                Option("migrate --target-name"),
                ".",
            )
        check_level(catalog, copy.source, copy.sink)
        if target in sources:
            raise TodError(
                f"{target} would be both read and written. Choose another target, or name it in ",
                Option("migrate --exclude"),
                ".",
            )
        is_ours = copy.flow.name in library.writers.get(target, ())
        if not (is_ours or is_allowed) and holder.entry(target.path) and not view_notice(catalog, copy.source, target):
            foreign.append(target)
    if foreign:
        raise TodError(
            f"{listed(foreign)} already {'exists' if len(foreign) == 1 else 'exist'}, and not from this "
            "migration. Say what should happen with ",
            Option("migrate --mode"),
            " replace, append, merge or mirror, or choose another target.",
        )


def _check_kept_rows(catalog: Catalog, result: Plan) -> None:
    """Without its key or cursor a merge falls back to replace, which deletes the rows that earlier runs gathered."""
    targets = [copy.sink.dataset for copy in result.copies if copy.edits.get("mode") == "replace"]
    if gathered := [each for each in targets if catalog.holder(each).entry(each.path)]:
        raise TodError(
            f"Without a key or a cursor, {listed(gathered)} would be replaced instead of merged, and lose the "
            "rows that the source no longer has. Give every ",
            Option("migrate --key"),
            " and ",
            Option("migrate --cursor"),
            " that should stay, or say which with ",
            Option("migrate --mode"),
            ".",
        )


def _changes(result: Plan, sequence: Sequence, library: Library) -> list[str]:
    changes, steps = [], set(sequence.steps)
    for copy in result.copies:
        if copy.document or copy.flow.name not in steps:
            changes.append(f"{copy.source} is added.")
        if copy.document:
            continue
        before = library.flows[copy.flow.name].sinks[copy.sink_name]
        if copy.remasked:
            was, now = (
                _shown(read and read.masked + read.dropped)
                for read in (copied(library.flows[copy.flow.name], before), copied(copy.flow, copy.sink))
            )
            changes.append(f"{copy.flow.name}: its masks change from {was} to {now}.")
        for key, value in (each for each in copy.edits.items() if each[0] != "input"):
            changes.append(f"{copy.flow.name}: {key} changes from {_shown(getattr(before, key))} to {_shown(value)}.")
    changes += [f"{flow} leaves the sequence, as its dataset is no longer selected." for flow in result.dropped]
    if result.follows != (sequence.when == "changes"):
        changes.append(f"It {'now runs' if result.follows else 'no longer runs'} whenever the source's log has moved.")
    if result.schedule != sequence.schedule:
        old, new = (each and f"{each.cron} ({each.timezone})" for each in (sequence.schedule, result.schedule))
        changes.append(f"The schedule changes from {_shown(old)} to {_shown(new)}.")
    return changes


def _shown(value: object) -> str:
    return (listed(value) if isinstance(value, list | tuple) else str(value)) if value else "none"
