"""What a write records so that its rows can be traced, and the inputs that `keep_inputs` keeps."""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, TypeAdapter

from tod_dagster.engine.fingerprint import FIRST_ALGORITHM, algorithm
from tod_dagster.engine.scan import Scan, Tests
from tod_dagster.engine.slice import Slice
from tod_dagster.engine.spool import Spool, spool
from tod_dagster.flows.document import draft_from
from tod_dagster.flows.flow import Arguments, Flow
from tod_dagster.flows.masking import copied
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.pinning import Pinned, content_of, pin_records, stamp_of, widened
from tod_dagster.flows.pushdown.needs import Needed
from tod_dagster.flows.pushdown.running import narrowly
from tod_dagster.flows.run import Progress, Run
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.flows.writing.spelling import as_written
from tod_dagster.flows.writing.staging import Staged
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Kind, Project
from tod_dagster.project.models import Model
from tod_dagster.project.saving import digest, link_or_copy, save_text


class SourceState(Model):
    settings: dict[str, Any]
    stamp: str | None = None
    """Of its files."""
    content: str | None = None
    """Of a table's rows. For a plain copy, the sink's fingerprint stands in."""
    bound_for: str | None = None
    """That of a masked copy's scan."""
    unused: tuple[str, ...] = ()
    tests: Tests = ()
    """With `unused`, what was left in a table, and so is not in `content`."""
    is_resident: bool = False
    """Whether its rows stayed in their database, so that nothing is known of them."""


class Provenance(Model):
    flow: str
    sink: str
    documents: dict[str, dict[str, Any]]
    """The flow and its repositories as they were, by their paths."""
    sources: dict[str, SourceState]
    names: dict[str, str]
    """The target's name for each column."""
    rows: int
    sums: tuple[str, ...]
    """The fingerprint of the rows, if it was taken."""
    rewrote: bool
    """Whether it left nothing of earlier writes."""
    algorithm: str = FIRST_ALGORITHM
    """That of `sums`, and of each source's `content`."""
    code: dict[str, str] = Field(default_factory=dict)
    """A digest of it, for each node that ran some of the project's."""
    arguments: Arguments | None = None
    target: Address | None = None
    """What was written, if the sink's address has a parameter."""
    slice: Slice | None = None
    """Where its rows lie in the target."""

    def comparable(self) -> Self:
        """Without the hashes that would now come out differently."""
        if self.algorithm == algorithm():
            return self
        sources = {name: each.model_copy(update={"content": None}) for name, each in self.sources.items()}
        return self.model_copy(update={"sums": (), "sources": sources})

    def flow_as_it_was(self, project: Project) -> Flow:
        then = _Recorded(project.root, self.documents)
        return draft_from(then, self.flow, then.read("flow", self.flow), self.arguments)


@dataclass(frozen=True)
class _Recorded(Project):
    documents: dict[str, dict[str, Any]]

    def read(self, kind: Kind, name: str) -> dict[str, Any]:
        return self.documents.get(self.where(kind, name)) or super().read(kind, name)


def pin_source(run: Run, flow: Flow, name: str, scratch: Path, may_stream: bool, needed: Needed | None) -> Scan | Spool:
    """A source's rows for a run, or its scan if they can stream. Its state is left in `scratch` for the sinks."""
    source, stem = flow.sources[name], _stem(flow.name, name)
    scan = source.narrow(run.catalog.scan(source.dataset))
    stamp = run.retrying(lambda: stamp_of(run.catalog, scan))
    sink = next(each for each in flow.sinks.values() if each.input == name) if flow.is_plain_copy(name) else None
    rows: Scan | Spool = scan
    if flow.keep_inputs:
        scan = _as_copied(run, scan, sink) if sink else scan
        rows = _pin_to_keep(run, scan, scratch / stem)
    elif not sink:
        scan, pin = _as_masked(run, flow, name, scan), partial(run.pin, folder=scratch, name=stem)
        scan, rows = narrowly(scan, needed, pin) if needed else (scan, pin(scan))
    content = content_of(rows, run.bench) if isinstance(rows, Spool) and not stamp else None
    if isinstance(rows, Scan) and sink and not may_stream:
        rows = run.pin(replace(scan, bound_for=run.catalog.holder(sink.dataset).kind), scratch, stem)
    state = SourceState(settings=_plain(dict(scan.settings)), stamp=stamp, content=content, bound_for=scan.bound_for)
    keep_state(flow, name, scratch, state.model_copy(update={"unused": scan.unused, "tests": scan.tests}))
    return rows.within(needed.around(rows.schema)) if isinstance(rows, Spool) and needed and scan.unused else rows


def keep_state(flow: Flow, source: str, scratch: Path, state: SourceState) -> None:
    save_text(scratch / f"{_stem(flow.name, source)}.json", state.model_dump_json())


def provenance_of(flow: Flow, sink: str, write: Staged, scratch: Path) -> Provenance:
    project = write.run.catalog.project
    documents = {flow.where: dict(flow.document)}
    for name in flow.repositories(sink):
        with suppress(TodError):
            documents[project.where("repository", name)] = project.read("repository", name)
    sources = {
        name: SourceState.model_validate_json((scratch / f"{_stem(flow.name, name)}.json").read_bytes())
        for name in flow.upstream(sink)
        if name in flow.sources
    }
    if scan := write.delivery.plan.scan:
        copied = write.sink.input
        sources[copied] = sources[copied].model_copy(update={"settings": _plain(dict(scan.settings))})
    names, part = {each.source.name: each.stored.name for each in write.fit.landings}, write.delivery.slice
    return Provenance(
        flow=flow.name,
        sink=sink,
        documents=_plain(documents),
        sources=sources,
        names=names,
        rows=write.in_source if write.sink.keeps_in_step else write.written.rows,
        algorithm=algorithm(),
        sums=() if write.sink.keeps_in_step or write.delivery.held else tuple(map(str, write.written.sums)),
        rewrote=write.write.rewrites or write.sink.mode in ("create", "mirror"),
        code={name: code for name in flow.upstream(sink) if (code := flow.nodes[name].code_digest())},
        arguments=flow.arguments,
        target=write.sink.dataset if sink in flow.templates else None,
        slice=part and replace(part, column=names[part.column]),
    )


def keep_inputs(project: Project, flow: Flow, sink: str, run_id: str, scratch: Path) -> None:
    """Keep what a published sink's sources pinned, and let go of the runs that are now too old."""
    runs = _kept_runs(project, flow.name)
    for name in flow.upstream(sink) if flow.keep_inputs else ():
        own, kept = scratch / _stem(flow.name, name), runs / run_id / _stem(flow.name, name)
        if name in flow.sources and not kept.exists():
            runs.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Another sink of the run may be doing the same.
            with suppress(FileExistsError):
                shutil.copytree(own, kept, copy_function=link_or_copy)
    newest_first = sorted(runs.glob("*"), key=lambda folder: folder.stat().st_mtime_ns, reverse=True)
    for folder in newest_first[flow.keep_inputs :]:
        shutil.rmtree(folder, ignore_errors=True)


def kept_input(project: Project, flow: str, run_id: str, name: str) -> Pinned | None:
    """`flow` is its name in that run."""
    try:
        (folder,) = (project.private / "kept").glob(f"*/{run_id}/{_stem(flow, name)}")
        pinned = TypeAdapter(Pinned).validate_json((folder / "pinned.json").read_bytes())
    except (OSError, ValueError):
        return None
    records, places = pinned.records, pinned.places
    return replace(
        pinned,
        records=replace(records, path=folder / records.path.name),
        places=places and replace(places, path=folder / places.path.name),
    )


def move_kept_inputs(project: Project, old: str, new: str) -> None:
    """So that a renamed flow lets go of them in time."""
    for run in _kept_runs(project, old).glob("*"):
        _kept_runs(project, new).mkdir(exist_ok=True, mode=0o700)
        shutil.copytree(run, _kept_runs(project, new) / run.name, copy_function=link_or_copy, dirs_exist_ok=True)
    shutil.rmtree(_kept_runs(project, old), ignore_errors=True)


def is_same_document(recorded: object, current: object) -> bool:
    return bool(recorded == _plain(current))


def _as_copied(run: Run, scan: Scan, sink: Sink) -> Scan:
    """As it would stream to its sink, since keeping the inputs must not change what is written."""
    return run.retrying(lambda: as_written(run.catalog, scan, sink, lambda own: fit_of(run.catalog, sink, own)[1]))


def _as_masked(run: Run, flow: Flow, name: str, scan: Scan) -> Scan:
    """A copy with masks gives its other columns just as one without would."""
    sink, *others = flow.sinks.values()
    if others or not ((copy := copied(flow, sink)) and copy.node == name):
        return scan
    return _as_copied(run, replace(scan, bound_for=run.catalog.holder(sink.dataset).kind), sink)


def _pin_to_keep(run: Run, scan: Scan, folder: Path) -> Spool:
    folder.mkdir(exist_ok=True)
    run.report(Progress(scan.address, "reading"))
    try:
        pinned = run.retrying(lambda: pin_records(run.sources, widened(run.sources, scan, False), folder, "records"))
    finally:
        run.report(Progress(scan.address, "done"))
    (folder / "pinned.json").write_bytes(TypeAdapter(Pinned).dump_json(pinned))
    return spool(pinned.taken(scan, run.bench, number=False), folder.parent, folder.name)


def _kept_runs(project: Project, flow: str) -> Path:
    return project.private / "kept" / flow


def _stem(flow: str, source: str) -> str:
    return f"source-{digest(flow, source)}"


def _plain(value: object) -> Any:
    """As JSON carries it. Settings take YAML's dates and numbers as their text."""
    if isinstance(value, dict):
        return {json.dumps(key) if isinstance(key, bool) else str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return json.loads(json.dumps(value, default=str))
