"""Commands that make and check a project and its connections."""

import sys
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from tod_dagster.cli.output import AsJson, say, say_json, say_table, tell, tell_notices
from tod_dagster.project.errors import UsageError, counted


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="By default the current folder.")] = Path(),
    example: Annotated[bool, typer.Option("--example", help="Fill it with a small shop's data and flows.")] = False,
) -> None:
    """Make a project."""
    from tod_dagster.actions.init import init

    project = init(folder, example)
    say(f"Made a project in {project.root}.")
    if example:
        from tod_dagster.actions.connect import refresh

        refresh(project)
        tell("In that folder, try `tod ls shop`, `tod preview workspace/customers.csv` and `tod run nightly`.")
    else:
        tell("Put files in its data folder, or add a database with `tod connect NAME URL`.")


def connect(
    name: Annotated[str, typer.Argument(help="What addresses will call it.")],
    url: Annotated[
        str | None, typer.Argument(help="A folder's path, or a URL such as postgresql://user@host/database.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every write.")] = False,
    password_env: Annotated[str | None, typer.Option(metavar="VARIABLE", help="Take the password from here.")] = None,
    url_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Take the whole URL from here, each time.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test and save a connection. A password goes to .env, never to YAML."""
    from tod_dagster.actions import connect as action
    from tod_dagster.project.folder import Project

    def ask() -> str:
        return str(typer.prompt(f"Password for {name}", hide_input=True, err=True))

    project = Project.current()
    existed = project.has("connection", name)
    can_ask = sys.stdin is not None and sys.stdin.isatty()
    if url is not None and url_env is None:
        connection = action.connect(
            project, name, url, read_only=read_only, password_env=password_env, ask=ask if can_ask else None
        )
    elif url_env is not None and url is None and password_env is None:
        connection = action.connect_variable(project, name, url_env, read_only)
    else:
        raise UsageError("Give a name, and then either a URL, or --url-env VARIABLE without --password-env.")
    (found,) = action.refresh(project, [name])
    notices = [each for each in (connection.remark(), found.error) if each]
    if as_json:
        say_json({"name": name, "kind": connection.kind, "datasets": len(found.datasets), "notices": notices})
        return
    verb = "Updated" if existed else "Connected"
    say(f"{verb} {name} ({connection.kind}): {counted(len(found.datasets), 'dataset')}.")
    tell_notices(notices)


def refresh(
    connections: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None, as_json: AsJson = False
) -> None:
    """Reread what the connections hold."""
    from tod_dagster.actions import connect as action
    from tod_dagster.project.folder import Project

    results = action.refresh(Project.current(), connections)
    unread = {str(each.address): each.error for result in results for each in result.datasets if each.error}
    notices = [each for result in results for each in result.notices]
    if as_json:
        found = [{"name": each.connection, "datasets": len(each.datasets), "error": each.error} for each in results]
        say_json({"connections": found, "unreadable": unread, "notices": notices})
    else:
        for result in results:
            if not result.error:
                say(f"{result.connection}: {counted(len(result.datasets), 'dataset')}")
        tell_notices(f"{address} cannot be read. {error}" for address, error in unread.items())
        tell_notices(notices)
    _end_with([result.error for result in results if result.error])


def check(as_json: AsJson = False) -> None:
    """Validate every definition against the real schemas, without writing."""
    from tod_dagster.actions import check as action
    from tod_dagster.project.folder import Project

    findings = action.check(Project.current())
    if as_json:
        say_json({"ok": not findings.errors, **asdict(findings)})
    else:
        checked = ", ".join(counted(number, kind) for kind, number in findings.checked.items())
        say(f"Checked {checked}: {counted(len(findings.errors), 'problem') if findings.errors else 'all is well'}.")
        for flow, own in groupby(findings.placements, lambda each: each["flow"]):
            say(f"Flow {flow}, with engine: database")
            rows = [(str(each["node"]), each["connection"] or "DuckDB", str(each["reason"])) for each in own]
            say_table([("Node", "Runs in", "Why"), *rows], indent="  ")
        tell_notices(findings.notices)
    _end_with(findings.errors)


def _end_with(errors: list[str]) -> None:
    for error in errors:
        tell(f"Error: {error}", "red")
    if errors:
        raise typer.Exit(1)
