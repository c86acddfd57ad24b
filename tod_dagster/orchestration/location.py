"""The code location that Dagster knows a project by."""

from tod_dagster.orchestration import private
from tod_dagster.project.documents import read_document
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code

WORKSPACE_FILE = "workspace.yaml"
DEFAULT_LOCATION = "tod_dagster.definitions"


def code_location(project: Project) -> tuple[str, list[str]]:
    """The name of the code that workspace.yaml points at, and the arguments that load it."""
    path = project.root / WORKSPACE_FILE
    if not path.exists():
        return DEFAULT_LOCATION, ["--module-name", DEFAULT_LOCATION]
    read_document(path, WORKSPACE_FILE)
    try:
        (origin,) = private.WorkspaceFileTarget([str(path)]).create_origins()
        return origin.location_name, list(origin.loadable_target_origin.get_cli_args())
    except Exception:
        raise TodError(
            f"{WORKSPACE_FILE} must have one entry under load_from, such as ",
            Code("python_module: tod_dagster.definitions"),
            ". To add assets of your own, merge them into one module.",
        ) from None


def repository_origin(location: str) -> private.RemoteRepositoryOrigin:
    """Dagster finds a job or a schedule by these names, however the location is served."""
    return private.RemoteRepositoryOrigin(private.RegisteredCodeLocationOrigin(location), "__repository__")
