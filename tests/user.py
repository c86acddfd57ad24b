"""Someone at the command line of a project."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML
from typer import testing
from typer.main import get_command

from tod_dagster.cli.app import app

PROGRAMS = Path(sys.executable).parent

# Typer would read the signatures of all commands again for each one.
testing._get_command = cache(get_command)


class User:
    def __init__(self, root):
        self.root = root

    def __call__(self, *arguments, status=0):
        """Run `tod` in this process, and require an exit status."""
        result = testing.CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def error(self, *arguments, status=1):
        return self(*arguments, status=status).stderr

    def start(self, program, *arguments, **options):
        """Start `tod` or `dagster` as a process of its own."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": self.root} | options
        return subprocess.Popen([PROGRAMS / program, *map(str, arguments)], **options)

    def shell(self, program, *arguments, status=0, **options):
        process = self.start(program, *arguments, **options)
        stdout, stderr = process.communicate(timeout=300)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def only(self, *arguments, status=0):
        """The outcome of the one target of a `migrate` or `run`."""
        (target,) = self.json(*arguments, status=status)["targets"]
        return target

    def rows(self, dataset):
        """As `preview --json` gives them, in a fixed order."""
        return sorted(self.json("preview", dataset, "--all")["rows"], key=repr)

    def columns(self, dataset):
        return {each["name"]: each["type"] for each in self.json("preview", dataset)["columns"]}

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def parquet(self, name, /, **columns):
        """Put a Parquet file in the workspace, and give its address."""
        pq.write_table(pa.table(columns), self.write(f"data/{name}.parquet", b""))
        return f"workspace/{name}.parquet"

    def document(self, path, **content):
        YAML().dump(content, self.write(path, ""))

    def flow(self, name, /, **nodes):
        self.document(f"assets/flows/{name}.yaml", nodes=nodes)
        return name

    def copy(self, name, source, target, mode="replace", read=None, **sink):
        """Save a flow of one source, with the settings `read`, and one sink."""
        return self.flow(
            name,
            source={"type": "source", "dataset": source, **(read or {})},
            target={"type": "sink", "input": "source", "dataset": target, "mode": mode, **sink},
        )

    def sequence(self, name, *steps, **settings):
        self.document(f"assets/sequences/{name}.yaml", steps=list(steps), **settings)
        return name
