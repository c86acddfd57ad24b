"""Whatever goes wrong inside a parser or a file system, told in the user's words."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import pyarrow as pa

from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.rows import Rows, Widened
from tod_dagster.project.errors import TodError, full_disk
from tod_dagster.project.messages import Setting


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (TodError, Widened, ImportError):
        raise
    except FileNotFoundError:
        raise TodError(f"{name} does not exist any more. Check the address.") from None
    except PermissionError:
        raise TodError(f"{name} may not be read. Check its permissions.") from None
    # Parsers raise anything from KeyError to struct.error on damaged bytes.
    except Exception as error:
        checkpoint()
        if fault := full_disk(error):
            raise fault from None
        cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise TodError(
            f"{name} cannot be read: {cause}. If it is cut short or damaged, get a new copy. If it has "
            "another format, set ",
            Setting("type"),
            ".",
        ) from error


def explaining(rows: Rows, name: str) -> Rows:
    def batches() -> Iterator[pa.RecordBatch]:
        with closing(rows), explained(name):
            for batch in rows.data:
                checkpoint()
                yield batch

    return replace(rows, data=batches())
