"""Keeping the glossary."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tod_dagster.actions.documents.trash import Discarded, discard
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.schema import Schema
from tod_dagster.flows.library import Library
from tod_dagster.lineage.glossary import Glossary, Term, term_from
from tod_dagster.lineage.ids import split_column
from tod_dagster.project.address import Address
from tod_dagster.project.errors import NotFound, TodError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Message, joined


def list_terms(project: Project) -> dict[str, Term | str]:
    """Each term, or what is wrong with it."""
    glossary = Glossary.load(project)
    return {
        name: glossary.terms.get(name) or glossary.broken[name] for name in sorted({*glossary.terms, *glossary.broken})
    }


def save_term(project: Project, name: str, settings: Mapping[str, object], *, overwrite: bool = False) -> str:
    """Save a term, keeping its file's comments, and say where."""
    term, where = term_from(project, name, settings), project.where("term", name)
    if project.has("term", name) and not overwrite:
        raise TodError(f"The term {name} already exists. Edit {where}, or choose another name.")
    glossary = Glossary.load(project)
    before = glossary.terms.get(name, Term())
    faults = [fault for each, fault in replace(glossary, terms={**glossary.terms, name: term}).faults() if each == name]
    new = [each for each in term.columns if each not in before.columns]
    faults += _column_faults(Catalog(project), Library.load(project), new, {}) if new else []
    if faults:
        raise TodError(f"{where}: ", joined(faults))
    values = term.model_dump(mode="json", exclude_defaults=True)
    with project.edit("term", name) as document:
        for key in document.keys() - values.keys():
            del document[key]
        for key, value in values.items():
            _put(document, key, value)
        if not document:
            document["kind"] = term.kind
    return where


def delete_term(project: Project, name: str) -> Discarded:
    """Its narrower terms stay, without it among their broader ones."""
    if not project.has("term", name):
        raise NotFound(f"There is no term named {name}.{nearest(name, project.names('term'))}")
    glossary = Glossary.load(project)
    item = discard(project, "term", name, narrower=[each for each in glossary.narrower(name) if each != name])
    for each in item.narrower:
        with project.whole.edit("term", each) as document:
            if rest := [other for other in glossary.terms[each].broader if other != name]:
                _put(document, "broader", rest)
            else:
                del document["broader"]
    return item


def adopt(project: Project, name: str, narrower: list[str]) -> None:
    """Put a term among the broader ones of those of these that still exist."""
    for each, term in Glossary.load(project).terms.items():
        if each in narrower and name not in (each, *term.broader):
            with project.whole.edit("term", each) as document:
                _put(document, "broader", [*term.broader, name])


def term_faults(catalog: Catalog, library: Library, coming: Mapping[Address, Schema]) -> Iterator[str]:
    """`coming` has the schemas of targets that flows will write."""
    project, glossary = catalog.project, Glossary.load(catalog.project)
    yield from glossary.broken.values()
    yield from (Message(f"{project.where('term', name)}: ", fault) for name, fault in glossary.faults())
    for name, term in glossary.terms.items():
        faults = _column_faults(catalog, library, list(term.columns), coming)
        yield from (Message(f"{project.where('term', name)}: ", fault) for fault in faults)


def missing_columns(project: Project, name: str) -> list[str]:
    """Those of a term that their datasets do not have, or that cannot be read."""
    catalog, library = Catalog(project), Library.load(project)
    term = Glossary.load(project).terms.get(name, Term())
    return [each for each in term.columns if _column_faults(catalog, library, [each], {})]


def _column_faults(
    catalog: Catalog, library: Library, columns: list[str], coming: Mapping[Address, Schema]
) -> list[str]:
    faults: list[str] = []
    for dataset, column in map(split_column, columns):
        address = Address.parse(dataset)
        try:
            connection = catalog.holder(address)
            if address in coming and column in coming[address].names:
                continue
            if library.written_in(address) and address not in coming and not connection.entry(address.path):
                continue
            is_coming = address in coming and not connection.entry(address.path)
            (coming[address] if is_coming else connection.describe(catalog.scan(address))).select(
                [column or ""], dataset
            )
        except TodError as error:
            faults.append(Message("columns: ", error))
    return faults


def _put(document: dict[str, Any], key: str, value: object) -> None:
    """A list is changed in place, so that its items keep their comments."""
    old = document.get(key)
    if isinstance(old, list) and isinstance(value, list):
        for index in reversed([at for at, each in enumerate(old) if each not in value]):
            del old[index]
        old.extend([each for each in value if each not in old])
    elif value not in (old, [old]):
        document[key] = value
