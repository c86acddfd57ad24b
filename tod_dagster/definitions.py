"""Dagster's entry point: the project in the current folder, or in `TOD_PROJECT`."""

from tod_dagster import build_definitions
from tod_dagster.project.collecting import collect_seldom
from tod_dagster.project.folder import Project

collect_seldom()
defs = build_definitions(Project.current().root)
