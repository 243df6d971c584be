"""`posegen.write`: any frames as BOP-WebDataset shards."""

import io
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from posegen.data.dataset import Dataset, PathArg
from posegen.data.encoding import encode_frame, encode_masks
from posegen.data.frame import Frame
from posegen.data.from_arrays import UNNUMBERED
from posegen.data.given_models import GivenModels, ModelsWriter
from posegen.data.manifest import write_key_index
from posegen.data.members import mask_files
from posegen.data.shards import Sums, assemble, shard_name, write_frame
from posegen.data.stored import StoredFrame, frame_key, instant_of
from posegen.errors import InputError
from posegen.formats.images import encode_png
from posegen.formats.jsonfiles import from_json, to_json
from posegen.runtime.staging import staged


def write(
    frames: Iterable[Frame] | Frame,
    out: PathArg,
    *,
    models: GivenModels | None = None,
    units: str | None = None,
    shard_size: int = 1000,
) -> Path:
    """Write frames as BOP-WebDataset shards, without verifying them. `out` gets its name only when it is complete.

    Args:
        frames: From `Frame.from_arrays`, `load` or `stream`. They are written as they come.
        out: A new or empty folder.
        models: A folder of meshes named like obj_000001.ply, or a mapping from each object id to a mesh file or to
            `(vertices, faces)` in metres. By default, the models of the frames' own dataset.
        units: The unit of the mesh files: "m", "cm", "mm" or "in". By default their format or size must tell.
        shard_size: The most frames in a shard, though the frames of one instant of a rig are never parted.

    Returns:
        The folder.

    Raises:
        InputError: There are no frames, two have the same key, or a label's object has no model among `models`.
    """
    if not isinstance(shard_size, int) or shard_size < 1:
        raise InputError(f"shard_size must be a whole number of 1 or more, not {shard_size!r}.")
    with staged(Path(out)) as draft:
        writer = ModelsWriter(draft / "models", models, units)
        shards: dict[str, int] = {}  # by key
        encoded = _in_shards(_encoded(frames, writer), shard_size)
        for number, group in itertools.groupby(encoded, lambda pair: pair[0]):
            assemble(draft / shard_name(number), None, _body(group, shards), Sums({}))
        if not shards:
            raise InputError("there are no frames to write.")
        write_key_index(draft, shards.items())
        writer.finish()
    return Path(out)


@contextmanager
def temporary_dataset(
    frames: Iterable[Frame] | Frame, models: GivenModels | None = None, units: str | None = None
) -> Iterator[Dataset]:
    """Frames as a dataset whose files last until the block ends. The arguments are those of `write`."""
    with tempfile.TemporaryDirectory(prefix="posegen-") as folder:
        yield Dataset(write(frames, Path(folder, "frames"), models=models, units=units))


def _encoded(frames: Iterable[Frame] | Frame, models: ModelsWriter) -> Iterator[StoredFrame]:
    """Each frame with its key and a shard's members. Its models are written as they are met."""
    if isinstance(frames, Frame):
        frames = [frames]
    if not isinstance(frames, Iterable):
        raise InputError(f"frames must be an iterable of posegen.Frame, not {type(frames).__name__}.")
    for place, frame in enumerate(frames):
        if not isinstance(frame, Frame):
            raise InputError(
                f"frames holds a {type(frame).__name__} at place {place}. "
                "Make frames with posegen.Frame.from_arrays, or read them with posegen.load."
            )
        key = frame_key(0, place) if frame.key == UNNUMBERED else frame.key
        models.add(frame, key)
        yield StoredFrame.from_members(key, _members(frame.stored))


def _members(frame: StoredFrame) -> dict[str, bytes]:
    """BOP-WebDataset has masks as run lengths, and depth as PNG."""
    members = encode_frame(frame, "rgb.png")
    for kind, masks in (("mask", "amodal_masks"), ("mask_visib", "visible_masks")):
        if pngs := mask_files(members, kind):
            members = {name: data for name, data in members.items() if name not in pngs}
            members[f"{kind}.json"] = encode_masks(getattr(frame, masks))
    if frame.depth_member not in (None, "depth.png") and frame.stored_depth is not None:
        del members[frame.depth_member or ""]
        members["depth.png"] = encode_png(frame.stored_depth)
        members["camera.json"] = to_json(from_json(members["camera.json"]) | {"depth_scale": frame.depth_scale})
    return members


def _in_shards(frames: Iterator[StoredFrame], size: int) -> Iterator[tuple[int, StoredFrame]]:
    """Each frame with its shard's number. A shard whose frames differ in their kinds of data would seem damaged."""
    number = -1
    instant = None
    for _, alike in itertools.groupby(frames, lambda frame: frame.kinds):
        count = 0
        for frame in alike:
            rig = frame.rig
            needed = 1 if rig is None else len(rig.cameras)
            if not count or (instant_of(frame) != instant and count + needed > size):
                number += 1
                count = 0
            count += 1
            instant = instant_of(frame)
            yield number, frame


def _body(frames: Iterable[tuple[int, StoredFrame]], shards: dict[str, int]) -> Iterator[bytes]:
    for number, frame in frames:
        if frame.key in shards:
            raise InputError(f"two frames have the key {frame.key}. Give each its own, or write one split at a time.")
        shards[frame.key] = number
        buffer = io.BytesIO()
        write_frame(buffer, frame.key, frame.members)
        yield buffer.getvalue()
