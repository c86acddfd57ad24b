"""The `tod` command: its subcommands, and how their errors end it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tod_dagster.cli import (
    accounts,
    datasets,
    diff,
    documents,
    edit,
    explore,
    files,
    flows,
    lineage,
    migrate,
    project,
    repositories,
    run,
    runs,
    serve,
    trace,
)
from tod_dagster.cli.auditing import audit_commands
from tod_dagster.cli.interrupts import prompt_interrupts
from tod_dagster.cli.output import tell
from tod_dagster.project.arrow_pandas import spare_pandas
from tod_dagster.project.errors import TodError, UsageError, from_system, full_disk

_QUERYING = {
    "preview",
    "count",
    "configure",
    "stats",
    "download",
    "diff",
    "check",
    "refresh",
    "trace",
    "flow",
    "repository",
}
"""The commands that may wait on a query, and that are safe to stop at any point. A run sees to Ctrl-C itself."""
_INTERRUPTED = 130
OWN_PROCESS = "tod_dagster.own_process"
"""The context's object where a command has its process to itself."""


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        audit_commands(self)

    def invoke(self, ctx: Any) -> Any:
        ctx.meta[OWN_PROCESS] = ctx.obj == OWN_PROCESS
        try:
            with ExitStack() as ctx.obj:
                return super().invoke(ctx)
        except KeyboardInterrupt:
            tell("Interrupted.")
            raise typer.Exit(_INTERRUPTED) from None
        except BrokenPipeError:
            raise
        except (TodError, OSError) as error:
            tell(f"Error: {from_system(error) if isinstance(error, OSError) else error}", "red")
            raise typer.Exit(2 if isinstance(error, UsageError) else _failure(ctx)) from None
        except Exception as error:
            if not (fault := full_disk(error)):
                raise
            tell(f"Error: {fault}", "red")
            raise typer.Exit(_failure(ctx)) from None


def _failure(context: typer.Context) -> int:
    return diff.TROUBLE if context.invoked_subcommand == "diff" else 1


@contextmanager
def _stopping_queries() -> Iterator[None]:
    from tod_dagster.engine.budget import Budget

    budget = Budget()
    with budget.applied(), prompt_interrupts(lambda: tell("Interrupted."), lambda: budget.stop(KeyboardInterrupt())):
        yield


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    project.init,
    project.connect,
    datasets.ls,
    project.refresh,
    datasets.preview,
    datasets.count,
    datasets.configure,
    explore.stats,
    explore.download,
    explore.search,
    files.upload,
    files.mkdir,
    files.mv,
    files.rm,
    files.restore,
    files.trash,
    edit.new,
    edit.edit,
    documents.rename,
    documents.duplicate,
    migrate.migrate,
    diff.diff,
    run.run,
    runs.runs,
    project.check,
    lineage.lineage,
    trace.trace,
    serve.serve,
    serve.worker,
    accounts.audit,
):
    app.command()(command)
app.add_typer(repositories.repository, name="repository")
app.add_typer(flows.flow, name="flow")
app.add_typer(accounts.user, name="user")
app.add_typer(accounts.token, name="token")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("tod-dagster"))
        raise typer.Exit


@app.callback()
def tod(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Browse files and databases in one catalog, and move them without changing a value."""
    if context.meta[OWN_PROCESS] and context.invoked_subcommand in {*_QUERYING, "migrate", "run"}:
        spare_pandas()
    if context.invoked_subcommand in _QUERYING:
        context.obj.enter_context(_stopping_queries())
