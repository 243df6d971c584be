"""A PyTorch dataset. It needs the `torch` extra."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from posegen.data.dataset import PathArg, Paths
from posegen.data.frame import Frame
from posegen.data.load import load
from posegen.data.selection import Default, Split
from posegen.data.shuffling import shuffled_windows
from posegen.data.stored import UNNAMED_SENSOR
from posegen.errors import InputError

if TYPE_CHECKING:
    from posegen.data.noise import DepthNoise

_MIXED_PARTS = 8  # A worker shuffles within this many shards at a time.
_STACKED = ("rgb", "depth", "K")


def to_tensors(frame: Frame) -> dict[str, Any]:
    """`rgb` (3, H, W) uint8, `depth` (H, W) and `K`; and for the N instances their ids, poses, masks and boxes.

    A frame that has a lens gives its `camera` in place of `K`, and one of several cameras adds its `sensor`.
    """
    instances = frame.instances
    arrays = {
        "rgb": frame.rgb.transpose(2, 0, 1),
        "depth": frame.depth,
        "K": None if frame.camera.lens else frame.K.astype(np.float32),
        "obj_id": np.array(frame.stored.obj_ids, np.int64),
        "instance_id": np.array([instance.instance_id for instance in instances], np.int64),
        "T_cam_obj": frame.stored.poses.astype(np.float32),
        "mask_visib": np.array([instance.mask_visib for instance in instances], bool).reshape(-1, *frame.stored.shape),
        "bbox_visib": np.array([instance.visible.box for instance in instances], np.int64).reshape(-1, 4),
        "visib_fract": np.array([instance.visib_fract for instance in instances], np.float32),
    }
    item: dict[str, Any] = {"key": frame.key}
    if frame.camera.lens:
        item["camera"] = frame.camera
    if frame.sensor != UNNAMED_SENSOR:
        item["sensor"] = frame.sensor
    for name, array in arrays.items():
        if array is not None:
            item[name] = torch.from_numpy(np.ascontiguousarray(array))
    return item


def collate(items: list[dict[str, Any]]) -> dict[str, Any]:
    """Make a batch. Images and K are stacked; values that each instance has stay lists, with an entry a frame.

    What only some frames have stays a list too, with `None` for the others.
    """
    batch = {}
    for name in dict.fromkeys(name for item in items for name in item):
        values = [item.get(name) for item in items]
        if name not in _STACKED or any(value is None for value in values):
            batch[name] = values
        elif len({item[name].shape for item in items}) == 1:
            batch[name] = torch.stack(values)
        else:
            raise InputError(
                "images of several sizes cannot be stacked. Choose one camera with sensor=, resize them in a "
                "transform, or give the DataLoader collate_fn=list."
            )
    return batch


class FrameDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Yields each frame once an epoch, across all ranks and DataLoader workers, however few shards there are.

    Args:
        paths: Shards, a dataset folder or a BOP dataset, or several.
        transform: Turns a frame into an item.
        split: A split's name, several, or "all". By default, the training splits.
        shuffle: Yield the frames in a random order, which `set_epoch` renews.
        seed: The seed of that order. It must be the same on all ranks.
        even: Give all ranks the same number of frames, by leaving out fewer than one a rank. DDP needs this, or its
            `join` context, where the frames do not divide evenly.
        rank: This process's rank. By default, that of `torch.distributed` when the dataset is made.
        world_size: The number of ranks, with the same default.
        sensor: The sensor to take from multi-sensor scenes. By default, all.
        models: The BOP models folder, where the dataset has none.
        depth_noise: `True`, or a `DepthNoise`, gives each frame's depth the errors of a real sensor.
        sensor_depth: Give each frame's `depth` the stereo camera's, which `depth_sensor` stores, and not the exact one.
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
        sensor: str | None = None,
        models: PathArg | None = None,
        depth_noise: "DepthNoise | bool" = False,
        sensor_depth: bool = False,
    ) -> None:
        default_rank, default_size = _distributed_rank_and_size()
        self.rank = default_rank if rank is None else rank
        self.world_size = world_size or default_size
        split = split or Default.TRAINING
        self.frames = load(
            paths, split=split, sensor=sensor, models=models, depth_noise=depth_noise, sensor_depth=sensor_depth
        )
        self.transform = transform
        self.shuffle = shuffle
        self.seed = seed
        self._counts = np.diff(self.frames.starts)
        self._total = len(self.frames)
        if even:
            self._total -= self._total % self.world_size
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers see it change.

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of an epoch. Call it before each epoch, on every rank."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(_share(range(self._total), self.rank, self.world_size))

    def __iter__(self) -> Iterator[Any]:
        # Every worker of every rank lays the shards out in the same order, and takes its own stretch.
        stretch = _share(range(self._total), self.rank, self.world_size)
        if worker := torch.utils.data.get_worker_info():
            stretch = _share(stretch, worker.id, worker.num_workers)
        epoch = int(self._epoch)
        rng = np.random.default_rng([self.seed, epoch]) if self.shuffle else None
        for places in shuffled_windows(self._counts, rng, _MIXED_PARTS, stretch):
            positions = defaultdict(list)
            for part, position in sorted(places):
                positions[part].append(position)
            readers = {part: self._read(part, own, epoch) for part, own in positions.items()}
            for part, _ in places:
                yield self.transform(next(readers[part]))

    def _read(self, part: int, positions: list[int], epoch: int) -> Iterator[Frame]:
        """Positions count in a random order of the shard, so that workers which share it get random frames of it."""
        if not self.shuffle:
            return self.frames.of_part(part, positions)
        order = np.random.default_rng([self.seed, epoch, part]).permutation(self._counts[part])
        return self.frames.of_part(part, order[positions].tolist())


def _distributed_rank_and_size() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def _share(whole: range, index: int, count: int) -> range:
    return whole[len(whole) * index // count : len(whole) * (index + 1) // count]
