import pytest

from tests.flows.pushdown.engines import Engines, fill_postgresql
from tod_dagster.connections.reuse import reusing_drivers


@pytest.fixture
def engines(tod, postgres):
    fill_postgresql(postgres)
    with reusing_drivers():
        yield Engines(tod.root)
