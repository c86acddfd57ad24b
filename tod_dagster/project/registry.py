"""The kinds of connection, layout or node by name: tod's own, then those that other packages add by entry point."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

from tod_dagster.project.arrow_pandas import restore_pandas
from tod_dagster.project.errors import TodError
from tod_dagster.project.models import Model

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

M = TypeVar("M", bound=Model)

_titles: dict[str, str] = {}
"""What messages call each package that has added something, by the name under which it is imported."""


@dataclass
class _Added(Generic[M]):
    classes: dict[str, type[M]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)


class Registry(Mapping[str, type[M]]):
    """Other packages are imported only when a name is not tod's own, or all are asked for."""

    def __init__(
        self,
        group: str,
        base: type[M],
        setting: str,
        own: Mapping[str, type[M] | str],
        lacks: Callable[[type[M]], str | None] = lambda _: None,
    ) -> None:
        """`setting` holds a class's name. One of `own` may be `MODULE:CLASS`, to be imported when first used."""
        self.group, self._base, self._setting, self._own, self._lacks = group, base, setting, dict(own), lacks
        self._found: dict[tuple[str, ...], _Added[M]] = {}

    def __getitem__(self, name: str) -> type[M]:
        if name not in self._own:
            return self._added.classes[name]
        if isinstance(found := self._own[name], str):
            module, _, own = found.partition(":")
            loaded: type[M] = getattr(import_module(module), own)
            found = self._own[name] = loaded
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._own or name in self._added.classes

    def __iter__(self) -> Iterator[str]:
        yield from self._own
        yield from self._added.classes

    def __len__(self) -> int:
        return len(self._own) + len(self._added.classes)

    @property
    def faults(self) -> Mapping[str, str]:
        """Why each plugin that is left out is, by the name that it asked for."""
        return self._added.faults

    @property
    def _added(self) -> _Added[M]:
        if (path := tuple(sys.path)) not in self._found:
            from importlib.metadata import entry_points

            added: _Added[M] = _Added()
            for entry in sorted(entry_points(group=self.group), key=lambda each: (each.name, each.value)):
                try:
                    added.classes[entry.name] = self._loaded(entry, added)
                except (Exception, SystemExit) as error:
                    added.faults[entry.name] = (
                        f"{entry.name}, of the plugin {_title(entry)}, is left out. {_cause(error)} "
                        "Upgrade that package, or uninstall it."
                    )
            self._found[path] = added
        return self._found[path]

    def _loaded(self, entry: "EntryPoint", added: _Added[M]) -> type[M]:
        if entry.name in self._own or entry.name in added.classes:
            raise TodError("Its name is taken.")
        restore_pandas()
        found: type[M] = entry.load()
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise TodError(f"It is no subclass of {self._base.__module__}.{self._base.__name__}.")
        if inspect.isabstract(found):
            raise TodError(f"It lacks {', '.join(sorted(found.__abstractmethods__))}.")
        if found.model_fields[self._setting].default != entry.name:
            raise TodError(f'It lacks {self._setting}: Literal["{entry.name}"] = "{entry.name}".')
        if lack := self._lacks(found):
            raise TodError(f"It lacks {lack}.")
        # The app asks for all forms at once.
        found.model_json_schema()
        _titles[found.__module__.partition(".")[0]] = _title(entry)
        return found


@contextmanager
def blaming_plugins() -> Iterator[None]:
    """An exception out of a plugin's code becomes an error of the one thing that is at work, and spares the rest."""
    try:
        yield
    except TodError:
        raise
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            module = frame.f_globals.get("__name__", "")
            if title := _titles.get(module.partition(".")[0]):
                raise TodError(
                    f"The plugin {title} failed in {module}, line {line}. {_cause(error)} Tell its authors."
                ) from None
        raise


def _title(entry: "EntryPoint") -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


def _cause(error: BaseException) -> str:
    text = str(error) if isinstance(error, TodError) else f"{type(error).__name__}: {error}"
    return f"{' '.join(text.split()).rstrip('.:')}."
