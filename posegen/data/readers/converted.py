"""What the readers of layouts other than BOP's share. Each presents a frame's files as BOP-WebDataset's members."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

from posegen.data.encoding import encode_masks
from posegen.data.model_sources import ModelSource, named_meshes, numbered_sources
from posegen.data.models import MODELS_INFO, find_models
from posegen.data.readers.base import Integrity, Part, Reader
from posegen.data.readers.files import decoding, listing, natural_order, read_file
from posegen.data.roles import role_of
from posegen.data.stored import StoredFrame, frame_key
from posegen.errors import CorruptData
from posegen.formats.label_images import decode_foreground, decode_labels
from posegen.geometry.masks import Mask
from posegen.runtime.store import LazyFiles

Members = dict[str, Callable[[], bytes]]  # what makes each member's bytes, by its name

_BYTES_PER_FRAME = 300_000  # in a shard
_ID = r"([0-9]{1,6})"


class ConvertedFolder(Reader):
    """The index of one folder of frames, which becomes one scene."""

    nests = False  # whether such a folder may hold others
    colour_folder = ""  # where its colour images lie

    def __init__(self, part: Part) -> None:
        self.part = part
        self.path = part.path
        self.damage = []
        self.notes: list[str] = []
        self.kinds = {"camera", "gt"}  # It lists masks only where no frame may lack them.
        self.names: list[str] = []  # by which the layout knows its frames
        self.keys = []

    @classmethod
    def open(cls, part: Part) -> Self:
        return cls(part)

    @classmethod
    def weight(cls, part: Part) -> int:
        files = listing(part.path / cls.colour_folder)
        return _BYTES_PER_FRAME * (len(files) if cls.colour_folder else len(files) // 3)

    @classmethod
    def numbered(cls, parts: list[Part], models: Path | None) -> list[Part]:
        scene_ids = _scene_ids([part.path for part in parts])
        groups: dict[Path | None, list[Part]] = defaultdict(list)
        for part in parts:
            groups[part.models_folder and part.models_folder.resolve()].append(part)
        done: dict[Part, Part] = {}
        for group in groups.values():
            done |= zip(group, cls.with_objects(group, models is not None), strict=True)
        return [replace(done[part], scene_id=scene_ids[part.path]) for part in parts]

    @classmethod
    @abstractmethod
    def with_objects(cls, parts: list[Part], models_given: bool) -> list[Part]:
        """Parts that share a models folder, with their `objects`, and their `obj_ids` if labels use names."""

    @abstractmethod
    def members(self, name: str) -> Members:
        """The members of the frame of this name. What is wrong with a file is raised when its member is read."""

    def frame(self, index: int) -> StoredFrame:
        return StoredFrame.from_members(self.keys[index], LazyFiles(self.members(self.names[index])))

    def check_integrity(self) -> Integrity:
        return Integrity(notes=[f"{self.path}: {note}" for note in self.notes])

    def set_frames(self, names: Iterable[str], among: Iterable[str] = ()) -> None:
        """Give each frame its key. Names that are not ids are numbered in order, `among` the frames left out."""
        self.names = sorted(names, key=natural_order)
        everything = sorted({*self.names, *among}, key=natural_order)
        keys = {name: key for name in everything if (key := self._key_in(name))}
        if len(set(keys.values())) < len(everything):
            keys = {name: frame_key(self.part.scene_id, place) for place, name in enumerate(everything)}
        self.keys = [keys[name] for name in self.names]

    def _key_in(self, name: str) -> str | None:
        if match := re.fullmatch(f"{_ID}_{_ID}", name):
            return frame_key(int(match[1]), int(match[2]))
        if match := re.fullmatch(f"[^0-9]*{_ID}[^0-9]*", name):
            return frame_key(self.part.scene_id, int(match[1]))
        return None


def find_meshes(folder: Path, levels: int) -> Path | None:
    """A `models` folder with meshes of any names, in this folder or so many levels above, or else one of BOP's."""
    for root in (folder, *folder.resolve().parents[:levels]):
        if named_meshes(root / "models"):
            return root / "models"
        if found := find_models(root, levels=0):
            return found
    return None


def sources_by_number(folder: Path | None) -> dict[int, ModelSource]:
    """The meshes that are named like obj_01. Beside a models_info.json, BOP's names mean BOP's millimetres."""
    if folder is None:
        return {}
    return numbered_sources(named_meshes(folder), is_bop=(folder / MODELS_INFO).is_file())


def image_members(colour: Path | None, depth: Path | None) -> Members:
    """The members of the images that a frame has. They are the files as they are."""
    members: Members = {}
    if colour is not None:
        suffix = colour.suffix.lower()
        members["gray.tiff" if ".tif" in suffix else f"rgb{suffix}"] = partial(read_file, colour)
    if depth is not None:
        members["depth.tiff" if ".tif" in depth.suffix.lower() else "depth.png"] = partial(read_file, depth)
    return members


def failing(error: CorruptData) -> Callable[[], bytes]:
    """A member that cannot be read."""
    return partial(_raise, type(error), str(error))


def foreground_member(path: Path) -> Members:
    """The visible mask of a frame's one instance."""
    return {"mask_visib.json": partial(_foreground, path)}


def label_member(path: Path, values: Sequence[int]) -> Members:
    """The visible masks in a label image, given each instance's value. There are none if two share a value."""
    if len(set(values)) < len(values):
        return {}
    return {"mask_visib.json": partial(_labelled, path, values)}


def _foreground(path: Path) -> bytes:
    with decoding(path) as data:
        return encode_masks([Mask.from_array(decode_foreground(data, path.suffix.lower()))])


def _labelled(path: Path, values: Sequence[int]) -> bytes:
    with decoding(path) as data:
        image = decode_labels(data, path.suffix.lower())
        return encode_masks(Mask.from_array(image == value) for value in values)


def _raise(kind: type[CorruptData], message: str) -> NoReturn:
    raise kind(message)


def _scene_ids(folders: list[Path]) -> dict[Path, int]:
    """A folder that is named by a number keeps it, unless one of its split has it. The others count on from there."""
    ids: dict[Path, int] = {}
    taken = set()
    for folder in folders:
        whole = folder.absolute()
        if match := re.fullmatch(f"(?:scene_?)?{_ID}", whole.name):
            claim = role_of(whole.parent.name), int(match[1])
            if claim not in taken:
                taken.add(claim)
                ids[folder] = claim[1]
    others = [folder for folder in dict.fromkeys(folders) if folder not in ids]
    first = max(ids.values(), default=-1) + 1
    return ids | {folder: number for number, folder in enumerate(others, start=first)}
