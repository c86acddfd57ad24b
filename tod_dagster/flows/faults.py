"""What is wrong with a flow, or worth knowing, by node and setting."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tod_dagster.project.errors import TodError
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import Message, Place
from tod_dagster.project.registry import blaming_plugins


@dataclass(frozen=True)
class Remark(WithParts):
    message: Said
    node: str | None = None
    setting: str | None = None
    """A path into the node's settings, such as `steps.2.cast`. Lists count from 0."""

    def at(self, where: str) -> str:
        """As a message about the file `where`."""
        place = Place(where or None, self.node, self.setting)
        if self.setting and self.message.startswith((f"{self.setting} ", f"{self.setting}:")):
            return Message(place, self.message.removeprefix(self.setting))
        return Message(place, ": ", self.message)


class Fault(TodError):
    """An error in a node's setting."""

    def __init__(self, remark: Remark, where: str = "") -> None:
        super().__init__(remark.at(where))
        self.remark = remark


@contextmanager
def blaming(node: str, setting: str | None = None, where: str = "") -> Iterator[None]:
    """Turns errors into faults of this node and setting, unless they already name a nearer one."""
    try:
        with blaming_plugins():
            yield
    except Fault as fault:
        raise Fault(replace(fault.remark, node=fault.remark.node or node), where) from None
    except TodError as error:
        raise Fault(Remark(str(error), node, setting), where) from None
