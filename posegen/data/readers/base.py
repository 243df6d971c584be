"""What a reader of one layout offers. A dataset is a list of parts, and a reader opens one part."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from posegen.data.model_sources import ModelSource
from posegen.data.models import Models
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array


@dataclass(frozen=True)
class Part:
    """A shard or a scene folder. It is only an address, cheap to send to a worker."""

    layout: type["Reader"]
    path: Path
    models_folder: Path | None
    sensor: str = ""  # the suffix of one sensor's files, such as "_xyz". Of a shard, it chooses a rig's camera.
    sensors: tuple[str, ...] = field(default=(), compare=False)  # those of all parts that have this folder
    unlabelled: bool = False  # whether a scene without labels counts
    ignore_labels: bool = False  # whether it is opened as if its files of labels were not there
    scene_offset: int = field(default=0, compare=False)  # added to a shard's scene ids, where builds are merged
    # Of layouts whose files do not number their scenes and objects:
    scene_id: int = 0
    objects: Mapping[int, ModelSource] | None = field(default=None, compare=False)
    obj_ids: Mapping[str, int] = field(default_factory=dict, compare=False)  # by the names that labels use

    def open(self) -> "Reader":
        return self.layout.open(self)

    def weight(self) -> int:
        return self.layout.weight(self)

    def models(self, reader: "Reader") -> Models:
        return Models(self.models_folder, reader.embedded, self.objects)


@dataclass
class Integrity:
    """What reading all of a part's bytes has found."""

    damage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    mismatches: dict[str, str] = field(default_factory=dict)  # members that differ from their checksums
    sha256: str = ""  # of a part that is one file


class Reader(ABC):
    """The index of one part. Damage to its structure is listed, and what can be read stays readable."""

    title: ClassVar[str]  # the layout's name
    signs: ClassVar[str]  # the files by which it is recognised
    path: Path
    keys: list[str]  # of its frames, in order
    kinds: set[str]  # the kinds of member that any frame has: gt, rgb, depth, mask_visib and so on
    damage: list[str]
    is_posegen = False  # whether `build` wrote it
    nominal_K: Array | None = None  # the intrinsics that the dataset states for all its images
    is_folder = True  # whether a part is a folder, which may hold any number of frames

    @classmethod
    @abstractmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        """The parts of this layout that the folder is or holds.

        Args:
            depth: How many levels the folder lies below the path that the user gave.
            models: The user's models folder. Without one, the layout looks for its own.
        """

    @classmethod
    def numbered(cls, parts: list[Part], models: Path | None) -> list[Part]:
        """All of a dataset's parts of this layout, with ids for the scenes and objects that their files only name."""
        return parts

    @classmethod
    @abstractmethod
    def open(cls, part: Part) -> Self:
        """Index a part."""

    @classmethod
    @abstractmethod
    def weight(cls, part: Part) -> int:
        """Roughly the work of checking a part, as the bytes of a shard that would take as long."""

    @abstractmethod
    def frame(self, index: int) -> StoredFrame:
        """The frame of `keys[index]`, with nothing decoded yet."""

    def prefetch(self, indices: Sequence[int]) -> None:  # noqa: B027
        """Say which frames will soon be read, out of order."""

    @classmethod
    def rig_cameras(cls, part: Part) -> list[str]:
        """The names of the cameras whose frames the part holds together."""
        return []

    @property
    def embedded(self) -> Mapping[str, bytes]:
        """The model files that the part itself holds."""
        return {}

    def check_integrity(self) -> Integrity:
        """Compare the bytes with whatever the layout records of them."""
        return Integrity()
