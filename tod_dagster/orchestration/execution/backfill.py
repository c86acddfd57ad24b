"""Many partitions from this process: a Dagster run for each, several at once where they write apart."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from uuid import uuid4

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import check_request, steps_of
from tod_dagster.flows.run import Progress, RunRequest
from tod_dagster.flows.writing.results import KILLED, STOPPED
from tod_dagster.orchestration.definitions.placement import Lineup
from tod_dagster.orchestration.execution.executor import start_forkserver
from tod_dagster.orchestration.execution.launch import launch
from tod_dagster.orchestration.history.outcomes import Report
from tod_dagster.orchestration.history.partitions import partition_states
from tod_dagster.orchestration.instance import open_instance, sweep
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Message, joined

_LEAST_ON_A_CLUSTER = 4
Runs = Sequence[tuple[RunRequest, str]]


def backfill(
    project: Project,
    name: str,
    request: RunRequest,
    typed: Sequence[str],
    only_missing: bool,
    watch: Callable[[Progress], None],
    first_id: str,
) -> Report:
    """`typed` has keys and ranges. Without any, it takes all."""
    catalog, library = Catalog(project), Library.load(project)
    lineup = Lineup(name, library, steps_of(library, name))
    if not lineup.partitions:
        raise TodError(f"{name} has no partitions. Give a flow ", Code("partitions"), ", or run it whole.")
    keys = lineup.partitions.chosen(catalog, list(typed)) if typed else lineup.partitions.keys(catalog)
    check_request(library, lineup.steps, replace(request, partition=keys[0] if keys else None))
    if only_missing:
        with open_instance(project) as instance:
            sweep(project, instance)
            due = {
                each.key
                for each in partition_states(catalog, library, instance, name, request.parameters)
                if each.is_due
            }
        others, keys = len(keys), [key for key in keys if key in due]
        if not keys:
            return Report(None, [], [f"Nothing of {name} is missing: {counted(others, 'partition')} done or running."])
    is_on_cluster = project.settings.executor == "celery" and not request.workers
    width = request.workers or max(project.settings.workers, _LEAST_ON_A_CLUSTER * is_on_cluster)
    is_spread = width > 1 and len(keys) > 1 and not lineup.takes_turns
    request = replace(request, workers=None if is_on_cluster else 1) if is_spread else request
    ids = chain([first_id], iter(lambda: str(uuid4()), None))
    runs = [(replace(request, partition=key), run_id) for key, run_id in zip(keys, ids, strict=False)]
    reports = dict(_at_once(project, name, runs, width) if is_spread else _in_turn(project, name, runs, watch))
    return _as_one({key: reports[key] for key in keys if key in reports}, len(keys))


def _in_turn(
    project: Project, name: str, runs: Runs, watch: Callable[[Progress], None]
) -> Iterator[tuple[Any, Report]]:
    for request, run_id in runs:
        yield request.partition, (report := _launched(project, name, request, watch, run_id))
        if report.was_stopped:
            return


def _at_once(project: Project, name: str, runs: Runs, width: int) -> Iterator[tuple[Any, Report]]:
    """Each in a process of its own, so that one which is killed takes no other along."""
    start_forkserver()
    context, waiting = multiprocessing.get_context("forkserver"), deque(runs)
    going: dict[Any, tuple[BaseProcess, RunRequest, str]] = {}
    while waiting or going:
        try:
            while waiting and len(going) < width:
                (request, run_id), (ours, theirs) = waiting.popleft(), context.Pipe(duplex=False)
                child = context.Process(target=_in_child, args=(project.root, name, request, run_id, theirs))
                child.start()
                theirs.close()
                going[ours] = child, request, run_id
            ready: list[Any] = wait(list(going))
        except KeyboardInterrupt:
            waiting.clear()
            for each, _, _ in going.values():
                with suppress(ProcessLookupError):
                    assert each.pid
                    os.kill(each.pid, signal.SIGINT)
            continue
        for pipe in ready:
            process, request, run_id = going.pop(pipe)
            report = Report(run_id, [], error=KILLED)
            with suppress(EOFError), pipe:
                report = pipe.recv()
            process.join()
            if report.was_stopped:
                waiting.clear()
            yield request.partition, report


def _in_child(root: Path, name: str, request: RunRequest, run_id: str, pipe: Connection) -> None:
    # Ctrl-C would come twice, from the terminal and from the parent, and the second would cut the undoing short.
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    report = Report(None, [], error=STOPPED)
    with suppress(KeyboardInterrupt):
        report = _launched(Project(root), name, request, lambda _: None, run_id)
    with suppress(BrokenPipeError):
        pipe.send(report)


def _launched(
    project: Project, name: str, request: RunRequest, watch: Callable[[Progress], None], run_id: str
) -> Report:
    """One partition's refusal does not stop the others."""
    try:
        return launch(project, name, request, watch, run_id)
    except TodError as error:
        return Report(None, [], error=str(error))


def _as_one(reports: dict[str, Report], wanted: int) -> Report:
    errors: list[str] = [Message(f"{key}: ", each.error) for key, each in reports.items() if each.error]
    if left := wanted - len(reports):
        errors.append(f"{counted(left, 'partition')} not run, as the run was stopped.")
    return Report(
        next((each.run_id for each in reversed(reports.values()) if each.run_id), None),
        [target for each in reports.values() for target in each.targets],
        list(dict.fromkeys(notice for each in reports.values() for notice in each.notices)),
        joined(errors) or None,
        next((each.parameters for each in reports.values() if each.parameters), {}),
        {key: each.run_id for key, each in reports.items()},
    )
