"""A schema as pg_dump gives it, entry by entry."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tod_dagster.connections.postgresql import catalog
from tod_dagster.connections.postgresql.session import PostgresSession
from tod_dagster.connections.structure.model import Extra
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Option

_ENTRY = re.compile(r"^--\n-- Name: (.*); Type: ([A-Z ]+); Schema: .*; Owner: .*\n--\n", re.M)
_BETWEEN = re.compile(r"(\s*^SET default_\w+ = .*;$)*\s*(^--\n-- PostgreSQL database dump complete\n[\s\S]*)?\Z", re.M)
_WITHOUT = ("owner", "privileges", "tablespaces", "publications", "subscriptions", "security-labels")
# Each with the table that it is a partition of, or else with itself.
_RELATIONS = f"""
    SELECT nspname, c.relname, (SELECT ARRAY[nspname, relname]::text[] FROM pg_class w
        JOIN pg_namespace s ON s.oid = w.relnamespace WHERE w.oid = coalesce(pg_partition_root(c.oid), c.oid))
    FROM {catalog.RELATIONS} WHERE nspname = ANY (%s) AND relkind IN ('r', 'p', 'f', 'v', 'm')
"""


def dumped(
    session: PostgresSession, options: Mapping[str, Any], schemas: Sequence[str], kept: Collection[Names]
) -> list[Extra]:
    if session.execute("SELECT pg_backend_pid()")[0][0] != session.driver.info.backend_pid:
        raise TodError(
            Option("migrate --structure", "all"),
            " runs pg_dump, whose settings would reach a pooler's other clients. Connect to the server "
            "itself for the first run.",
        )
    program = shutil.which("pg_dump")
    if not program:
        raise TodError(
            Option("migrate --structure", "all"),
            " needs pg_dump, which is not on the PATH. Install PostgreSQL's client programs.",
        )
    others = (path for *path, whole in session.execute(_RELATIONS, list(schemas)) if tuple(whole) not in kept)
    command = [
        *(program, "--encoding=UTF8", "--no-password", "--lock-wait-timeout=60000", "--extension=*"),
        *(f"--no-{each}" for each in _WITHOUT),
        *(f"--schema={session.quote(each)}" for each in schemas),
        *(f"--exclude-table={session.whole_name(tuple(path))}" for path in others),
    ]
    # A service file keeps the password out of the list of processes.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as service:
        given = {name: str(value) for name, value in options.items() if name not in ("service", "password")}
        service.write("[tod]\n" + "".join(f"{name}={value}\n" for name, value in given.items()))
        service.flush()
        secret = {"PGPASSWORD": options["password"]} if options.get("password") else {}
        variables = os.environ | secret | {"PGSERVICEFILE": service.name, "PGSERVICE": "tod"}
        return [
            Extra(kind, name, sql, is_early=section == "pre-data")
            for section in ("pre-data", "post-data")
            for kind, name, sql in _entries([*command, "--schema-only", f"--section={section}"], variables)
        ]


def _entries(command: Sequence[str], variables: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    done = subprocess.run(command, env=variables, capture_output=True, check=False)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())[:300].rstrip(".")
        raise TodError(f"{cause}. Use a pg_dump as new as the server, and a user who may read every table.")
    _, *pieces = _ENTRY.split(done.stdout.decode())
    for name, kind, sql in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if statements := _BETWEEN.sub("", sql, 1).strip():
            yield kind.lower().replace("fk constraint", "foreign key"), name, statements
