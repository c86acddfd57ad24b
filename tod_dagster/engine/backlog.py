"""What a reader keeps on disk while it settles the types of text, so that a late misfit makes it read nothing again."""

import shutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from tod_dagster.engine.rows import Widened

T = TypeVar("T")

_ROOM_FOR_A_BYTE = 6
"""A file's text and its values take up to twice its size, and the target may be on the same disk."""


@dataclass(frozen=True)
class Piece:
    """Some rows' columns, by name."""

    path: Path

    @property
    def names(self) -> list[str]:
        with pa.OSFile(str(self.path)) as file:
            return list(pa.ipc.open_file(file).schema.names)

    def read(self, names: Sequence[str]) -> list[pa.Array]:
        """Only these are fetched."""
        places = {name: at for at, name in enumerate(self.names)}
        options = pa.ipc.IpcReadOptions(included_fields=[places[name] for name in names], use_threads=False)
        with pa.OSFile(str(self.path)) as file:
            batch = pa.ipc.open_file(file, options=options).get_batch(0)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return [columns[name] for name in names]


@dataclass(eq=False)
class Backlog:
    folder: Path
    report: Callable[[int], None] = lambda rows: None
    """Is told how many rows have been read."""
    rows: int = 0
    _pieces: int = 0
    _bytes: int = 0
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def has_room_for(self, size: int) -> bool:
        """For files of so many bytes."""
        return _ROOM_FOR_A_BYTE * size < shutil.disk_usage(self.folder).free

    def keep(self, columns: Mapping[str, pa.Array], rows: int) -> Piece:
        """Raises `Widened` rather than take more than half of the room, as a compressed file might."""
        batch = pa.record_batch(dict(columns))
        self.rows, self._pieces, self._bytes = self.rows + rows, self._pieces + 1, self._bytes + batch.nbytes
        if self._bytes > shutil.disk_usage(self.folder).free:
            raise Widened
        path = self.folder / f"{self._pieces}.arrow"
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        self.report(self.rows)
        return Piece(path)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """One of several files is opened for its types, and again for its rows."""
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made
