"""Deleting a saved graph."""

from tod_dagster.actions.discards import Discarded, discard
from tod_dagster.lineage.saved import existing_graph
from tod_dagster.project.folder import Project


def delete_graph(project: Project, name: str) -> Discarded:
    with project.lock("documents"):
        existing_graph(project, name)
        return discard(project, "graph", name)
