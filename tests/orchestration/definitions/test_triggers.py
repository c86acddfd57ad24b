"""Sequences that run when files arrive, or when what they read has been written."""

from functools import partial
from types import SimpleNamespace

import dagster as dg
import pytest

from tests.flows.writing.test_slices import by_file, ids
from tests.orchestration.execution.test_workers import history
from tests.orchestration.test_partitions import ALL, monthly, states
from tests.served import eventually, serving
from tod_dagster import build_definitions
from tod_dagster.actions.sequences import set_paused, standings
from tod_dagster.flows import arrivals
from tod_dagster.project.folder import Project

IN = {"files": "workspace/in/*.csv"}


@pytest.fixture
def tick(tod, monkeypatch):
    """Lets time pass, evaluates a sensor or a schedule, and runs what it asks for. Gives the runs' partitions."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(arrivals, "time", SimpleNamespace(time=lambda: clock.now))

    def ticked(name, seconds=60):
        clock.now += seconds
        repository = build_definitions(tod.root).get_repository_def()
        with history(tod) as instance:
            if name.endswith("schedule"):
                asking, build = repository.get_schedule_def(name), partial(dg.build_schedule_context, instance)
            else:
                asking = repository.get_sensor_def(name)
                build = partial(dg.build_sensor_context, instance_ref=instance.get_ref())
            with build(repository_def=repository) as context:
                requests = asking.evaluate_tick(context).run_requests
            for each in requests:
                tags = {**each.tags, "dagster/sensor_name": name}
                repository.get_job(asking.job_name).execute_in_process(
                    instance=instance, tags=tags, raise_on_error=False
                )
        return [each.partition_key for each in requests]

    return ticked


def test_a_file_runs_once_it_is_at_rest_and_a_failure_waits_for_a_correction(tod, tick):
    tod.sequence("intake", by_file(tod, ALL), when=IN)
    tod.write("data/in/a.csv", "id\n1\n")
    tod.write("data/in/b.csv", "id\n2\n")
    with tod.write("data/in/c.csv", "id\n").open("a") as paused:
        assert tick("intake_files") == tick("intake_files", 5) == []
        tod.write("data/in/b.csv", "id\n2\nx\n")
        assert tick("intake_files") == ["a.csv"]
        paused.write("3\n")
    assert [tick("intake_files") for _ in range(3)] == [["b.csv"], ["c.csv"], []]
    assert ids(tod, ALL) == [1, 3]
    tod.write("data/in/b.csv", "id\n2\n")
    tod.write("data/in/d.csv", "id\n4\n")
    tod("run", "load", "--partition", "d.csv")
    (tod.root / ".tod/arrivals/intake.json").unlink()
    assert [tick("intake_files") for _ in range(3)] == [[], ["b.csv"], []]
    assert ids(tod, ALL) == [1, 2, 3, 4]


def test_without_partitions_files_that_arrive_together_make_one_run(tod, tick):
    tod.sequence("intake", tod.copy("all", IN["files"], ALL), when=IN)
    assert tick("intake_files") == []
    tod.write("data/in/a.csv", "id\n1\n")
    tick("intake_files")
    tod.write("data/in/b.csv", "id\n2\n")
    assert [tick("intake_files") for _ in range(3)] == [[], [None], []]
    (tod.root / "data/in/a.csv").unlink()
    assert (tick("intake_files"), tick("intake_files"), ids(tod, ALL)) == ([], [], [1, 2])
    assert tod.json("runs")["runs"][0]["trigger"] == "files"


def test_a_marker_starts_the_months_whose_files_are_there(tod, tick):
    tod.sequence("intake", monthly(tod), when={"files": "workspace/in/ready.txt"})
    tod.write("data/in/2025-02.csv", "id\n2\n")
    assert tick("intake_files") == tick("intake_files") == []
    tod.write("data/in/ready.txt", "")
    assert [tick("intake_files") for _ in range(3)] == [[], ["2025-02"], []]


def test_a_file_that_a_run_writes_for_itself_starts_no_other(tod, tick):
    tod.write("data/in/2025-01.csv", "id\n1\n")
    tod.write("data/in/2025-02.csv", "id\n2\n")
    tod.write("data/last/2025-02.csv/a folder in the way.csv", "id\n")
    second = monthly(tod, "second", "workspace/out/${partition}.csv", "workspace/last/${partition}.csv")
    tod.sequence("both", monthly(tod), second, when=IN)
    assert [tick("both_files") for _ in range(3)] == [[], ["2025-01", "2025-02"], []]
    tod("rename", "sequence:both", "intake")
    assert states(tod, "intake") == {"2025-01": "done", "2025-02": "failed", "2025-03": "missing"}


def test_a_renamed_sequence_rests_under_its_old_name_and_misses_no_time_under_its_new_one(tod):
    tod.sequence("old", tod.copy("all", IN["files"], ALL), when=IN, schedule={"cron": "0 2 * * *"})
    loaded = build_definitions(tod.root).get_repository_def()
    for is_paused in (True, False):
        set_paused(Project.at(tod.root), "old", is_paused)
    tod("rename", "sequence:old", "new")
    with history(tod) as instance:
        (state,) = instance.all_instigator_state()
        assert (state.instigator_name, state.is_running) == ("new_schedule", True)
        assert state.instigator_data.start_timestamp
        with dg.build_schedule_context(instance, repository_def=loaded) as context:
            assert "renamed" in loaded.get_schedule_def("old_schedule").evaluate_tick(context).skip_message
        with dg.build_sensor_context(instance_ref=instance.get_ref(), repository_def=loaded) as context:
            assert "renamed" in loaded.get_sensor_def("old_files").evaluate_tick(context).skip_message


def test_a_sequence_follows_what_it_reads(tod, tick):
    tod.write("data/a.csv", "id\n1\n")
    tod.copy("first", "workspace/a.csv", "workspace/mid/b.csv")
    tod.sequence("after", tod.copy("second", "workspace/mid", "workspace/c.csv"), when="upstream")
    assert tick("after_upstream") == []
    tod("run", "first")
    assert [tick("after_upstream") for _ in range(2)] == [[None], []]
    tod.write("data/a.csv", "id\n2\n")
    tod("run", tod.sequence("both", "first", "second"))
    assert (tick("after_upstream"), ids(tod, "workspace/c.csv")) == ([], [2])


def test_it_follows_partition_by_partition(tod, tick):
    tod.write("data/in/2025-01.csv", "id\n1\n")
    tod.write("data/in/2025-02.csv", "id\n2\n")
    second = monthly(tod, "second", "workspace/out/${partition}.csv", "workspace/last/${partition}.csv")
    tod.sequence("after", second, when="upstream")
    tod("run", monthly(tod), "--partition", "2025-01...2025-02")
    assert [tick("after_upstream") for _ in range(2)] == [["2025-01", "2025-02"], []]
    tod("run", "monthly", "--partition", "2025-01")
    assert tick("after_upstream") == ["2025-01"]


def test_a_schedule_runs_the_last_period_or_the_files_that_are_due(tod, tick):
    tod.write("data/in/2025-03.csv", "id\n3\n")
    tod.sequence("months", monthly(tod), schedule={"cron": "0 2 1 * *"})
    tod.sequence("files", by_file(tod, ALL), schedule={"cron": "0 2 * * *"})
    assert tick("months_schedule") == ["2025-03"]
    assert [tick("files_schedule") for _ in range(2)] == [["2025-03.csv"], []]


def test_triggers_that_would_never_rest_are_refused(tod):
    tod.write("data/a.csv", "id\n1\n")
    for name, source, target in ("1ab", "2bc", "3cd"):
        tod.copy(f"f{name}", f"workspace/{source}.csv", f"workspace/{target}.csv")
    tod.sequence("outer", "f1", "f3", when="upstream")
    tod.sequence("inner", "f2", when="upstream")
    assert "it would run for ever" in standings(Project(tod.root), ["outer"])[0].error
    tod.sequence("inner", "f2")
    tod.sequence("outer", "f1", when={"files": "workspace/*.csv"})
    assert "outer -> outer" in standings(Project(tod.root), ["outer"])[0].error
    tod.sequence("outer", by_file(tod, "workspace/in/clean_${partition}", partition_column=None), when=IN)
    assert "outer -> outer" in standings(Project(tod.root), ["outer"])[0].error


def test_three_files_that_arrive_under_tod_serve_are_each_loaded_once(tod):
    tod.sequence("intake", by_file(tod, ALL), when=IN | {"quiet": 1})
    (tod.root / "data/in").mkdir(parents=True)

    def loaded():
        runs = client.get("/api/runs", params={"name": "intake"}).json()
        return sorted(each["partition"] for each in runs) if all(each["is_over"] for each in runs) else []

    with serving(tod) as server:
        client = server.client()
        with (tod.root / "data/in/slow.csv").open("w") as slow:
            tod.write("data/in/a.csv", "id\n1\n")
            tod.write("data/in/b.csv", "id\n2\n")
            print("id\n30", file=slow, flush=True)
            assert eventually(lambda: len(now := loaded()) > 1 and now) == ["a.csv", "b.csv"]
            print("31", file=slow)
        tod.write("data/in/a.csv", "id\n10\n11\n")
        assert eventually(lambda: len(now := loaded()) > 3 and now) == ["a.csv", "a.csv", "b.csv", "slow.csv"]
        eventually(lambda: '"is_owed":false' in (tod.root / ".tod/arrivals/intake.json").read_text())
        assert len(loaded()) == 4
    assert tod.rows(ALL) == [[10, "a.csv"], [11, "a.csv"], [2, "b.csv"], [30, "slow.csv"], [31, "slow.csv"]]
