"""Reads the layout of FoundationPose's demo: a folder for each video of one object."""

import io
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from posegen.data.encoding import label_record
from posegen.data.members import SENSOR_DEPTH, SENSOR_DEPTH_KIND
from posegen.data.model_sources import ModelSource, best_match, named_meshes, only_mesh
from posegen.data.readers.base import Part
from posegen.data.readers.converted import (
    ConvertedFolder,
    Members,
    find_meshes,
    foreground_member,
    image_members,
    sources_by_number,
)
from posegen.data.readers.files import by_stem, decoding, listing, natural_order, read_file
from posegen.data.records import Unsupported
from posegen.data.scenes import EXACT_DEPTH
from posegen.errors import InputError
from posegen.formats.jsonfiles import to_json
from posegen.formats.model_ply import model_name
from posegen.geometry.arrays import Array
from posegen.runtime.store import sha256_of
from posegen.runtime.text import count_of

_INTRINSICS = "cam_K.txt"
_RESULTS = "ob_in_cam"
_MAX_MATRIX_BYTES = 1 << 16


class FoundationPoseFolder(ConvertedFolder):
    """The index of one video."""

    title = "FoundationPose"
    signs = "rgb/, depth/, cam_K.txt and mesh/, with poses in annotated_poses/ or ob_in_cam/"
    colour_folder = "rgb"

    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._colour = by_stem(self.path / "rgb")
        self._depth = by_stem(self.path / "depth")
        self._sensor_depth: dict[str, Path] = {}
        if exact := by_stem(self.path / EXACT_DEPTH):
            self._sensor_depth = self._depth
            self._depth = exact
            self.kinds.add(SENSOR_DEPTH_KIND)
        self._masks = by_stem(self.path / "masks")
        self._poses = {} if part.ignore_labels else self._find_poses()
        if self._poses and self._has_only_a_prompt():
            self._masks = {}
            self.notes.append("its one mask only starts the tracker and may be rough, so it was not used.")
        self.kinds |= {"rgb", "depth"} if self._depth else {"rgb"}
        if not (self.path / _INTRINSICS).exists():
            self.notes.append(f"it has no {_INTRINSICS}. Add one, with the 3x3 matrix of the intrinsics.")
        if not self._poses:
            self.kinds.remove("gt")
            advice = f"Put a 4x4 matrix for each frame in annotated_poses/ or {_RESULTS}/."
            self.notes.append(advice if self.damage else f"it has no poses. {advice}")
        elif self._poses.keys() <= self._masks.keys():
            self.kinds.add("mask_visib")
        names = self._poses if self._poses and not part.unlabelled else self._colour
        if left_out := self._colour.keys() - names.keys():
            self.notes.append(f"{count_of(len(left_out), 'image')} without a pose, left out.")
        self.set_frames(names, among=self._colour)

    @classmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        if not (folder / "rgb").is_dir():
            return []
        marked = any((folder / name).exists() for name in (_INTRINSICS, "annotated_poses", _RESULTS))
        if not (marked or all((folder / name).is_dir() for name in ("depth", "masks", "mesh"))):
            return []
        return [Part(cls, folder, models)]

    @classmethod
    def with_objects(cls, parts: list[Part], models_given: bool) -> list[Part]:
        """Videos whose meshes are the same file show the same object."""
        folder = parts[0].models_folder
        own = _OwnMeshes(parts[0].path)
        if folder is None and not own.exported and not any(only_mesh(part.path / "mesh") for part in parts):
            folder = find_meshes(parts[0].path, levels=2)
        if folder is None:
            ids = [own.add(part.path) for part in parts]
            objects = own.objects
            folder = own.export / "models" if own.exported else None
        else:
            objects = sources_by_number(folder)
            if not objects:
                meshes = enumerate(named_meshes(folder).items(), start=1)
                objects = {obj_id: ModelSource(path, name, usual_unit=1.0) for obj_id, (name, path) in meshes}
            ids = [_chosen_object(part.path, objects, own, folder) for part in parts]
            objects = {obj_id: objects[obj_id] for obj_id in ids}
        return [
            replace(part, models_folder=folder, objects=objects, obj_ids={"": obj_id})
            for part, obj_id in zip(parts, ids, strict=True)
        ]

    def members(self, name: str) -> Members:
        members = image_members(self._colour.get(name), self._depth.get(name))
        if name in self._sensor_depth:
            members[SENSOR_DEPTH] = partial(read_file, self._sensor_depth[name])
        members["camera.json"] = partial(_camera, self.path / _INTRINSICS)
        if name in self._poses:
            members["gt.json"] = partial(_labels, self._poses[name], self.part.obj_ids[""])
            if name in self._masks:
                members |= foreground_member(self._masks[name])
        elif not self.part.unlabelled:
            members["gt.json"] = partial(to_json, [])
        return members

    def _has_only_a_prompt(self) -> bool:
        """Whether the first frame alone has a mask. One that posegen exported is exact."""
        is_export = (self.path.resolve().parent.parent / "meshes" / model_name(self.part.obj_ids[""], "")).is_dir()
        return not is_export and list(self._masks) == sorted(self._colour, key=natural_order)[:1]

    def _find_poses(self) -> dict[str, Path]:
        """The pose file of each frame that has one. Annotations come before results."""
        if annotated := by_stem(self.path / "annotated_poses", [".txt", ""]):
            return self._paired(annotated)
        folders = sorted([*self.path.glob(_RESULTS), *self.path.glob(f"*/{_RESULTS}")]) or self._results_above()
        if len(folders) > 1:
            raise InputError(
                f"{self.path} has poses in both {folders[0]} and {folders[1]}. "
                f"Link or copy the folder that you mean to {self.path / 'annotated_poses'}."
            )
        if not folders:
            return {}
        self.notes.append(f"its poses are the results in {folders[0]}.")
        return self._paired(by_stem(folders[0], [".txt"]))

    def _results_above(self) -> list[Path]:
        """The demo reads demo_data/<video> and writes debug/ob_in_cam, which may hold the results of any video."""
        video = self.path.resolve()
        for root in video.parents[:2]:
            folder = root / "debug" / _RESULTS
            names = by_stem(folder, [".txt"]).keys()
            if names and names <= self._colour.keys():
                image = Path("rgb", self._colour[min(names)].name)
                if not any((other / image).exists() for other in listing(video.parent) if other != video):
                    return [folder]
        return []

    def _paired(self, poses: dict[str, Path]) -> dict[str, Path]:
        """By name where the names agree, and otherwise in order, as the demo pairs them."""
        if poses.keys() <= self._colour.keys():
            return poses
        if len(poses) == len(self._colour):
            files = [poses[name] for name in sorted(poses, key=natural_order)]
            return dict(zip(sorted(self._colour, key=natural_order), files, strict=True))
        if self._colour.keys() <= poses.keys() and 0 < len(self._colour) < len(poses) / 2:
            self.notes.append(f"{len(poses) - len(self._colour)} labelled images have no files, and were not checked.")
            return {name: poses[name] for name in self._colour}
        if poses.keys() & self._colour.keys():
            return poses
        self.damage.append(f"its {len(poses)} poses and {len(self._colour)} images differ in both names and number")
        return {}


class _OwnMeshes:
    """Gives an id to each distinct mesh in the videos' own folders. Those of a posegen export keep theirs."""

    def __init__(self, video: Path) -> None:
        self.objects: dict[int, ModelSource] = {}
        self._digests: dict[tuple[int, int], str] = {}  # by device and inode, since an export links its meshes
        self.export = video.resolve().parent.parent
        sources = sources_by_number(self.export / "meshes")
        self.exported = {self._digest(source.path): obj_id for obj_id, source in sources.items() if source.path}
        self._ids = dict(self.exported)

    def add(self, video: Path) -> int:
        """The id of a video's object. All videos without a mesh share one."""
        path = only_mesh(video / "mesh")
        if path is None and named_meshes(video / "mesh"):
            raise InputError(f"{video / 'mesh'} holds several meshes. Give a folder with one, with --models DIR.")
        digest = self._digest(path) if path else ""
        obj_id = self._ids.setdefault(digest, max(self._ids.values(), default=0) + 1)
        name = None if digest in self.exported else video.resolve().name
        unit = 1.0 if digest in self.exported else None
        self.objects.setdefault(obj_id, ModelSource(path, name, unit, usual_unit=1.0))
        return obj_id

    def exported_id(self, video: Path) -> int | None:
        path = only_mesh(video / "mesh")
        return self.exported.get(self._digest(path)) if path else None

    def _digest(self, path: Path) -> str:
        status = path.stat()
        file = status.st_dev, status.st_ino
        if file not in self._digests:
            self._digests[file] = sha256_of(path)
        return self._digests[file]


def _chosen_object(video: Path, objects: dict[int, ModelSource], own: _OwnMeshes, folder: Path) -> int:
    """Which of a folder's meshes a video shows: the only one, the exported one, or the one that it is named after."""
    if len(objects) == 1:
        return next(iter(objects))
    if (obj_id := own.exported_id(video)) in objects:
        return obj_id
    ids = {source.name or model_name(obj_id, ""): obj_id for obj_id, source in objects.items()}
    name = video.resolve().name
    if match := best_match(name, ids) or best_match(name.rstrip("0123456789"), ids):
        return ids[match]
    raise InputError(
        f"{folder} holds {len(objects)} meshes, and nothing says which one {video} shows. "
        "Give a folder with that mesh alone, with --models DIR."
    )


def _camera(path: Path) -> bytes:
    if not path.exists():
        raise Unsupported(f"{path} is missing, so there are no intrinsics")
    return to_json({"cam_K": _read_matrix(path, 3).ravel().tolist(), "depth_scale": 1.0})


def _labels(path: Path, obj_id: int) -> bytes:
    return to_json([label_record(obj_id, _read_matrix(path, 4))])


def _read_matrix(path: Path, side: int) -> Array:
    """A square matrix, row by row. Its last row tells it from one that is written by columns."""
    with decoding(path, _MAX_MATRIX_BYTES) as data:
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        text = re.sub("#.*", "", io.TextIOWrapper(io.BytesIO(data), encoding).read())
        numbers = [float(word) for word in re.findall(r"[^\s,;\[\]]+", text)]
        last_row = np.eye(side)[-1]
        if side == 4 and len(numbers) == 12:
            numbers += last_row.tolist()
        if len(numbers) != side * side:
            raise ValueError(f"it holds {len(numbers)} numbers, and not a {side}x{side} matrix with decimal points")
        matrix = np.reshape(numbers, (side, side))
        if not np.allclose(matrix[-1], last_row, atol=1e-3):
            raise ValueError(f"its last row is not {'0 ' * (side - 1)}1. If it is written by columns, transpose it")
        return matrix
