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
        """Read "I/N". Kubernetes counts jobs from 0 and most others from 1, so part N of N is part 0."""
        match = re.fullmatch(r"(\d{1,9}) */ *(\d{1,9})", str(text).strip())
        if not match or int(match[2]) == 0 or int(match[1]) > int(match[2]):
            raise InputError(f'--part: cannot read "{text}". Write I/N, such as 3/8, with I no greater than N.')
        count = int(match[2])
        return cls(int(match[1]) % count, count)

    def of(self, shards: int) -> range:
        """The numbers of this part's shards, in a dataset of so many."""
        return range(self.index, shards, self.count)
