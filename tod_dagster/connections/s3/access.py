"""What an s3:// URL says, and how its bucket is reached."""

import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from tod_dagster.connections.remote import without_secrets
from tod_dagster.project.address import Names
from tod_dagster.project.errors import UsageError, listed

_ATTEMPTS = 3
_CONNECT_SECONDS = 10
_SILENT_SECONDS = 60

_OPTIONS = ("endpoint", "region", "anonymous", "virtual_host")
_SHAPE = "s3://KEY:SECRET@BUCKET/PREFIX?endpoint=https://HOST&region=REGION"


def split_url(url: str) -> tuple[str, dict[str, str]]:
    """The URL as it may be saved, and apart from it the `access_key`, the `password` and the `session_token`."""
    public, secrets = without_secrets(url)
    if unknown := secrets.keys() - {"password", "session_token"}:
        raise UsageError(f"{listed(sorted(unknown))} is not an option. Write {_SHAPE}.")
    if found := re.fullmatch(r"(\w+://)([^/?@]+)@(.*)", public, re.S):
        public, secrets = found[1] + found[3], {"access_key": unquote(found[2]), **secrets}
    return public, secrets


@dataclass(frozen=True)
class Place:
    bucket: str
    prefix: Names
    endpoint: str | None
    region: str | None
    anonymous: bool
    virtual_host: bool
    """Whether an endpoint wants the bucket in the host's name, and not in the path."""

    @classmethod
    def at(cls, url: str) -> Self:
        parts = urlsplit(url, allow_fragments=False)
        options = dict(parse_qsl(parts.query))
        if not re.fullmatch(r"[\w.-]+", parts.netloc, re.A):
            raise ValueError(f"the url names no bucket. Write {_SHAPE}")
        if unknown := options.keys() - set(_OPTIONS):
            raise ValueError(f"{listed(sorted(unknown))} is not an option. The options are {listed(_OPTIONS)}")
        endpoint = options.get("endpoint")
        if endpoint is not None and not re.fullmatch(r"https?://[^/@\s]+/?", endpoint):
            raise ValueError("write the endpoint as https://HOST or http://HOST:PORT")
        flags = [options.get(name, "false").lower() for name in ("anonymous", "virtual_host")]
        if not set(flags) <= {"true", "false"}:
            raise ValueError("anonymous and virtual_host are true or false")
        prefix = tuple(filter(None, unquote(parts.path).split("/")))
        return cls(parts.netloc, prefix, endpoint, options.get("region"), flags[0] == "true", flags[1] == "true")


def client_for(place: Place, key: str | None, secret: str | None, token: str | None) -> Any:
    """Without a key, AWS's usual chain of credentials applies."""
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.session import get_session

    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=_SILENT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        signature_version=UNSIGNED if place.anonymous else None,
        s3={"addressing_style": "virtual" if place.virtual_host else "path" if place.endpoint else "auto"},
        # Its own checksums frame the body in chunks, and some stores keep that framing in the object.
        request_checksum_calculation="when_required",
    )
    # AWS leads the client on to the bucket's own region.
    region = place.region or os.environ.get("AWS_REGION") or boto3.Session().region_name or "us-east-1"
    session = boto3.Session(key, secret, token, region, botocore_session=(core := get_session()))
    core.register_component("data_loader", _api_descriptions())
    return session.client("s3", endpoint_url=place.endpoint, config=config)


@cache
def _api_descriptions() -> Any:
    """A session of its own gives each client fresh credentials, but would parse these again for 0.1 s."""
    from botocore.session import get_session

    return get_session().get_component("data_loader")
