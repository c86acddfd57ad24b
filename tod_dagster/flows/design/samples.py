"""The first rows of a source, and what a function makes of them, kept in `.tod/cache/` until something changes."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.files.store import FileStore
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.rows import SAMPLE_ROWS, settled
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.spool import Bench, Spool, spool
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.nodes.source import Source
from tod_dagster.project.errors import counted
from tod_dagster.project.folder import Project
from tod_dagster.project.saving import digest, link_or_copy, save_text

_NOTE = TypeAdapter(Spool)
_KEPT_SECONDS = 7 * 24 * 3600
_SHOWN_LINES, _SHOWN_WIDTH = 10, 300


def sample(catalog: Catalog, source: Source, bench: Bench, trust_tables: bool = False) -> Spool:
    """A database does not say when a table changes, so one is read again unless `trust_tables`.

    Even then it is if its columns have changed, or the sample would contradict the flow's check.
    """
    scan = source.narrow(catalog.scan(source.dataset))
    stamp, folder = _stamp(catalog, scan), _folder(catalog.project)
    chosen = scan.query, scan.columns, scan.where, scan.values
    own = digest(scan.address, *chosen, scan.visible_rows, sorted(scan.settings.items()))
    holder = catalog.holder(scan.address)
    path = folder / f"{own}-{digest(stamp or holder.describe(scan), holder.model_dump())}.parquet"
    if (stamp or trust_tables) and path.exists():
        with suppress(OSError, ValidationError):
            os.utime(path)
            return replace(_NOTE.validate_json(path.with_suffix(".json").read_bytes()), path=path)
    with bench.folder() as drafts:
        made = settled(lambda prove: spool(catalog.read(scan, SAMPLE_ROWS, prove), drafts, own))
        return _keep(made, path, own)


def computed(project: Project, flow: Flow, name: str, given: Mapping[str, Plan], bench: Bench, reuse: bool) -> Spool:
    """The inputs are pinned. What the node prints becomes a notice."""
    node, inputs = flow.nodes[name], [plan.spools[link] for link, plan in given.items()]
    assert isinstance(node, Computed)
    own, held = digest(flow.name, name), ((each.schema, each.notices, _content(each.path)) for each in inputs)
    # Hidden, as a change in the rest of the cache reloads Dagster, and this one changes with each edit of a draft.
    path = _folder(project) / ".made" / f"{own}-{digest(node, node.code_digest(), *held)}.parquet"
    # Another request may replace the cached file with that of another draft, so this one reads a link of its own.
    mine = bench.scratch / path.name
    if reuse:
        with suppress(OSError, ValidationError):
            known = _NOTE.validate_json(path.with_suffix(".json").read_bytes())
            link_or_copy(path, mine)
            return replace(known, path=mine)
    printed: list[str] = []
    with bench.folder() as drafts:
        made = node.made(name, {link: plan.read(bench) for link, plan in given.items()}, bench, drafts, printed.append)
        made = replace(made, notices=(*made.notices, *_shown(name, "\n".join(printed).splitlines())))
        mine.unlink(missing_ok=True)
        link_or_copy(made.path, mine)
        return replace(_keep(made, path, own), path=mine)


def _shown(name: str, lines: list[str]) -> Iterator[str]:
    for line in lines[:_SHOWN_LINES]:
        yield f"Node {name} printed: {line[:_SHOWN_WIDTH]}{'…' * (len(line) > _SHOWN_WIDTH)}"
    if rest := lines[_SHOWN_LINES:]:
        yield f"Node {name} printed {counted(len(rest), 'line')} more. A run's log keeps them."


def _folder(project: Project) -> Path:
    return project.private / "cache" / "samples"


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _keep(made: Spool, path: Path, own: str) -> Spool:
    save_text(path.with_suffix(".json"), _NOTE.dump_json(made).decode())
    made.path.replace(path)
    _clear_beside(path, own)
    return replace(made, path=path)


def _clear_beside(new: Path, own: str) -> None:
    """Its earlier versions, and the samples that nothing has used for long."""
    for each in new.parent.glob("*.parquet"):
        with suppress(FileNotFoundError):
            if each != new and (each.name.startswith(own) or each.stat().st_mtime < time.time() - _KEPT_SECONDS):
                each.unlink()
                each.with_suffix(".json").unlink()


def _stamp(catalog: Catalog, scan: Scan) -> str | None:
    connection = catalog.holder(scan.address)
    if not isinstance(connection, FileStore):
        return None
    return digest(*((file.path, file.size, file.modified) for file in connection.files(scan)[0]))
