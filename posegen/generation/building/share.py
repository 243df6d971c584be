"""The shards that one job of an array builds."""

import re
from dataclasses import dataclass
from typing import Self

from posegen.errors import InputError


@dataclass(frozen=True)
class ArrayPart:
    """Every `count`th shard, so that a shard stays with its part when a dataset is extended."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Kubernetes counts jobs from 0 and most others from 1, so part N of N is part 0."""
        match = re.fullmatch(r"(\d{1,9}) */ *(\d{1,9})", str(text).strip())
        if not match or not 0 < int(match[2]) >= int(match[1]):
            raise InputError(f'--part: cannot read "{text}". Write I/N, such as 3/8, with I no greater than N.')
        return cls(int(match[1]) % int(match[2]), int(match[2]))

    def of(self, shards: int) -> range:
        return range(self.index, shards, self.count)

    def __contains__(self, shard: int) -> bool:
        return shard % self.count == self.index
