"""What every node offers. A node is its settings and its behaviour in one model."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field

from tod_dagster.engine.column_lineage.uses import Traced
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Spool, Workbench, spool
from tod_dagster.flows.compiler.parents import Parents
from tod_dagster.flows.compiler.select import Select
from tod_dagster.flows.nodes.settings import Input, one_or_many
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Message
from tod_dagster.project.models import Model

if TYPE_CHECKING:
    from tod_dagster.flows.compiler.inputs import Inputs

MAIN = ""
"""The output that goes by the node's own name."""
MADE = "made"
"""What a `Computed` node has made is known to its SQL as `NODE.made`."""


class Node(Model):
    outputs: ClassVar[tuple[str, ...]] = (MAIN,)
    """Each but the main one is linked as `NODE.NAME`."""

    type: str
    description: str | None = None
    """What it is for, in your words."""

    def links(self) -> dict[str, str]:
        """The outputs that feed this node, by the setting that names each."""
        return {}

    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.links().values()))

    def resolved(self, project: Project) -> Self:
        """With the other documents that it refers to loaded. It reads no data."""
        return self

    def sources(self) -> Mapping[str, "Node"]:
        """The datasets that it reads itself, by a label. Each joins the flow as the source `NODE.LABEL`."""
        return {}

    def repositories(self) -> tuple[str, ...]:
        """The names of those that it reads, through its own `sources`."""
        return ()

    @property
    def masks(self) -> bool:
        """Whether it puts pseudonyms in place of values."""
        return False

    def checks(self) -> dict[str, str]:
        """The description of each of its rules, by name. Each is an asset check, and needs a `Tally`."""
        return {}

    def code_digest(self) -> str:
        """Of the code that it runs, as it is on disk now, where its settings only name that. It runs none."""
        return ""

    def named_inputs(self) -> tuple[str, ...]:
        """Those whose names have a say in its rows or its columns."""
        return ()


class Transform(Node):
    """A node that compiles to SQL."""

    @abstractmethod
    def compile(self, inputs: "Inputs") -> Mapping[str, Select]:
        """A SELECT for each output. It reads no data."""

    @abstractmethod
    def parents(self, inputs: "Inputs") -> Mapping[str, Parents]:
        """For a trace, the same rows and where each comes from. Each input's last column numbers its rows."""

    def wording(self, column: str | None, setting: str | None) -> str:
        """How lineage words a column that one of its steps computes, or with None a step's choice of rows.

        No text for a column means that its values stay as they are.
        """
        return self.type

    def breaks_ties(self, column: str) -> bool:
        """Whether it orders by a column only to make the order the same in every run."""
        return False

    def own_query(self) -> str | None:
        """The user's SELECT, if its output is just that. Lineage then quotes it, in place of `wording`."""
        return None

    def unknowns(self) -> tuple[str, ...]:
        """The settings that were left for the data to decide. Until then its columns are not known."""
        return ()

    def named_by_data(self, columns: list[str]) -> list[str]:
        """Those of its output's columns whose names the unknowns decided. A viewer may not see them."""
        return []

    def learn(self, inputs: "Inputs", ask: Callable[[str], list[tuple[Any, ...]]]) -> dict[str, Any]:
        """A value for each unknown, as JSON carries it. `ask` runs a query over the inputs."""
        return {}


class SingleInput(Transform):
    input: Input
    """The node whose rows it takes."""

    def links(self) -> dict[str, str]:
        return {"input": self.input}


class ManyInputs(Transform):
    feeders: Annotated[tuple[Input, ...], BeforeValidator(one_or_many)] = Field(alias="inputs", min_length=1)
    """The nodes whose rows it takes."""

    def links(self) -> dict[str, str]:
        return {f"inputs.{index}": link for index, link in enumerate(self.feeders)}

    def named_inputs(self) -> tuple[str, ...]:
        return self.feeders


class Computed(ManyInputs):
    """A node whose rows are made outside SQL. Only a run, a sample or a trace makes them."""

    @abstractmethod
    def compute(self, given: Mapping[str, Rows], folder: Path, say: Callable[[str], None]) -> Rows:
        """`folder` is its own until the rows are read, and `say` writes to the run's log."""

    @abstractmethod
    def declared(self) -> Schema | None:
        """Its columns, if its settings tell them."""

    @abstractmethod
    def traced(self, given: Mapping[str, Traced], names: Sequence[str]) -> Traced:
        """Where its columns come from, which no SQL tells."""

    def unknowns(self) -> tuple[str, ...]:
        return () if self.declared() else ("columns",)

    def compile(self, inputs: "Inputs") -> Mapping[str, Select]:
        made = replace(inputs.own(MADE), ordered=True)
        return {MAIN: made.select(made.items())}

    def made(
        self, name: str, given: Mapping[str, Rows], bench: Workbench, folder: Path, say: Callable[[str], None]
    ) -> Spool:
        """Its rows in a file in the folder, with the inputs' notices before its own."""
        with bench.folder() as own:
            made = spool(self.compute(given, own, say), folder, f"{name}.{MADE}")
        above = dict.fromkeys(notice for rows in given.values() for notice in rows.notices)
        return replace(made, notices=(*above, *(Message(f"Node {name}: ", each) for each in made.notices)))
