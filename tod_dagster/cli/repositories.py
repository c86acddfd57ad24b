"""`tod repository`: reference datasets, and how their records are found."""

from typing import Annotated

import typer

from tod_dagster.cli.files import open_catalog
from tod_dagster.cli.output import AsJson, say, say_json, say_table, tell
from tod_dagster.project.errors import UsageError, counted, listed

repository = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, show, search and make repositories.")

Name = Annotated[str, typer.Argument(help="The repository's name.")]
Limit = Annotated[int, typer.Option(min=0, help="How many records to show.")]


@repository.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the repositories."""
    from tod_dagster.actions.repositories import list_repositories
    from tod_dagster.flows.library import Library
    from tod_dagster.project.folder import Project

    found = list_repositories(Library.load(Project.current())).items()
    if as_json:
        about = [{"error": each} if isinstance(each, str) else each.model_dump(mode="json") for _, each in found]
        say_json({"repositories": [{"name": name, **each} for (name, _), each in zip(found, about, strict=True)]})
    elif found:
        say_table(
            [
                (name, "broken", each) if isinstance(each, str) else (name, str(each.dataset), each.description or "")
                for name, each in found
            ]
        )
    else:
        tell("There are no repositories. Make one with `tod repository create`.")


@repository.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show a repository's dataset, columns and match rules, and the flows that use it."""
    from tod_dagster.actions.repositories import describe

    found = describe(open_catalog(), name)
    if as_json:
        columns = [{"name": each.name, "type": each.type} for each in found.schema]
        about = {"columns": columns, "rows": found.rows, "flows": found.flows}
        say_json({"name": name, **found.repository.model_dump(mode="json"), **about})
        return
    say(f"{name}: {counted(found.rows, 'record')} in {found.repository.dataset}. {found.repository.description or ''}")
    rows = []
    for column in found.schema:
        rule = found.repository.fields.get(column.name)
        lists = (f"{'/'.join(others)} for {word}" for word, others in rule.replacements.items()) if rule else ()
        rows.append((column.name, column.type, rule.match if rule else "", listed(lists)))
    say_table(rows, indent="  ")
    say(f"Used by {listed(found.flows) or 'no flow'}.")


@repository.command()
def preview(name: Name, limit: Limit = 100, as_json: AsJson = False) -> None:
    """Show a repository's first records."""
    from tod_dagster.actions.repositories import preview
    from tod_dagster.cli.grid import say_rows, say_rows_as_json

    rows = preview(open_catalog(), name, limit)
    say_rows_as_json(rows) if as_json else say_rows(rows, limit)


@repository.command()
def search(
    name: Name,
    text: Annotated[str, typer.Argument(help="The value to look up.")],
    field: Annotated[str | None, typer.Option(help="Search this field only.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Show the records that a value matches, with their scores."""
    from tod_dagster.actions.repositories import search
    from tod_dagster.cli.grid import say_rows, say_rows_as_json

    rows = search(open_catalog(), name, text, field, limit)
    say_rows_as_json(rows) if as_json else say_rows(rows, limit)


@repository.command()
def create(
    name: Name,
    dataset: Annotated[str, typer.Argument(help="The address of its records.")],
    field: Annotated[
        list[str],
        typer.Option(
            metavar="COLUMN[=RULE]", help="A search field. Rules: exact, normalized, edit_1, edit_2, phonetic."
        ),
    ],
    replace: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN:WORD=OTHER,...", help="Such as name:Robert=Bob,Rob.")
    ] = None,
    description: Annotated[str | None, typer.Option(help="What its records are.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a repository of a dataset."""
    from tod_dagster.actions.repositories import save

    rules = dict(each.rsplit("=", 1) if "=" in each else [each, "exact"] for each in field)
    lists: dict[str, dict[str, list[str]]] = {column: {} for column in rules}
    for each in replace or ():
        column = next((column for column in rules if each.startswith(f"{column}:")), "")
        word, _, others = each.removeprefix(f"{column}:").partition("=")
        if not (column and others):
            raise UsageError(f"--replace takes a search field and its words, as in name:Robert=Bob,Rob, not {each}.")
        lists[column].setdefault(word, []).extend(map(str.strip, others.split(",")))
    catalog = open_catalog()
    fields = {column: {"match": rule, "replacements": lists[column]} for column, rule in rules.items()}
    where = save(catalog, name, {"description": description, "dataset": catalog.address(dataset), "fields": fields})
    say_json({"name": name, "file": where}) if as_json else say(f"Saved in {where}.")
