"""The store's errors in the user's words."""

import re

from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.messages import Command, Message

_KEYS = Message("Correct the keys with ", Command("connect"), ".")
_LASTING = {
    "invalidaccesskeyid": Message("the store does not know the access key. ", _KEYS),
    "signaturedoesnotmatch": Message("the secret is wrong for the access key. ", _KEYS),
    "expiredtoken|invalidtoken": "the session token has expired or is wrong. Get a new one.",
    "unabletolocatecredentials": "there are no credentials. Put keys in the URL, or set up AWS's own.",
    "nosuchbucket": "there is no such bucket. Check its name, or create it.",
    "permanentredirect|\\(301\\)|authorizationheadermalformed": (
        "the bucket is in another region. Name it in the URL, as ?region=REGION."
    ),
    "requesttimetooskewed": "this machine's clock is too far from the store's. Set it right.",
    "quotaexceeded|storagefull|insufficientstorage": "the store is full. Free some space.",
    "accessdenied|forbidden": "access is denied{to}. Check the keys, or ask the bucket's owner to grant that right.",
    "certificate": "the store's certificate is not trusted. Check the endpoint, and this machine's certificates.",
}
_PASSING = re.compile(
    "couldnotconnect|connectionwasclosed|whilereading|totalbytesexpected|timeout|slowdown|throttl|serviceunavailable"
    r"|internalerror|internalfailure|\(5\d\d\)|baddigest"
)


class StoreError(OSError):
    """What boto3 raised, as the kind of error that a file system raises."""


def fault_of(cause: str, connection: str) -> TodError:
    folded = re.sub("[ _]", "", cause).lower()
    operation = re.search(r"(\w+) operation", cause)
    for codes, text in _LASTING.items():
        if re.search(codes, folded):
            to = f" to {operation[1]}" if operation else ""
            return TodError(f"{connection}: ", text.format(to=to) if "{to}" in text else text)
    detail = cause.rpartition("operation: ")[2][:200].rstrip(".")
    if _PASSING.search(folded):
        return TransientError(f"{connection}: {detail}. Check that the store is running at that host and port.")
    return TodError(f"{connection}: {detail}.")
