"""A database behind a URL."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from tod_dagster.connections.remote import Remote
from tod_dagster.connections.sql.database import Database
from tod_dagster.project.address import Names

_SCHEMES = {
    **dict.fromkeys(("postgres", "postgresql"), ("postgres", 5432)),
    **dict.fromkeys(("mysql", "mariadb"), ("mysql", 3306)),
    "mssql": ("mssql", 1433),
    "oracle": ("oracle", 1521),
}
"""OpenLineage's scheme for a URL's, and the usual port."""


class Server(Remote, Database):
    @property
    def own_name(self) -> str | None:
        url = urlsplit(self.url)
        options = dict(parse_qsl(url.query))
        return unquote(url.path.lstrip("/")) or options.get("service_name") or options.get("dbname")

    def global_name(self, path: Names) -> tuple[str, str]:
        url = urlsplit(self.url)
        scheme, options = url.scheme.partition("+")[0], dict(parse_qsl(url.query))
        scheme, port = _SCHEMES.get(scheme, (scheme, None))
        place = url.netloc.rpartition("@")[2] or options.get("host") or "localhost"
        if not re.search(r":\d+$", place) and (given := options.get("port") or port):
            place = f"{place}:{given}"
        return f"{scheme}://{place}", ".".join(filter(None, (self.own_name, *path)))

    def lock_subject(self, path: Names) -> str:
        return f"{self.url} {self.stored_path(path)}"
