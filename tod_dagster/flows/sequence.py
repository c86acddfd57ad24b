"""A sequence: flows and other sequences that run together, maybe on a schedule."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.selection import Selection, select
from tod_dagster.connections.structure.model import Level
from tod_dagster.connections.writes import Case, ChangeFinding, Mode, Triggers
from tod_dagster.flows.document import Default, load_flow
from tod_dagster.flows.partitions import without_parameters
from tod_dagster.flows.schedule import Schedule
from tod_dagster.project.address import Address
from tod_dagster.project.documents import checked_name
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message
from tod_dagster.project.models import Model, validated


class Arrival(Model):
    files: Annotated[Address, AfterValidator(without_parameters)]
    """A glob, a folder or a file."""
    quiet: int = Field(default=15, ge=1, le=86400)
    """For how many seconds a file must have stayed the same."""


def _trigger(given: object) -> object:
    if isinstance(given, dict):
        return Arrival.model_validate(given)
    if not (given in ("changes", "upstream", None) or isinstance(given, Arrival)):
        raise ValueError("write upstream, changes, or {files: GLOB}")
    return given


class Migration(Model):
    """What `tod migrate` was asked, so that it can be asked again."""

    sources: tuple[Address, ...]
    to: Address
    exclude: tuple[str, ...] = ()
    format: str | None = None
    target_name: str | None = None
    mode: Mode | None = None
    keys: tuple[str, ...] = ()
    """As `--key` takes them."""
    cursors: tuple[str, ...] = ()
    """As `--cursor` takes them."""
    triggers: Triggers | None = None
    changes: ChangeFinding | None = None
    ignore: tuple[str, ...] = ()
    """As `--ignore` takes them."""
    structure: Level | None = None
    """None is `columns`."""
    names: Case | None = None
    leave_out: tuple[str, ...] = ()
    """As `--leave-out` takes them."""
    masks: tuple[str, ...] = ()
    """As `--mask` takes them."""
    flows: dict[Address, str] = Field(default_factory=dict)
    """The flow that copies each dataset."""
    left: tuple["Migration", ...] = ()
    """The flows whose datasets are no longer selected, under the flags of that time, in case they return."""

    def maker(self, dataset: Address) -> "Migration | None":
        """The migration as it was when it last had a flow for a dataset."""
        return next((each for each in (self, *self.left) if dataset in each.flows), None)

    def left_by(self, datasets: Collection[Address]) -> tuple["Migration", ...]:
        """What has left once only these datasets are selected."""
        left = []
        for each in (self, *self.left):
            if flows := {dataset: flow for dataset, flow in each.flows.items() if dataset not in datasets}:
                left.append(each.model_copy(update={"flows": flows, "left": ()}))
        return tuple(left)

    def selection(self, catalog: Catalog) -> Selection:
        """Without the copies that it has made, which lie among the sources when a folder is migrated to itself."""
        selection = select(catalog, self.sources, self.exclude, self.to)
        if not any(self.to.contains(source) for source in self.sources):
            return selection
        flows = (name for each in (self, *self.left) for name in each.flows.values())
        copies = {target for name in flows for target in _targets(catalog.project, name)}
        return replace(selection, members=[each for each in selection.members if each.address not in copies])

    def command(self, name: str) -> Command:
        """What brings its flows up to date."""
        return Command("migrate", *self.sources, "--to", self.to, "--name", name)

    def newcomers(self, catalog: Catalog, name: str) -> list[str]:
        """A notice of the datasets that have appeared in the selection since its flows were made."""
        try:
            members = self.selection(catalog).members
        except TodError as error:
            return [Message(f"{name} could not look for new datasets. ", error)]
        new = [each.address for each in members if each.address not in self.flows]
        if not new:
            return []
        return [
            Message(
                f"Not copied, as they appeared after {name} was made: {listed(new, 20)}. Add them with ",
                self.command(name),
                ".",
            )
        ]


class Sequence(Model):
    description: str | None = None
    steps: tuple[str, ...] = Field(min_length=1)
    """Flows or other sequences. Data dependencies come first, otherwise this order."""
    on_failure: Literal["continue", "stop"] = "continue"
    """After a step fails: go on with the steps that do not depend on it, or skip all later ones."""
    schedule: Schedule | None = None
    when: Annotated[Literal["changes", "upstream"] | Arrival | None, BeforeValidator(_trigger)] = None
    """Runs it when a log that its sinks follow has moved, when what it reads has been written, or when files arrive."""
    parameters: dict[str, Default] = Field(default_factory=dict)
    """Values for its flows' parameters, in place of their defaults."""
    migration: Migration | None = None


def _targets(project: Project, flow: str) -> list[Address]:
    return load_flow(project, flow).targets if project.has("flow", flow) else []


def load_sequence(project: Project, name: str) -> Sequence:
    return sequence_from(project, name, project.read("sequence", name))


def sequence_from(project: Project, name: str, values: Mapping[str, object]) -> Sequence:
    where = project.where("sequence", name)
    sequence = validated(Sequence, values, where)
    if project.has("flow", checked_name(name, "sequence")):
        raise TodError(f"{where}: a flow is also named {name}. Rename one of them.")
    return sequence
