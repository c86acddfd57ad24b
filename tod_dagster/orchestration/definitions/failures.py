"""tod's errors as Dagster's failures."""

from collections.abc import Iterator
from contextlib import contextmanager

from dagster import Failure

from tod_dagster.orchestration.history.outcomes import parts_metadata
from tod_dagster.project.errors import TodError, from_system


def failure(message: str) -> Failure:
    return Failure(message, parts_metadata(message))


@contextmanager
def as_failure() -> Iterator[None]:
    try:
        yield
    except TodError as error:
        raise failure(str(error)) from None
    except OSError as error:
        raise failure(str(from_system(error))) from None
