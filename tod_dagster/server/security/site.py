"""The names by which the server may be reached, and the pages that may call it."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from tod_dagster.project.messages import Code, Message
from tod_dagster.server.errors import Refusal

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::[0-9]+)?")


@dataclass(frozen=True)
class Site:
    host: str = "127.0.0.1"
    """What the server listens on."""
    url: str | None = None
    """What browsers call it, if that differs."""

    def check(self, connection: HTTPConnection) -> None:
        host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
        if not self._is_own(host):
            raise Refusal(
                400,
                Message(
                    "This server does not go by that name. Set ", Code("serve: {url: ...}"), " in tod.yaml to its URL."
                ),
            )
        is_foreign = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", self.url)
        # An image or a script on another site's page sends no Origin. Only a link from there may open a page.
        is_embedded = connection.headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
            connection.headers.get("sec-fetch-dest") != "document" or connection.scope.get("method") != "GET"
        )
        if is_foreign or (is_embedded and origin is None):
            raise Refusal(
                403,
                Message(
                    "This request comes from another site's page. If tod is behind a proxy, set ",
                    Code("serve: {url: ...}"),
                    " in tod.yaml to the URL that browsers use.",
                ),
            )

    def is_tls(self, connection: HTTPConnection) -> bool:
        """Whether the browser is using HTTPS, which only a proxy can give it."""
        is_direct = connection.headers.get("origin", "").startswith("http:")
        return (self.url or "").startswith("https:") and not is_direct

    def _is_own(self, host: str) -> bool:
        """DNS rebinding needs a name that someone else controls, so any numeric address is safe."""
        if not (match := _HOST.fullmatch(host)):
            return False
        name = match[1] or match[2]
        if name in ("localhost", self.host.lower(), urlsplit(self.url or "").hostname):
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not is_loopback(self.host)
        except ValueError:
            return False


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
