"""Listing, checking, searching and saving repositories."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tod_dagster.actions.documents.mentions import namers
from tod_dagster.actions.documents.trash import Discarded, discard
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.preview import preview_rows
from tod_dagster.catalog.scratch import Scratch
from tod_dagster.connections.registry import WORKSPACE
from tod_dagster.engine.budget import Budget
from tod_dagster.engine.plan import Plan, Step
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.spool import spool
from tod_dagster.engine.sql.exact import exact_cast
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.engine.types import TEXT
from tod_dagster.flows.compiler.select import Relation
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.flows.matching import rules
from tod_dagster.flows.repository import Repository, load_repository
from tod_dagster.project.documents import checked_name, inline
from tod_dagster.project.errors import NotFound, TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.models import validated
from tod_dagster.project.rights import is_private


@dataclass(frozen=True)
class Described:
    repository: Repository
    schema: Schema
    rows: int
    flows: list[str]
    """Those that use it."""
    fault: str | None
    """Why its search fields no longer suit its dataset."""


def list_repositories(library: Library) -> dict[str, Repository | str]:
    """Each by name, or for one that does not load what is wrong."""
    found: dict[str, Repository | str] = {**library.repositories, **library.broken_repositories}
    return dict(sorted(found.items()))


def misfits(library: Library) -> dict[str, str]:
    """Those whose search fields no longer suit their dataset, with why. No server is asked: it is as last seen."""
    catalog, found = Catalog(library.project), {}
    for name, repository in library.repositories.items():
        if (dataset := repository.dataset).connection == WORKSPACE or is_private(dataset.connection):
            catalog.restudy(dataset)
        try:
            if (known := catalog.schemas.recall(dataset)) and known.schema:
                check_fields(repository, known.schema)
        except TodError as error:
            found[name] = str(error)
    return found


def check_fields(repository: Repository, schema: Schema) -> None:
    for column in schema.select(repository.fields, str(repository.dataset)):
        rules.check_column(repository.fields[column.name], column)


def describe(catalog: Catalog, name: str) -> Described:
    repository, fault = load_repository(catalog.project, name), None
    connection, scan = catalog.holder(repository.dataset), catalog.scan(repository.dataset)
    schema = connection.describe(scan)
    try:
        check_fields(repository, schema)
    except TodError as error:
        fault = str(error)
    catalog.restudy(repository.dataset)
    return Described(repository, schema, connection.count(scan), namers(catalog.project, "repository", name), fault)


def preview(catalog: Catalog, name: str, limit: int) -> Rows:
    dataset = load_repository(catalog.project, name).dataset
    with Budget.of_preview(catalog.project.settings).applied():
        return preview_rows(catalog.holder(dataset), catalog.scan(dataset), limit)


def search(catalog: Catalog, name: str, text: str, field: str | None = None, limit: int = 20) -> Rows:
    """The records that match the text in any search field, or in one, as a lookup would. The best come first."""
    repository, bench = load_repository(catalog.project, name), Scratch(catalog.project)
    if field is not None and field not in repository.fields:
        hint = nearest(field, repository.fields) or f" Its search fields are {listed(repository.fields)}."
        raise TodError(f"{field} is not a search field of {name}.{hint}")
    scan = catalog.scan(repository.dataset)
    with bench.folder() as folder:
        pinned = settled(lambda prove: spool(catalog.read(scan, prove=prove), folder, name))
        check_fields(repository, pinned.schema)
        records, scores = Relation("records", pinned.schema), []
        for column in [field] if field else repository.fields:
            rule = repository.fields[column]
            sought, (held,) = literal(text.replace("\0", "")), pinned.schema.select([column], name)
            if held.type != TEXT:
                # A lookup compares values, and 13.8 is 13.80.
                sought = f"coalesce(({exact_cast(sought, TEXT, held.type)})::{TEXT}, {sought})"
            values = (sought, f"{records.ref(column)}::{TEXT}")
            keys = ", ".join(f"{side} := {rules.key(rule, value)}" for side, value in zip("ab", values, strict=True))
            distance = rules.distance(rule, "pair.a", "pair.b")
            holds = (
                f"{rules.code(rule, 'pair.a')} = {rules.code(rule, 'pair.b')} AND {rules.within_reach(rule, distance)}"
            )
            score = rules.score([rules.similarity(rule, "pair.a", "pair.b", distance)])
            scores.append(f"list_transform([struct_pack({keys})], lambda pair: CASE WHEN {holds} THEN {score} END)[1]")
        taken = pinned.schema.names
        schema = Schema(
            (Column(records.spare("score") if "match_score" in taken else "match_score", "DOUBLE"), *pinned.schema)
        )
        scored = f"SELECT greatest({', '.join(scores)}), * FROM {records.sql}"
        names = ", ".join(f"c{index}" for index in range(len(schema)))
        sql = f"FROM ({scored}) AS scored ({names}) WHERE c0 IS NOT NULL ORDER BY c0 DESC, {names} LIMIT {int(limit)}"
        step = Step(
            "found",
            sql,
            Schema(tuple(replace(each, name=f"c{at}") for at, each in enumerate(schema))),
            (records.name,),
            name,
        )
        batches = [
            each.rename_columns(schema.names)
            for each in Plan({records.name: pinned}, (step,), step.name).read(bench).data
        ]
    return Rows(schema, iter(batches), list(pinned.notices))


def delete(project: Project, name: str) -> Discarded:
    """Its dataset stays."""
    with project.lock("documents"):
        if not project.has("repository", name):
            raise NotFound(f"There is no repository named {name}.")
        if flows := namers(project, "repository", name):
            raise TodError(f"The repository {name} is used by {listed(flows)}. Take it out of there first.")
        return discard(project, "repository", name)


def save(catalog: Catalog, name: str, settings: Mapping[str, object], *, overwrite: bool = False) -> str:
    """Save a repository whose fields suit its dataset, and say where."""
    project = catalog.project
    where = project.where("repository", checked_name(name, "repository"))
    if project.has("repository", name) and not overwrite:
        raise TodError(f"The repository {name} already exists. Edit {where}, or choose another name.")
    repository = validated(Repository, settings, where)
    check_fields(repository, catalog.holder(repository.dataset).describe(catalog.scan(repository.dataset)))
    values = repository.model_dump(mode="json", exclude_defaults=True)
    for column, rule in repository.fields.items():
        spelled = {"match": rule.match, **values["fields"][column]}
        values["fields"][column] = spelled if rule.replacements else inline(spelled)
    with project.edit("repository", name) as document:
        for key in document.keys() - values.keys():
            del document[key]
        document.update({key: value for key, value in values.items() if document.get(key) != value})
    catalog.restudy(repository.dataset)
    update_edges(catalog, Library.load(project))
    return where
