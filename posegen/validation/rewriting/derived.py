"""Mends the files of a BOP dataset that follow from its labels and cameras, where a repair has changed those."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from posegen.data.annotations import MIN_TARGET_VISIBILITY, coco_annotation, encode_xyz
from posegen.data.readers.scenewise import SceneFolder, read_nominal_camera
from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame, image_of
from posegen.errors import CorruptData
from posegen.formats import images
from posegen.formats.jsonfiles import from_json, to_json
from posegen.validation.checking.comparison import MeshLookup

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, CorruptData)  # Such a file is copied as it is.
_OF_COCO = {"obj_ids", "visible_masks", "amodal_masks", "info"}
_OF_XYZ = {"obj_ids", "poses", "K", "lens"}

# By the ids of a scene and an image, the visible objects before and after.
Targets = dict[tuple[int, int], tuple[Counter[int], Counter[int]]]


@dataclass
class SceneDerivatives:
    """Follows the frames of one scene as they are written."""

    reader: SceneFolder
    out: Path
    models: MeshLookup  # of the copy
    moved: set[int]  # the objects whose meshes have changed
    files: Counter[str] = field(default_factory=Counter)
    _annotations: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    _targets: Targets = field(default_factory=dict)
    _cameras: list[dict[str, Any]] = field(default_factory=list)

    def add(self, old: StoredFrame, new: StoredFrame, changed: set[str]) -> None:
        """Take the next frame, with the names of the fields that differ."""
        scene_id, image_id = image_of(new.key)
        if changed & {"obj_ids", "info"}:
            self._targets[scene_id, image_id] = _visible_objects(old), _visible_objects(new)
        if image_id not in self.reader.files:
            return
        if changed & {"K", "depth_scale"}:
            self._cameras.append(_nominal_camera(self.reader.nominal, old, new, changed))
        if self._coco.is_file() and (changed & _OF_COCO or (changed and not new.visible_masks)):
            self._annotations[image_id] = self._annotate(new, image_id)
        if changed & _OF_XYZ or self.moved & set(new.obj_ids):
            self._redraw_xyz(new, image_id)

    def finish(self) -> tuple[Targets, dict[str, Any]]:
        """Write the COCO file, and return the changed targets and the new values for the dataset's camera.json."""
        if self._annotations:
            with suppress(*_MALFORMED):
                self._write_coco()
        if 2 * len(self._cameras) > len(self.reader.keys):
            return self._targets, self._cameras[0]
        return self._targets, {}

    def _write_coco(self) -> None:
        coco = from_json(self._coco.read_bytes())
        rows = [row for row in coco["annotations"] if row["image_id"] not in self._annotations]
        for new_rows in self._annotations.values():
            rows += new_rows
        rows.sort(key=lambda row: row["image_id"])
        rows = [{"id": 0} | row | {"id": number} for number, row in enumerate(rows, start=1)]  # The id comes first.
        if rows != coco["annotations"]:
            (self.out / self._coco.name).write_bytes(to_json(coco | {"annotations": rows}))
            self.files[self._coco.name] += 1

    @property
    def _coco(self) -> Path:
        return self.reader.path / f"scene_gt_coco{self.reader.sensor}.json"

    def _annotate(self, frame: StoredFrame, image_id: int) -> list[dict[str, Any]]:
        rows = []
        for index, obj_id in enumerate(frame.obj_ids):
            if frame.visible_masks and frame.amodal_masks:
                visible = frame.visible_masks[index]
                amodal = frame.amodal_masks[index]
            elif obj_id in self.models:
                drawn = Silhouette.at(self.models[obj_id], frame.poses[index], frame.camera)
                visible = frame.visible_masks[index] if frame.visible_masks else drawn.visible_mask(frame)
                amodal = drawn.amodal_mask()
            else:
                continue
            if visible.count:
                row = coco_annotation(obj_id, frame.instance_ids[index], image_id, visible, amodal)
                height, width = frame.shape
                rows.append(row | {"width": width, "height": height, "ignore": not _is_target(frame, index)})
        return rows

    def _redraw_xyz(self, frame: StoredFrame, image_id: int) -> None:
        """Draw the object coordinate maps again, where they have the encoding of posegen's export: 16-bit RGB."""
        for index, obj_id in enumerate(frame.obj_ids):
            name = Path(f"xyz{self.reader.sensor}", f"{image_id:06d}_{index:06d}.png")
            if obj_id not in self.models or not (self.reader.path / name).is_file():
                continue
            old = (self.reader.path / name).read_bytes()
            with suppress(ValueError, RuntimeError):
                stored = images.decode_image(old)
                if stored.dtype != np.uint16 or stored.shape != (*frame.shape, 3):
                    continue
                mesh = self.models[obj_id]
                drawn = Silhouette.at(mesh, frame.poses[index], frame.camera)
                new = encode_xyz(*drawn.surface_points(), mesh.bounds, frame.shape)
                if np.abs(images.decode_image(new).astype(int) - stored).max() > 2:
                    (self.out / name).parent.mkdir(exist_ok=True)
                    (self.out / name).write_bytes(new)
                    self.files[str(name.parent)] += 1


def mended_camera(path: Path, values: dict[str, Any]) -> bytes | None:
    """A dataset's camera.json with these values, or `None` if it has them."""
    if not read_nominal_camera(path):
        return None
    old = from_json(path.read_bytes())
    new = old | {key: value for key, value in values.items() if key in old}
    return None if new == old else to_json(new, 1)


def mended_targets(path: Path, changes: Targets) -> bytes | None:
    """A targets file in which each image that listed the objects of its old labels lists those of its new ones."""
    with suppress(*_MALFORMED):
        by_image: dict[tuple[int, int], list[dict[str, Any]]] = {}
        for row in from_json(path.read_bytes()):
            by_image.setdefault((row["scene_id"], row["im_id"]), []).append(row)
        mended = False
        for (scene, image), (old, new) in changes.items():
            listed = {row["obj_id"]: row["inst_count"] for row in by_image.get((scene, image), [])}
            if listed and listed == old and old != new:
                ids = {"scene_id": scene, "im_id": image}
                by_image[scene, image] = [ids | {"obj_id": i, "inst_count": n} for i, n in sorted(new.items())]
                mended = True
        if mended:
            return to_json([row for rows in by_image.values() for row in rows], 1)
    return None


def _nominal_camera(nominal: dict[str, Any], old: StoredFrame, new: StoredFrame, changed: set[str]) -> dict[str, Any]:
    """The values of camera.json that are nearer to a frame's wrong ones than to its right ones, corrected alike."""
    values: dict[str, Any] = {}
    with suppress(*_MALFORMED):
        K = np.array(nominal["cam_K"], float).reshape(3, 3)
        if "K" in changed and np.linalg.norm(K - old.K) < np.linalg.norm(K - new.K):
            right = new.K if np.array_equal(K, old.K) else new.K @ np.linalg.solve(old.K, K)
            (fx, _, cx), (_, fy, cy), _ = right.tolist()
            values = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": new.shape[1], "height": new.shape[0]}
        if "depth_scale" in changed and np.isclose(nominal["depth_scale"], old.stated_depth_scale, 1e-6, 0):
            values["depth_scale"] = new.stated_depth_scale
    return values


def _visible_objects(frame: StoredFrame) -> Counter[int]:
    return Counter(obj_id for index, obj_id in enumerate(frame.obj_ids) if _is_target(frame, index))


def _is_target(frame: StoredFrame, index: int) -> bool:
    """Whether enough of an instance shows for BOP to score it. So it does where gt_info does not say."""
    if not frame.info or index >= len(frame.info):
        return True
    share = frame.info[index].visib_fract
    return share is None or share >= MIN_TARGET_VISIBILITY
