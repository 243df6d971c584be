"""A PyTorch dataset. It needs the `torch` extra."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from posegen.data.dataset import Paths
from posegen.data.frame import Frame
from posegen.data.load import load
from posegen.data.selection import Default, Split

_MIXED_PARTS = 8  # A worker shuffles within this many shards at a time.


def to_tensors(frame: Frame) -> dict[str, Any]:
    """`rgb` (3, H, W) uint8, `depth` (H, W) and `K`; and for the N instances their ids, poses, masks and boxes."""
    instances = frame.instances
    arrays = {
        "rgb": frame.rgb.transpose(2, 0, 1),
        "depth": frame.depth,
        "K": frame.K.astype(np.float32),
        "obj_id": np.array(frame.stored.obj_ids, np.int64),
        "instance_id": np.array([instance.instance_id for instance in instances], np.int64),
        "T_cam_obj": frame.stored.poses.astype(np.float32),
        "mask_visib": np.array([instance.mask_visib for instance in instances], bool).reshape(-1, *frame.stored.shape),
        "bbox_visib": np.array([instance.visible.box for instance in instances], np.int64).reshape(-1, 4),
        "visib_fract": np.array([instance.visib_fract for instance in instances], np.float32),
    }
    tensors = {
        name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items() if array is not None
    }
    return {"key": frame.key, **tensors}


def collate(items: list[dict[str, Any]]) -> dict[str, Any]:
    """Stacks the images and K. What there is one of for each instance stays a list, with an entry a frame."""
    columns = {name: [item[name] for item in items] for name in items[0]}
    return {name: torch.stack(values) if name in ("rgb", "depth", "K") else values for name, values in columns.items()}


class FrameDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Yields each frame once an epoch, across all ranks and DataLoader workers, however few shards there are.

    Args:
        transform: Turns a frame into an item.
        even: Give all ranks the same number of frames, by leaving out fewer than one a rank. DDP needs this, or its
            `join` context, where the frames do not divide evenly.
        rank, world_size: By default, those of `torch.distributed` when the dataset is made.
        split: As in `posegen.load`, but by default the training splits.
        options: For `posegen.load`.
    """

    def __init__(
        self,
        paths: Paths,
        transform: Callable[[Frame], Any] = to_tensors,
        *,
        split: Split = None,
        shuffle: bool = True,
        seed: int = 0,
        even: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = rank if rank is not None else torch.distributed.get_rank() if distributed else 0
        self.world_size = world_size or (torch.distributed.get_world_size() if distributed else 1)
        self.frames = load(paths, split=split or Default.TRAINING, **options)
        self.transform = transform
        self.shuffle = shuffle
        self.seed = seed
        self._starts = np.array(self.frames.starts)
        self._total = len(self.frames) - (len(self.frames) % self.world_size if even else 0)
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers see it change.

    def set_epoch(self, epoch: int) -> None:
        """Call it before each epoch, on every rank, for a new order."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(_share(range(self._total), self.rank, self.world_size))

    def __iter__(self) -> Iterator[Any]:
        # Every worker of every rank lays the shards out in the same order, and takes its own stretch.
        worker, rng = torch.utils.data.get_worker_info(), np.random.default_rng([self.seed, int(self._epoch)])
        own = _share(range(self._total), self.rank, self.world_size)
        own = _share(own, worker.id, worker.num_workers) if worker else own
        counts = np.diff(self._starts)
        order = rng.permutation(len(counts)) if self.shuffle else np.arange(len(counts))
        runs = []
        for part, end in zip(order.tolist(), np.cumsum(counts[order]).tolist(), strict=True):
            begin = end - counts[part]
            if begin < own.stop and end > own.start:
                within = np.random.default_rng([self.seed, int(self._epoch), part]).permutation(counts[part])
                runs.append(
                    (part, (within if self.shuffle else np.sort(within))[max(own.start - begin, 0) : own.stop - begin])
                )
        for first in range(0, len(runs), _MIXED_PARTS):
            group = runs[first : first + _MIXED_PARTS]
            readers = [self.frames.of_part(part, indices.tolist()) for part, indices in group]
            turns = np.repeat(np.arange(len(group)), [len(indices) for _, indices in group])
            for turn in rng.permutation(turns) if self.shuffle else turns:
                yield self.transform(next(readers[turn]))


def _share(whole: range, index: int, count: int) -> range:
    return whole[len(whole) * index // count : len(whole) * (index + 1) // count]
