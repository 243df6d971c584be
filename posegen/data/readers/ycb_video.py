"""Reads YCB-Video's layout, and GraspNet's, which has the same files in a folder for each kind."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from posegen.data.encoding import label_record
from posegen.data.model_sources import ModelSource, best_match, named_meshes
from posegen.data.readers.base import Part
from posegen.data.readers.converted import (
    ConvertedFolder,
    Members,
    failing,
    find_meshes,
    image_members,
    label_member,
    sources_by_number,
)
from posegen.data.readers.files import IMAGE_SUFFIXES, by_stem, decoding, listing, natural_order
from posegen.errors import CorruptData
from posegen.formats.jsonfiles import to_json
from posegen.formats.matfiles import read_arrays
from posegen.geometry.arrays import MM, Array
from posegen.runtime.limits import MAX_INSTANCES

_FILE_NAME = re.compile(r"(.*?)[-_]?(meta(?=\.mat)|color|rgb|depth|label)(\.[a-z]+)", re.IGNORECASE)
_VARIABLES = ("poses", "cls_indexes", "intrinsic_matrix", "factor_depth")
_MAX_META_BYTES = 256 << 20  # YCB-Video's own also hold an image of vertex coordinates.
_CLASS_LISTS = ("classes.txt", "image_sets/classes.txt", "dataset_config/classes.txt")
_YCB_VIDEO_CLASSES = (
    *("002_master_chef_can", "003_cracker_box", "004_sugar_box", "005_tomato_soup_can", "006_mustard_bottle"),
    *("007_tuna_fish_can", "008_pudding_box", "009_gelatin_box", "010_potted_meat_can", "011_banana"),
    *("019_pitcher_base", "021_bleach_cleanser", "024_bowl", "025_mug", "035_power_drill", "036_wood_block"),
    *("037_scissors", "040_large_marker", "051_large_clamp", "052_extra_large_clamp", "061_foam_brick"),
)


class YcbVideoFolder(ConvertedFolder):
    """The index of a folder such as data/0048."""

    title = "YCB-Video"
    signs = "000001-meta.mat, -color.png, -depth.png and -label.png, or GraspNet's meta/0000.mat"

    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._files = _find_files(self.path)
        self.kinds |= {kind for kind in ("rgb", "depth") if self._files[kind]}
        numbered = {
            name for name in self._files["rgb"] if name.isdecimal()
        }  # Their labels are lost, if they have none.
        self.set_frames(self._files["meta"].keys() | numbered)

    @classmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        if not any(any(folder.glob(pattern)) for pattern in ("*[mM][eE][tT][aA].[mM][aA][tT]", "meta/*.[mM][aA][tT]")):
            return []
        levels = 3 if _is_graspnet(folder) else 2
        return [Part(cls, folder, models or find_meshes(folder, levels))]

    @classmethod
    def weight(cls, part: Part) -> int:
        return super().weight(part) + 3 * super().weight(replace(part, path=part.path / "meta"))

    @classmethod
    def with_objects(cls, parts: list[Part], models_given: bool) -> list[Part]:
        folder = parts[0].models_folder
        objects = sources_by_number(folder)
        if folder is not None and not objects:
            meshes = named_meshes(folder)
            names = _class_names(list(meshes), parts[0].path, folder)
            for obj_id, name in names.items():
                match = best_match(name, meshes)
                objects[obj_id] = ModelSource(meshes[match] if match else None, name, usual_unit=1.0)
        return [replace(part, objects=objects) for part in parts]

    def members(self, name: str) -> Members:
        members = image_members(self._files["rgb"].get(name), self._files["depth"].get(name))
        try:
            camera, labels = _read_meta(self._files["meta"].get(name, self.path / f"{name}-meta.mat"))
        except CorruptData as error:
            return members | dict.fromkeys(("camera.json", "gt.json"), failing(error))
        members |= {"camera.json": partial(to_json, camera), "gt.json": partial(to_json, labels)}
        if self._files["label"]:
            path = self._files["label"].get(name, self.path / f"{name}-label.png")
            members |= label_member(path, [label["obj_id"] for label in labels])
        return members


def _is_graspnet(folder: Path) -> bool:
    return (folder / "meta").is_dir()


def _find_files(folder: Path) -> dict[str, dict[str, Path]]:
    """The files of each kind, by their frames' names."""
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    if _is_graspnet(folder):
        files["meta"] = by_stem(folder / "meta", [".mat"])
        files |= {kind: by_stem(folder / kind) for kind in ("rgb", "depth", "label")}
    for path in listing(folder):
        match = _FILE_NAME.fullmatch(path.name)
        if match and (match[2].lower() == "meta" or match[3].lower() in IMAGE_SUFFIXES):
            files[match[2].lower().replace("color", "rgb")][match[1]] = path
    return files


def _read_meta(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The frame's records of camera.json and gt.json."""
    with decoding(path, _MAX_META_BYTES) as data, np.errstate(all="ignore"):
        meta = read_arrays(data, _VARIABLES)
        if missing := [name for name in _VARIABLES[:3] if name not in meta]:
            raise ValueError(f"it has no {missing[0]}")
        if meta["intrinsic_matrix"].shape != (3, 3):
            raise ValueError("its intrinsic_matrix is not 3x3")
        camera: dict[str, Any] = {"cam_K": meta["intrinsic_matrix"].ravel().tolist()}
        if "factor_depth" in meta:
            factor = meta["factor_depth"]
            if factor.size != 1 or not 0 < factor.item() < np.inf:
                raise ValueError("its factor_depth is not one positive number")
            camera["depth_scale"] = 1 / MM / factor.item()
        ids = meta["cls_indexes"].ravel()
        if len(ids) > MAX_INSTANCES or (ids % 1 != 0).any():
            raise ValueError(f"its cls_indexes are not whole numbers, or are more than {MAX_INSTANCES}, the limit")
        poses = _poses(meta["poses"], len(ids))
        return camera, [label_record(int(obj_id), T) for obj_id, T in zip(ids, poses, strict=True)]


def _poses(stored: Array, count: int) -> Array:
    """(N, 3, 4), from 3x4xN. MATLAB drops the last axis where N is 1."""
    if not (count or stored.size):
        return np.zeros((0, 3, 4))
    poses = np.atleast_3d(stored)
    if poses.shape not in ((3, 4, count), (4, 4, count)):
        shape = "x".join(map(str, stored.shape))
        raise ValueError(f"its poses are {shape}, and with its cls_indexes they should be 3x4x{count}")
    return np.moveaxis(poses, 2, 0)


def _class_names(meshes: list[str], scene: Path, models: Path) -> dict[int, str]:
    """The name of each class index: from classes.txt, YCB-Video's own list, the meshes' numbers, or their order."""
    for root in (models, scene, *scene.resolve().parents[:2]):
        for path in (root / name for name in _CLASS_LISTS):
            if path.is_file():
                with decoding(path, 1 << 20) as data:
                    lines = [line.strip() for line in data.decode("utf-8-sig").splitlines()]
                    if not any(lines):
                        raise ValueError("it names no class")
                return dict(enumerate((line for line in lines if line and line != "__background__"), start=1))
    if set(meshes) & set(_YCB_VIDEO_CLASSES):
        return dict(enumerate(_YCB_VIDEO_CLASSES, start=1))
    if all(re.fullmatch("[0-9]{1,5}", name) for name in meshes):
        first_id = int(_is_graspnet(scene) or "000" in meshes)  # GraspNet's model 000 is class 1.
        return {int(name) + first_id: name for name in meshes}
    return dict(enumerate(sorted(meshes, key=natural_order), start=1))
