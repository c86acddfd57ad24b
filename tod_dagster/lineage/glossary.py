"""`assets/terms/`: the words of the business, and the columns that they define."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator

from tod_dagster.flows.nodes.settings import one_or_many
from tod_dagster.lineage.ids import column_id, split_column
from tod_dagster.project.address import Address
from tod_dagster.project.documents import checked_name
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.models import Model, validated


def _column(typed: str) -> str:
    dataset, column = split_column(typed)
    if not column:
        raise ValueError(f"write {typed} as ADDRESS#column, as in shop/orders#amount")
    try:
        return column_id(str(Address.parse(dataset)), column)
    except TodError as error:
        raise ValueError(str(error)) from None


class Term(Model):
    label: str | None = None
    """How people write it. By default its name."""
    kind: Literal["term", "concept", "model"] = "term"
    """A term names a value, a concept groups terms, and a logical model groups concepts or terms."""
    definition: str | None = None
    """What it means."""
    broader: Annotated[tuple[str, ...], BeforeValidator(one_or_many)] = ()
    """The names of the terms, concepts and models that it belongs to."""
    columns: Annotated[tuple[Annotated[str, AfterValidator(_column)], ...], BeforeValidator(one_or_many)] = ()
    """The columns that it defines, each as ADDRESS#column. Their unchanged copies inherit it."""


@dataclass(frozen=True)
class Glossary:
    terms: dict[str, Term] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    """What is wrong with each that does not load."""

    @classmethod
    def load(cls, project: Project) -> Self:
        glossary = cls()
        for name in project.names("term"):
            try:
                glossary.terms[name] = term_from(project, name, project.read("term", name))
            except TodError as error:
                glossary.broken[name] = str(error)
        return glossary

    def narrower(self, name: str) -> list[str]:
        return [other for other, term in self.terms.items() if name in term.broader]

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each term whose broader ones are missing or lead back to it, with what is wrong."""
        for name, term in self.terms.items():
            for other in term.broader:
                if other not in self.terms and other not in self.broken:
                    hint = nearest(other, self.terms.keys() - {name}) or " Add it, or take it out."
                    yield name, f"broader: there is no term named {other}.{hint}"
        try:
            TopologicalSorter({name: term.broader for name, term in self.terms.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            for name in cycle[1:]:
                yield name, f"broader: it is broader than itself: {' -> '.join(cycle)}. Remove one of those links."


def term_from(project: Project, name: str, values: Mapping[str, object]) -> Term:
    where = project.where("term", name)
    try:
        checked_name(name, "term")
    except TodError as error:
        raise TodError(f"{where}: ", error) from None
    return validated(Term, values, where)
