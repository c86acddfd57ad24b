import os
import shutil
import time
from contextlib import ExitStack
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.served import PASSWORD, serving
from tests.systems import SYSTEMS, kind_parameters
from tests.user import User
from tod_dagster.project.garbage_collector import collect_seldom

NO_PARAMETERS = SimpleNamespace(params={})

# Tests reach only the loopback servers that they start.
os.environ |= {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}
for variable in [
    name for name in os.environ if name in ("DAGSTER_HOME", "TOD_PROJECT") or name.startswith(("PG", "OPENLINEAGE"))
]:
    del os.environ[variable]

collect_seldom()


def pytest_addoption(parser):
    parser.addoption("--pgbouncer", action="store_true", help="Only PostgreSQL's tests, and through PgBouncer.")


def pytest_collection_modifyitems(config, items):
    def uses_postgresql(item):
        kinds = {each for each in getattr(item, "callspec", NO_PARAMETERS).params.values() if str(each) in SYSTEMS}
        return kinds == {"postgresql"} or (kinds <= {"folder"} and "postgres" in item.fixturenames)

    if config.getoption("--pgbouncer"):
        SYSTEMS["postgresql"].is_pooled = True
        items[:] = filter(uses_postgresql, items)


@pytest.fixture(autouse=True)
def own_environment():
    """Libraries set variables too, as OpenLineage's client does, and later tests would inherit them."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def empty_history(tmp_path_factory):
    """The databases of a Dagster instance that has no runs. Making them takes longer than most tests."""
    from tod_dagster.actions.init import init
    from tod_dagster.orchestration.instance import open_instance
    from tod_dagster.orchestration.storage import close_databases

    project = init(tmp_path_factory.mktemp("history"))
    open_instance(project).dispose()
    close_databases()
    return project.private / "dagster"


@pytest.fixture
def tod(tmp_path, monkeypatch, empty_history, request):
    """A user in a new, empty project."""
    from tod_dagster.orchestration.storage import close_databases

    if not request.node.get_closest_marker("code_server"):
        monkeypatch.setattr("tod_dagster.actions.check.load_fault", lambda project: None)
    # Else each run would wait for a new file that lacks its last line end.
    monkeypatch.setattr("tod_dagster.connections.folder._REST_SECONDS", 0)
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    user = User(root)
    user("init")
    shutil.copytree(empty_history, root / ".tod/dagster", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.yaml"))
    yield user
    # Reading a new file looks through all open ones, so each test would slow down those after it.
    close_databases()


@pytest.fixture(scope="session")
def servers():
    """Gives the running server of a kind, started when first asked for."""
    with ExitStack() as running:
        yield cache(lambda server: running.enter_context(server()))


@pytest.fixture
def connect(tod, servers, tmp_path):
    """Connects the project to a new, empty system of a kind."""
    with ExitStack() as opened:

        def connected(kind, name="db"):
            system = SYSTEMS[kind](name, tmp_path / name, servers)
            opened.callback(system.close)
            tod("connect", name, system.url)
            return system

        yield connected


@pytest.fixture
def postgres(connect):
    return connect("postgresql", "pg")


@pytest.fixture
def sqlite(connect):
    return connect("sqlite", "lite")


@pytest.fixture(params=kind_parameters())
def system(request, connect):
    """Each kind of connection in turn."""
    return connect(request.param)


@pytest.fixture(params=kind_parameters(databases_only=True))
def database(request, connect):
    """Each kind of database in turn."""
    return connect(request.param)


@pytest.fixture
def client(tod, monkeypatch):
    """Gives a client of the project's app, signed in to an account named after its role, or with None signed out."""
    from argon2 import PasswordHasher
    from fastapi.testclient import TestClient

    from tod_dagster.project.accounts import Accounts
    from tod_dagster.project.folder import Project
    from tod_dagster.server.app import create_app

    # At its real cost, a hash takes longer than most requests.
    monkeypatch.setattr("argon2.PasswordHasher", partial(PasswordHasher, time_cost=1, memory_cost=64, parallelism=1))
    project = Project.at(tod.root)
    app = cache(lambda: create_app(project, "the-token"))

    def signed_in(role="admin"):
        client = TestClient(app(), base_url="http://localhost", follow_redirects=False)
        if role:
            if role not in Accounts(project).all():
                Accounts(project).add(role, role, PASSWORD)
            client.post("/api/session", json={"name": role, "password": PASSWORD}).raise_for_status()
        return client

    return signed_in


@pytest.fixture
def served(tod):
    """`tod serve` as a process of its own, without Dagster's processes."""
    with serving(tod, "--no-dagster") as server:
        yield server


@pytest.fixture
def paris():
    """The machine's clock is set to Paris time."""
    with pytest.MonkeyPatch.context() as clock:
        clock.setenv("TZ", "Europe/Paris")
        time.tzset()
        yield
    time.tzset()
