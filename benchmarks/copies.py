"""One copy by one contender, into a new target, with its result checked."""

import json
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks import data
from benchmarks.measuring import TOD, Usage, apart, measured

SUFFIXES = {"CSV": "csv", "JSON Lines": "jsonl"}
PEERS = Path(sys.prefix, "peers/bin/python")
CONTENDERS = {"tod": "tod", "count": "`verify: count`", "dlt": "dlt", "pandas": "pandas", "driver": "Bare driver"}


@dataclass(frozen=True)
class Copy:
    source: str
    target: str
    rows: int
    tables: int = 1
    times: int = 1
    """How often the source repeats its rows."""
    table: data.Table = data.TIDY

    @property
    def title(self) -> str:
        return f"{self.job}, {self.table.name}"

    @property
    def job(self) -> str:
        size = f"{self.tables} tables of {self.rows:,}" if self.tables > 1 else f"{self.rows * self.times:,}"
        return f"{size} rows, {self.source} to {self.target}"


@dataclass
class Track:
    """A folder and a server. Each source is made when it is first needed."""

    folder: Path
    server: data.Server
    schemas: set[str] = field(default_factory=set)

    def file(self, table: data.Table, rows: int, times: int = 1, suffix: str = "csv") -> Path:
        path = self.folder / f"{table.name}_{suffix}_{rows}_{times}" / f"t0.{suffix}"
        if not path.exists():
            path.parent.mkdir()
            if times > 1:
                data.repeat(self.file(table, rows), times, path)
            else:
                apart(data.write, table.select.format(rows=rows), path)
        return path

    def schema(self, copy: Copy) -> str:
        name = f"{copy.table.name}_{copy.rows}_{copy.tables}_{copy.times}"
        if name not in self.schemas:
            self.server.load(self.file(copy.table, copy.rows, copy.times), name, copy.tables, copy.table.columns)
            self.schemas.add(name)
        return name

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        return self.folder / name

    def project(self) -> Path:
        """A new one, which has not run yet."""
        template = self.folder / "template"
        if not template.exists():
            measured(TOD, "init", template, cwd=self.folder)
            for name, url in (
                ("files", self.folder),
                *((each, self.server.url(each)) for each in ("source", "target")),
            ):
                measured(TOD, "connect", name, url, cwd=template)
        return shutil.copytree(template, self.fresh("project"), dirs_exist_ok=True)

    def run(self, copy: Copy, contender: str) -> Usage:
        """Its CPU seconds include the server's."""
        out, server = self.fresh("out"), self.server
        if copy.source in SUFFIXES:
            path = self.file(copy.table, copy.rows, copy.times, SUFFIXES[copy.source])
            source, address = str(path), f"files/{path.relative_to(self.folder)}"
        else:
            schema = self.schema(copy)
            source, address = f"{server.url('source')}#{schema}", f"source/{schema}"
        if contender in ("tod", "count"):
            cwd = self.project()
            command = [TOD, "migrate", address, "--to", "files/out" if copy.target == "Parquet" else "target/copy"]
            if contender == "count":
                measured(*command, "--no-run", cwd=cwd)
                _count_only(cwd)
        else:
            cwd, target = out, out if copy.target == "Parquet" else server.url("target")
            command = [PEERS, Path(__file__).with_name("peers.py"), contender, copy.table.name, source, target]
        server.sql("target", "CREATE SCHEMA copy", "CHECKPOINT")
        before = server.cpu()
        usage = measured(*command, cwd=cwd)
        usage = replace(usage, cpu=usage.cpu + server.cpu() - before)
        if copy.target == "Parquet":
            (found,) = apart(data.query_files, f"SELECT {data.TOTALS} FROM written", out)
        else:
            (found,) = server.sql("target", f"SELECT {data.TOTALS} FROM copy.t0")
        server.sql("target", "DROP SCHEMA copy CASCADE")
        if found != (expected := copy.table.totals(copy.rows, copy.tables * copy.times)):
            sys.exit(f"{copy.title}: {contender} wrote rows whose {data.TOTALS} are {found}, not {expected}.")
        return usage


def _count_only(project: Path) -> None:
    from ruamel.yaml import YAML

    for path in project.glob("assets/flows/*.yaml"):
        flow = YAML(typ="safe").load(path)
        flow["nodes"]["target"]["verify"] = "count"
        path.write_text(json.dumps(flow))
