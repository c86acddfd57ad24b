"""Validating every definition against the real schemas. No dataset is written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from tod_dagster.actions.logs import log_notices
from tod_dagster.actions.repositories import check_fields
from tod_dagster.actions.sequences import runnable_steps
from tod_dagster.actions.terms import term_faults
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.own_assets import recall_own
from tod_dagster.connections.registry import KINDS, connection_names
from tod_dagster.engine.schema import Schema
from tod_dagster.flows.design.check import check_flow
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.registry import NODES
from tod_dagster.flows.partitions import ByFile, files_of
from tod_dagster.flows.sequence import Arrival
from tod_dagster.flows.writing.following import followed_by
from tod_dagster.layouts.registry import LAYOUTS
from tod_dagster.orchestration.definitions.automation import automation_faults
from tod_dagster.orchestration.definitions.partitions import register_files
from tod_dagster.orchestration.instance import open_instance
from tod_dagster.orchestration.serving.loading import load_fault
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Message
from tod_dagster.project.registry import blaming_plugins
from tod_dagster.project.secrets import secret


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    faults: list[dict[str, str | None]] = field(default_factory=list)
    """The errors in flows once more, with the flow, the node and the setting apart."""
    placements: list[dict[str, str | None]] = field(default_factory=list)
    """Under `engine: database`: each flow and node, with its `engine`, its `connection` and the `reason`."""
    checked: dict[str, int] = field(default_factory=dict)
    """How many documents of each kind there are."""

    @contextmanager
    def about(self, where: str) -> Iterator[None]:
        try:
            with blaming_plugins():
                yield
        except TodError as error:
            self.errors.append(str(error) if str(error).startswith(where) else Message(f"{where}: ", error))


def check(project: Project) -> Findings:
    findings, own, loading = _check_documents(project), recall_own(project), Findings([])
    # Afterwards, as it loads the column edges that were just traced.
    with loading.about("workspace.yaml"):
        if fault := load_fault(project):
            loading.errors.append(fault)
    if recall_own(project) != own:
        # Only loading tells which datasets the user's own assets are yet to make.
        findings = _check_documents(project)
    findings.errors += loading.errors
    return findings


def _check_documents(project: Project) -> Findings:
    catalog, library = Catalog(project), Library.load(project)
    unreadable = (fault for name, fault in library.broken_flows.items() if name not in library.drafts)
    findings = Findings([*catalog.saved.broken.values(), *unreadable, *library.broken_sequences.values()])
    findings.checked = {
        kind: len(project.names(kind)) for kind in ("connection", "dataset", "repository", "flow", "sequence", "term")
    }
    # No error, unless a document needs it.
    findings.notices += (fault for each in (KINDS, LAYOUTS, NODES) for fault in each.faults.values())
    with findings.about("tod.yaml"):
        findings.notices += _webhook_notices(project)
    for name in connection_names(project):
        with findings.about(project.where("connection", name)):
            catalog.connection(name).test()
    coming: dict[Address, Schema] = {}
    sampled: dict[str, dict[str, Schema]] = {}
    for flow in (*(library.flows[name] for name in library.in_order()), *library.drafts.values()):
        checked = check_flow(catalog, library, flow, coming)
        coming |= checked.targets
        sampled[flow.name] = checked.schemas
        findings.errors += [fault.at(flow.where) for fault in checked.faults]
        findings.notices += [notice.at(flow.where) for notice in checked.notices]
        findings.faults += [{"flow": flow.name, **asdict(fault)} for fault in checked.faults]
        findings.placements += (
            {"flow": flow.name, "node": name, "engine": "database" if each.connection else "duckdb", **asdict(each)}
            for name, each in checked.placements.items()
        )
    findings.errors += automation_faults(library).values()
    update_edges(catalog, library, sampled)
    findings.errors += term_faults(catalog, library, coming)
    findings.errors += library.broken_repositories.values()
    for name, repository in library.repositories.items():
        with findings.about(project.where("repository", name)):
            dataset = repository.dataset
            if dataset in coming:
                check_fields(repository, coming[dataset])
            elif catalog.holder(dataset).entry(dataset.path) or not library.written_in(dataset):
                check_fields(repository, catalog.holder(dataset).describe(catalog.scan(dataset)))
    for address, name in catalog.saved.names.items():
        if not library.written_in(address):
            with findings.about(project.where("dataset", name)):
                catalog.holder(address).describe(catalog.scan(address))
    for name, sequence in library.sequences.items():
        with findings.about(project.where("sequence", name)):
            runnable_steps(library, name)
            if sequence.migration:
                findings.notices += sequence.migration.newcomers(catalog, name)
            if isinstance(sequence.when, Arrival):
                files_of(catalog, sequence.when.files)
            if sequence.when == "changes" and not followed_by(catalog, library, name):
                raise TodError(
                    Code("when: changes"),
                    " needs a sink with ",
                    Code("changes: log"),
                    ". Add one, or remove ",
                    Code("when"),
                    ".",
                )
    findings.notices += log_notices(catalog, library)
    if any(isinstance(flow.partitions, ByFile) for flow in library.flows.values()):
        with suppress(TodError), open_instance(project) as instance:  # Each flow's own check has said why not.
            register_files(instance, catalog, library.flows.values())
    return findings


def _webhook_notices(project: Project) -> list[str]:
    """No error, since the variable may be set only where the project is served."""
    webhook = project.settings.webhook
    try:
        if webhook and webhook.url_env:
            secret(project, webhook.url_env, "tod.yaml: the webhook")
    except TodError as error:
        return [str(error)]
    return []
