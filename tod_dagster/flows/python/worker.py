"""The process of one call. It imports little of tod, so that it starts quickly."""

import inspect
import json
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from decimal import Decimal
from importlib import import_module, machinery
from pathlib import Path
from types import CodeType
from typing import Any, get_args, get_origin

import pyarrow as pa

from tod_dagster.flows.python.protocol import CALL, OUTCOME, Call, Outcome, Refused, input_file, piece_file
from tod_dagster.project.messages import Code, Message, parts_of

_BATCH_ROWS = 100_000


class _Uncached(machinery.SourceFileLoader):
    """Python trusts its bytecode if the source has the same size and was saved in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def main(folder: Path) -> None:
    _end_with_parent()
    call: Call = pickle.loads((folder / CALL).read_bytes())
    outcome = Outcome()
    try:
        _keep(_results(call, folder, outcome.notices), folder, outcome)
    except Refused as error:
        outcome.error = str(error)
    except BaseException as error:
        outcome.error = _explained(error, call)
    told = asdict(outcome) | {"error": outcome.error and parts_of(outcome.error)}
    (folder / OUTCOME).write_text(json.dumps(told, default=vars), encoding="utf-8")


def _end_with_parent() -> None:
    """tod holds the other end of the standard input, and closes it even when it is killed."""
    line = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(line, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _imported(call: Call) -> Callable[..., Any]:
    for folder in map(str, call.folders):
        compiled = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
        sys.path_importer_cache[folder] = machinery.FileFinder(folder, compiled, (_Uncached, [".py"]))
    sys.path_importer_cache[str(call.closed)] = machinery.FileFinder(str(call.closed))
    sys.path.insert(0, str(call.root))
    name, _, function = call.function.partition(":")
    module = import_module(name)
    if getattr(module, "__file__", None) != str(call.file):
        raise Refused(f"Python has another module named {name}. Rename {call.file.relative_to(call.root)}.")
    found: Callable[..., Any] = getattr(module, function)
    return found


def _results(call: Call, folder: Path, notices: list[str]) -> Iterator[pa.RecordBatchReader]:
    function = _imported(call)
    signature = inspect.signature(function)
    tables = [pa.ipc.open_stream(pa.memory_map(str(input_file(folder, at)))) for at in range(len(call.inputs))]
    by_name = set(call.inputs) <= _named(signature)

    def arranged(inputs: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        return ([], dict(zip(call.inputs, inputs, strict=True))) if by_name else (inputs, {})

    try:
        positional, named = arranged(list(tables))
        bound = signature.bind(*positional, **named, **call.arguments).arguments
    except TypeError as error:
        given = ", ".join([*call.inputs, *(f"{name}=..." for name in call.arguments)])
        raise Refused(
            f"{call.function}({', '.join(signature.parameters)}) cannot be called with ({given}): "
            f"{str(error).rpartition('bind() ')[2]}. Change the node's inputs or arguments, or the function."
        ) from None
    hints = {name: _annotation(function, each) for name, each in signature.parameters.items()}
    kinds = [next((hints[name] for name, each in bound.items() if _holds(each, table)), None) for table in tables]
    arguments = {
        name: _converted(name, value, hints.get(name), signature.parameters.get(name))
        for name, value in call.arguments.items()
    }
    rest = [_given(table, kind, call) for table, kind in zip(tables[1:], kinds[1:], strict=True)]
    if not _is_stream(kinds[0]) and (call.batch_rows or kinds[0] is pa.RecordBatch):
        firsts = (_shaped(each, kinds[0], call) for each in _batches(tables[0], call))
    else:
        firsts = (_given(each, kinds[0], call) for each in tables[:1])
    for first in firsts:
        # One call must not see what another has done to a DataFrame.
        positional, named = arranged([first, *(each.copy(deep=False) if _is_pandas(each) else each for each in rest)])
        yield from _readers(function(*positional, **named, **arguments), call, notices)


def _named(signature: inspect.Signature) -> set[str]:
    every = signature.parameters.values()
    return {each.name for each in every if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}


def _holds(bound: object, table: object) -> bool:
    """`*tables` is bound to several."""
    return bound is table or (isinstance(bound, tuple) and any(each is table for each in bound))


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """As text if it names what was imported only for a type checker."""
    hint = None if parameter.annotation is parameter.empty else parameter.annotation
    with suppress(Exception):
        return eval(hint, inspect.unwrap(function).__globals__) if isinstance(hint, str) else hint
    return hint


def _converted(name: str, value: Any, hint: Any, parameter: inspect.Parameter | None) -> Any:
    """YAML has no decimals or dates, and keeps 0.50 as text. A default that is a number stands for an annotation."""
    if hint is None and isinstance(value, str | Decimal) and parameter and type(parameter.default) in (int, float):
        hint = int | float
    if hint is None or isinstance(hint, str) or type(value) is hint:
        return value
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    config = ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    try:
        return TypeAdapter(tuple[hint], config=config).validate_python([value])[0]
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Input ")
        raise Refused(f"the argument {name} is {value!r}, and {cause}. Change it, or its annotation.") from None


def _is_stream(kind: Any) -> bool:
    return kind is pa.RecordBatchReader or getattr(get_origin(kind), "__name__", "") in ("Iterator", "Iterable")


def _given(table: pa.RecordBatchReader, kind: Any, call: Call) -> Any:
    if kind is pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(
            table.schema, (_shaped(each, pa.RecordBatch, call) for each in _batches(table, call))
        )
    if _is_stream(kind):
        return (_shaped(each, next(iter(get_args(kind)), None), call) for each in _batches(table, call))
    return _shaped(table.read_all(), kind, call)


def _batches(table: pa.RecordBatchReader, call: Call) -> Iterator[pa.Table]:
    """At least one, so that the function can give its columns."""
    size, held, has_given = call.batch_rows or _BATCH_ROWS, pa.Table.from_batches([], table.schema), False
    for batch in table:
        held = pa.concat_tables([held, pa.Table.from_batches([batch])])
        while len(held) >= size or (len(held) and not call.batch_rows):
            yield held.slice(0, size)
            held, has_given = held.slice(min(size, len(held))), True
    if len(held) or not has_given:
        yield held


def _shaped(table: pa.Table, kind: Any, call: Call) -> Any:
    if kind is pa.RecordBatch:
        return pa.concat_batches(table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)])
    if call.takes == "arrow" or not (call.takes or "DataFrame" in str(kind)):
        return table
    if not call.takes and isinstance(kind, type) and not any(map(_is_of_pandas, kind.__mro__)):
        raise Refused(
            f"{call.function} asks for a DataFrame of {kind.__module__.partition('.')[0]}. Annotate it as "
            "pyarrow.Table or pandas.DataFrame, and convert that."
        )
    try:
        from tod_dagster.flows.python.frames import frame_of
    except ModuleNotFoundError:
        raise Refused(Message(f"{call.function} takes a DataFrame. Run ", Code("pip install pandas"), ".")) from None
    return frame_of(table)


def _is_of_pandas(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "pandas"


def _is_pandas(value: object) -> bool:
    return any(map(_is_of_pandas, type(value).__mro__)) and hasattr(value, "index")


def _readers(result: Any, call: Call, notices: list[str]) -> Iterator[pa.RecordBatchReader]:
    if _is_pandas(result):
        from tod_dagster.flows.python.frames import table_of

        result = table_of(result, notices)
    if isinstance(result, pa.RecordBatchReader):
        yield result
    elif hasattr(result, "__arrow_c_stream__") and not isinstance(result, pa.ChunkedArray):
        yield pa.RecordBatchReader.from_stream(result)
    elif isinstance(result, Iterator):
        for each in result:
            yield from _readers(each, call, notices)
    else:
        what = "nothing" if result is None else f"a {type(result).__name__}"
        example = ", as in pyarrow.table(...)" if isinstance(result, Mapping) else ""
        raise Refused(f"{call.function} gave {what}. Return or yield an Arrow table{example}, or a DataFrame.")


def _keep(results: Iterator[pa.RecordBatchReader], folder: Path, outcome: Outcome) -> None:
    with ExitStack() as writing:
        schema = None
        for result in results:
            if schema is None or schema != result.schema:
                writing.close()
                schema = result.schema
                writer = writing.enter_context(pa.ipc.new_stream(str(piece_file(folder, outcome.pieces)), schema))
                outcome.pieces += 1
            for batch in result:
                writer.write_batch(batch)


def _explained(error: BaseException, call: Call) -> str:
    """By the innermost line that is the user's own. The rest of the traceback is printed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [index for index, each in enumerate(frames) if Path(each.filename).parent in call.folders]
    shown = traceback.TracebackException.from_exception(error)
    del shown.stack[: own[0] if own else 0]
    print("".join(shown.format()), file=sys.stderr, end="")
    cause = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())[:1000].rstrip(".")
    if isinstance(error, AttributeError | TypeError) and "'pyarrow.lib.Table'" in cause:
        cause += ". For a DataFrame, annotate the parameter as pandas.DataFrame"
    if not own:
        return f"{call.function}: {cause}."
    last = frames[own[-1]]
    return Message(
        f"{Path(last.filename).relative_to(call.root)}, line {last.lineno}, at ", Code(last.line or ""), f": {cause}."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
