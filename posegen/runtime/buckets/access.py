"""Finds the endpoint, the region and the credentials where AWS's own tools look for them."""

import configparser
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from posegen.errors import StorageError

_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?", re.IGNORECASE | re.ASCII)
_SENT_ENDPOINT = "POSEGEN_S3_ENDPOINT"
_SENT_REGION = "POSEGEN_S3_REGION"
_KEYS = ("access_key_id", "secret_access_key", "session_token")
_RENEWAL = timedelta(minutes=10)  # botocore renews temporary keys 15 minutes before they expire.


@dataclass(frozen=True)
class Access:
    """How to reach the buckets."""

    endpoint: str  # empty for AWS itself
    region: str
    credentials: dict[str, Any] = field(repr=False)  # as arguments of obstore's `S3Store`

    @property
    def is_anonymous(self) -> bool:
        return "skip_signature" in self.credentials

    @property
    def server(self) -> str:
        """The server's name in a message."""
        return "/".join(self.endpoint.split("/")[:3]) or f"AWS in {self.region}"


def find_access() -> Access:
    """Read the environment, and then the profile."""
    name = _variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
    profile = _read_profile(name)
    return Access(_endpoint(profile), _region(profile), _credentials(name, profile))


def server_variables() -> dict[str, str]:
    """This machine's endpoint and region, for the Ray nodes that have none of their own."""
    profile = _read_profile(_variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE"))
    return {_SENT_ENDPOINT: _endpoint(profile), _SENT_REGION: _region(profile)}


def _endpoint(profile: Mapping[str, str]) -> str:
    endpoint = _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT") or profile.get("endpoint_url")
    endpoint = endpoint or _variable(_SENT_ENDPOINT)
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        raise StorageError(
            "the S3 endpoint must be written like https://host:9000, with no user name, password or query. Correct "
            "AWS_ENDPOINT_URL or the profile's endpoint_url, and put keys in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    return endpoint.rstrip("/")


def _region(profile: Mapping[str, str]) -> str:
    region = _variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region") or _variable(_SENT_REGION)
    if not re.fullmatch(r"[\w-]*", region, re.ASCII):
        raise StorageError("the region must be a name like us-east-1. Correct AWS_REGION or the profile's region.")
    return region or "us-east-1"


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _read_profile(name: str) -> dict[str, str]:
    """A profile's settings in both files. An endpoint that is given for S3 alone becomes its `endpoint_url`."""
    config = _read_ini(_variable("AWS_CONFIG_FILE") or "~/.aws/config")
    keys = _read_ini(_variable("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials")
    own = name or "default"
    titles = [own, f"profile {own}", f"profile '{own}'", f'profile "{own}"']  # A name with spaces is quoted.
    sections = [*map(config.get, titles), keys.get(own)]
    if name and all(section is None for section in sections):
        raise StorageError(f'there is no AWS profile "{name}". Correct AWS_PROFILE, or add it to ~/.aws/config.')
    profile = {key: value for section in sections if section for key, value in section.items()}
    for section in (profile, config.get(f"services {profile.get('services')}", {})):
        if nested := re.search(r"^endpoint_url *= *(\S+)", section.get("s3", ""), re.MULTILINE):
            profile["endpoint_url"] = nested[1]
    return profile


def _read_ini(file: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(Path(file).expanduser(), "utf-8-sig")
    except (configparser.Error, UnicodeError):  # The error would quote a line, which may hold a key.
        raise StorageError(
            f"{file} cannot be read. It must be UTF-8, with [sections] of `key = value` lines."
        ) from None
    return {section: dict(parser[section]) for section in parser.sections()}


def _credentials(name: str, profile: Mapping[str, str]) -> dict[str, Any]:
    """Plain keys are read here, since botocore takes longer to import than a shard takes to read."""
    if _variable("AWS_SKIP_SIGNATURE").lower() in ("true", "1"):
        return {"skip_signature": True}
    keys = {key: _variable(f"AWS_{key.upper()}") for key in _KEYS}
    if not (keys["access_key_id"] or keys["secret_access_key"] or "role_arn" in profile):
        keys = {key: profile.get(f"aws_{key}", "") for key in _KEYS}
    if not (keys["access_key_id"] or keys["secret_access_key"]):
        return _from_botocore(name)
    if not (keys["access_key_id"] and keys["secret_access_key"]):
        raise StorageError("half of the AWS key is missing. Give both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if not all(value.isascii() and value.isprintable() for value in keys.values()):
        raise StorageError("the AWS key holds a line break or a character that is not ASCII. Copy it again.")
    return {key: value for key, value in keys.items() if value}


def _from_botocore(profile: str) -> dict[str, Any]:
    """Single sign-on, roles, a credential process, or the role of the container or instance. Or else no credentials."""
    import botocore.session

    logging.getLogger("botocore").setLevel(logging.ERROR)  # Its warnings carry tracebacks.

    def provide() -> dict[str, Any]:
        keys = source.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _RENEWAL,
        }

    try:
        source = botocore.session.Session(profile=profile or None).get_credentials()
        if source is None:
            return {"skip_signature": True}
        provide()
    except Exception as error:  # Its text may be the output of a credential process.
        raise StorageError(
            f"the AWS credentials cannot be fetched ({type(error).__name__}). Log in again, or check the profile with "
            "`aws sts get-caller-identity`."
        ) from None
    return {"credential_provider": provide}
