"""The `Store` of s3:// URLs."""

from contextlib import AbstractContextManager
from pathlib import Path

from posegen.runtime.buckets import requests
from posegen.runtime.buckets.access import server_variables
from posegen.runtime.buckets.leases import lease, require_leases
from posegen.runtime.buckets.paths import BucketPath
from posegen.runtime.store import RangedFile, Store


class BucketStore(Store):
    """The buckets of an S3 server."""

    def require_access(self, path: Path) -> None:
        requests.children(_in_bucket(path).address)

    def environment(self) -> dict[str, str]:
        return server_variables()

    def file(self, path: Path) -> RangedFile:
        return _in_bucket(path).file()

    def publish(self, draft: Path, path: Path) -> None:
        require_leases(_in_bucket(path))
        requests.put(_in_bucket(path).address, draft)
        draft.unlink()

    def lock(self, path: Path, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[None]:
        return lease(_in_bucket(path), shared, wait)


def _in_bucket(path: Path) -> BucketPath:
    return path if isinstance(path, BucketPath) else BucketPath.parse(str(path))


BUCKETS = BucketStore()
