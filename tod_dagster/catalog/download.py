"""A dataset as a stream of gzipped CSV."""

import io
import os
import secrets
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.connections.base import Connection
from tod_dagster.connections.policies import VISIBLE_ROWS
from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.rows import Rows, rows_of
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.layouts.delimited import Delimited, writer
from tod_dagster.layouts.reading import stem
from tod_dagster.project.errors import TodError, counted, listed
from tod_dagster.project.messages import Code, Command, Message, Option

_FORMULA = r"^(?:[\s\p{Z}]*[-+=@＝＋－＠]|[\t\r])"
_HARMLESS = r"^ *[-+](?:[0-9.,][0-9., ]*(?:[eE][-+]?[0-9]+)?%?)? *$"
"""A signed number, or a sign alone."""
_GZIP = 31


@dataclass
class Download:
    """Iterate over it, once, for the bytes. `rows` and `notices` are complete at the end."""

    name: str
    source: Rows
    exact: bool
    compressed: bool = True
    rows: int = 0
    notices: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[bytes]:
        if not self.compressed:
            yield from self._text()
            return
        packer = zlib.compressobj(level=3, wbits=_GZIP)
        yield from filter(None, map(packer.compress, self._text()))
        yield packer.flush()

    def _text(self) -> Iterator[bytes]:
        fit, guarded = Delimited(type="delimited").fit(self.source.schema), Counter[str]()

        def safe(values: pa.Array, place: str) -> pa.Array:
            if self.exact or not (risky := pc.match_substring_regex(values, _FORMULA)).true_count:
                return values
            risky = pc.and_not(risky, pc.match_substring_regex(values, _HARMLESS))
            guarded[place] += risky.true_count
            return pc.if_else(risky, pc.binary_join_element_wise("'", values, ""), values)

        names = safe(pa.array(fit.schema.names, pa.string()), "the header").to_pylist()
        header = Schema(tuple(replace(each, name=name) for each, name in zip(fit.schema, names, strict=True)))
        with closing(fit.apply(self.source)) as rows, _naming_the_flag():
            yield _written(rows_of(header), header=True)
            for batch in rows.data:
                checkpoint()
                columns = [
                    safe(values, f"column {each.name}") if each.arrow == pa.string() else values
                    for values, each in zip(batch.columns, self.source.schema, strict=True)
                ]
                self.rows += len(batch)
                yield _written(rows_of(rows.schema, [pa.record_batch(columns, batch.schema)]), header=False)
        self.notices += [*self.source.notices, *fit.notices]
        if guarded.total():
            self.notices.append(
                Message(
                    f"A spreadsheet would run {counted(guarded.total(), 'value')} in {listed(+guarded)} as a formula, "
                    "so an apostrophe was put before each. Use ",
                    Option("download --exact"),
                    " to keep them as they are.",
                )
            )


def download(
    connection: Connection, scan: Scan, limit: int | None = None, *, exact: bool = False, visible_rows: bool = False
) -> Download:
    """Types are proven before this returns, so that most errors come before the first byte."""
    rows = connection.read(replace(scan, visible_rows=visible_rows), limit, prove=True)
    if not rows.schema.columns:
        raise TodError(f"{scan.address} has no rows and so no columns. There is nothing to download.")
    name = stem(scan.address.fixed.key[-1] if scan.address.is_glob else scan.address.name.replace("/", "_"))
    return Download(f"{name}.csv.gz", rows, exact)


def save_download(content: Download, path: Path | None, *, overwrite: bool = False) -> Path:
    """The file appears whole or not at all. A name that ends in .csv gets plain text."""
    path = path or Path()
    path = path / content.name if path.is_dir() else path
    if path.suffix.lower() not in (".csv", ".gz", ""):
        raise TodError(
            f"A download is CSV, so {path.name} would mislead. End the name with .csv.gz or .csv, or write "
            "another format with ",
            Command("migrate", "--as"),
            ".",
        )
    content.compressed = path.suffix.lower() != ".csv"
    with new_file(path, overwrite) as draft, draft.open("xb") as file:
        file.writelines(content)
    return path


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A draft to write, which becomes the file if the block ends well."""
    taken = TodError(
        f"{path} already exists. Name another file with ",
        Option("download -o"),
        ", or overwrite it with ",
        Option("download --force"),
        ".",
    )
    if not path.parent.is_dir():
        raise TodError(f"There is no folder {path.parent}. Make it first.")
    if not overwrite and os.path.lexists(path):
        raise taken
    if path.exists() and not path.is_file():
        raise TodError(f"{path} is not a regular file. Use ", Code("-o -"), " to write to standard output.")
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        yield draft
        if not overwrite and os.path.lexists(path):
            raise taken
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _naming_the_flag() -> Iterator[None]:
    try:
        yield
    except TodError as error:
        if not str(error).endswith(VISIBLE_ROWS):
            raise
        remedy = Message(
            "If the connection's user sees all that you want, download it with ", Option("download --visible-rows"), "."
        )
        raise TodError(str(error)[: -len(VISIBLE_ROWS)], remedy) from None


def _written(rows: Rows, header: bool) -> bytes:
    text = io.BytesIO()
    writer.write(rows, Delimited(type="delimited", header=header), text)
    return text.getvalue()
