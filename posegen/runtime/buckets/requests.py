"""The requests that posegen sends to a bucket, through obstore, and the words for their failures."""

import errno
import os
import re
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from posegen.errors import StorageError
from posegen.runtime.buckets.access import Access, find_access

if TYPE_CHECKING:
    from obstore.store import S3Store

    from posegen.runtime.workers import Workers

R = TypeVar("R")
Span = tuple[int, int]  # the first byte, and the one after the last

_PART_BYTES = 16 << 20
_PARTS_AT_ONCE = 2
_KEY_FIX = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and what that key may do."

_is_fork = False


class AccessDenied(StorageError):
    """The server knows the key, or was given none, and its policy does not allow the request."""


class Patience(NamedTuple):
    """How long a request may take."""

    silence: int  # seconds without an answer
    retries: int  # They take about 6 seconds in all, at the most.


USUAL = Patience(15, 8)
BRIEF = Patience(3, 0)
_UPLOAD = Patience(120, 8)  # The server is silent until a whole part has arrived.


class ObjectInfo(NamedTuple):
    """What a listing says of an object."""

    size: int
    modified: float
    etag: str | None


class Address(NamedTuple):
    """An object, or a prefix."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")


def head(address: Address) -> ObjectInfo:
    """Raises `FileNotFoundError` if there is no such object."""

    def fetch(client: "S3Store") -> Any:
        try:
            return client.head(address.key)
        except Exception as error:
            if re.search("status code: 40[013]", str(error)):
                client.get(address.key, options={"range": (0, 1)})  # Its refusal has a body, which says why.
            raise

    return _info(_send(address, fetch))


def children(address: Address) -> dict[str, ObjectInfo | None]:
    """What lies directly below a prefix, by name. A folder has `None`."""
    listing = _send(address, lambda client: client.list_with_delimiter(address.key), right="ListBucket")
    found: dict[str, ObjectInfo | None] = {entry["path"]: _info(entry) for entry in listing["objects"]}
    found |= dict.fromkeys(listing["common_prefixes"])
    found.pop(address.key, None)  # Consoles mark a folder with an empty object.
    return {key.rpartition("/")[2]: info for key, info in found.items()}


def get(address: Address, etag: str | None, span: Span) -> memoryview:
    """A range of the object, which must still be the one with this ETag."""
    options: Any = {"range": span} | ({"if_match": etag} if etag else {})
    return memoryview(_send(address, lambda client: _portable(client.get(address.key, options=options).bytes())))


def get_many(address: Address, etag: str | None, spans: Sequence[Span]) -> list[memoryview]:
    """Several ranges, fetched side by side."""
    starts, ends = zip(*spans, strict=True)

    def fetch(client: "S3Store") -> list[Any]:
        found = client.get_ranges(address.key, starts=starts, ends=ends, coalesce=0)
        client.get(address.key, options={"if_match": etag, "head": True} if etag else {"head": True})
        return list(map(_portable, found))

    return [memoryview(data) for data in _send(address, fetch)]


def put(address: Address, content: Path | bytes) -> None:
    """Upload a file or bytes. The object appears whole or not at all."""
    patience = _UPLOAD if isinstance(content, Path) else USUAL
    _send(
        address,
        lambda client: client.put(address.key, content, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE),
        patience,
        "PutObject",
    )


def delete(address: Address, patience: Patience = USUAL) -> None:
    """Remove an object, if it is there."""
    _send(address, lambda client: client.delete(address.key), patience, "DeleteObject")


def _info(entry: Any) -> ObjectInfo:
    return ObjectInfo(entry["size"], entry["last_modified"].timestamp(), entry["e_tag"])


def _portable(data: Any) -> Any:
    """obstore's buffer, or a copy where it has to go through a pipe."""
    return bytes(data) if "POSEGEN_RELAY" in os.environ else data


def _send(
    address: Address, request: Callable[["S3Store"], R], patience: Patience = USUAL, right: str = "GetObject"
) -> R:
    if _is_fork:
        answer: R = _relay().submit(partial(_send, address, patience=patience, right=right), request).result()
        return answer
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_") or name == "HOME")
    access = _access(settings)
    try:
        return request(_client(settings, address.bucket, patience))
    except Exception as error:
        failure = _explained(error, address, access, right)
    raise failure  # Raised here, it does not carry obstore's error, whose text may quote the key.


@lru_cache(1)
def _access(settings: object) -> Access:
    return find_access()


@lru_cache(32)
def _client(settings: object, bucket: str, patience: Patience) -> "S3Store":
    from obstore.store import S3Store

    access = _access(settings)
    endpoint: dict[str, Any] = (
        {"endpoint": access.endpoint, "aws_endpoint_url_s3": access.endpoint} if access.endpoint else {}
    )
    return S3Store(
        bucket,
        region=access.region,
        disable_bulk_delete=True,  # Not every server has it.
        client_options={
            "allow_http": True,
            "timeout": timedelta(minutes=30),
            "read_timeout": timedelta(seconds=patience.silence),
        },
        retry_config={
            "max_retries": patience.retries,
            "retry_timeout": timedelta(seconds=patience.silence),
            "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=1), "base": 3},
        },
        **(endpoint | access.credentials),
    )


def _explained(error: Exception, address: Address, access: Access, right: str) -> Exception:
    """Only the status and the code are taken from a server's answer, since the rest may repeat the credentials."""
    text = str(error)
    code = "".join(re.findall(r"<Code>([A-Za-z]{1,60})</Code>", text)[:1])
    status = "".join(re.findall(r"status code: (\d{3})", text)[:1])
    server = access.server
    if code in ("NoSuchBucket", "InvalidBucketName"):
        cause = f'{server} has no bucket "{address.bucket}". Create it, or correct the URL or AWS_ENDPOINT_URL.'
    elif isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(address))
    elif code == "NoSuchKey":  # to a listing
        cause = "the endpoint takes the bucket's name for a file's. End AWS_ENDPOINT_URL after the host and the port."
    elif type(error).__name__ == "InvalidPathError":
        cause = "a name in it holds //, /./, /../ or a control character, and cannot be listed. Rename that object."
    elif status == "412":
        cause = "it was replaced while it was being read. Open the dataset again."
    elif "redirect" in text.lower() or code in ("AuthorizationHeaderMalformed", "InvalidRegion"):
        cause = f"the bucket is not in the region {access.region}. Set AWS_REGION to its own."
    elif status in ("401", "403") and access.is_anonymous:
        cause = f"{server} denied access, and no credentials were found. {_KEY_FIX}"
    elif code == "AccessDenied":
        cause = f"{server} does not grant this key s3:{right} there. Add that to its policy, or use another key."
    elif code == "RequestTimeTooSkewed":
        cause = f"this machine's clock differs too much from that of {server}. Set it."
    elif status in ("401", "403") or "Token" in code:
        cause = f"{server} refused the credentials ({code or status}). {_KEY_FIX}"
    elif status:
        cause = f"{server} answered {status} {code}".rstrip() + ". Check the server, its free space and AWS_REGION."
    elif "certificate" in text.lower():
        cause = f"the certificate of {server} is not trusted. Set SSL_CERT_FILE to that of its issuer."
    elif re.search("HTTP error|body", text):
        cause = f"cannot reach {server}. Check the network, the server and AWS_ENDPOINT_URL."
    else:
        cause = f"the request to {server} failed ({type(error).__name__}). Check the URL and the AWS_ variables."
    kind = AccessDenied if code == "AccessDenied" else StorageError
    return kind(f"{str(address).partition('/.work')[0]}: {cause}")  # A claim's name would say nothing.


@lru_cache(1)
def _relay() -> "Workers":
    """obstore's threads do not survive a fork, so a DataLoader's worker has a fresh process send its requests."""
    from posegen.runtime.workers import Workers

    return Workers(1, environment={"POSEGEN_RELAY": "1"})


def _after_fork() -> None:
    global _is_fork
    _is_fork = "obstore" in sys.modules
    _relay.cache_clear()


os.register_at_fork(after_in_child=_after_fork)
