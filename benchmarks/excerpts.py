"""Small BOP datasets cut from larger ones, with or without some kinds of data, and a test of whether two are equal."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from posegen.data.dataset import Dataset
from posegen.data.encoding import encode_frame
from posegen.data.members import mask_file
from posegen.data.models import Models
from posegen.data.scenes import SceneWriter
from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.formats.images import encode_mask
from posegen.geometry.arrays import MM
from posegen.geometry.surface import sample_surface, surface_of
from posegen.geometry.transforms import transform

MASKS = ("mask", "mask_visib")


def frames_of(path: Path, indices: Iterable[int] | None = None) -> list[StoredFrame]:
    """Those of its first shard or scene. Indices go round."""
    reader = Dataset(path).reader(0)
    return [reader.frame(index % len(reader.keys)) for index in indices or range(len(reader.keys))]


def with_masks_and_info(frame: StoredFrame, models: Models) -> StoredFrame:
    """A frame without masks gets them, and gt_info, from its labels, by BOP's rules."""
    if frame.visible_masks is not None:
        return frame
    drawn = [Silhouette.at(models[i], T, frame.camera) for i, T in zip(frame.obj_ids, frame.poses, strict=True)]
    visible = [each.visible_mask(frame) for each in drawn]
    amodal = [each.amodal_mask() for each in drawn]
    info = [each.info(visible[i], amodal[i], frame.stored_depth) for i, each in enumerate(drawn)]
    return frame.replace(visible_masks=visible, amodal_masks=amodal, info=info)


def write_excerpt(
    frames: Iterable[StoredFrame], out: Path, without: Collection[str] = (), models: Path | None = None
) -> None:
    """As one scene. `without` names kinds of data, such as depth or gt_info."""
    writer = SceneWriter(out / "train" / "000000")
    for number, frame in enumerate(frames):
        members = encode_frame(frame)
        for kind, masks in zip(MASKS, (frame.amodal_masks, frame.visible_masks), strict=True):
            if kind not in without and f"{kind}.json" in members:
                del members[f"{kind}.json"]
                for index, mask in enumerate(masks or []):
                    members[mask_file(kind, index)] = encode_mask(mask.as_array())
        writer.add(number, {n: data for n, data in members.items() if n.replace("/", ".").split(".")[0] not in without})
    writer.close()
    if models:
        shutil.copytree(models, out / "models", copy_function=shutil.copyfile)
        (out / "models").chmod(0o755)


def surface_error_mm(original: Path, copy: Path) -> float:
    """The farthest that a label puts its model's surface from the original's, so that symmetries do not count."""
    models = Dataset(original).models(0), Dataset(copy).models(0)
    worst = 0.0
    for old, new in zip(frames_of(original), frames_of(copy), strict=True):
        if old.obj_ids != new.obj_ids:
            return np.inf
        for obj_id, T_old, T_new in zip(old.obj_ids, old.poses, new.poses, strict=True):
            points = transform(np.linalg.solve(T_old, T_new), sample_surface(models[1][obj_id], 100)[0])
            # Real datasets hold rotations that are not quite orthonormal, which no repair can know.
            own_error = np.abs(T_old[:3, :3] @ T_old[:3, :3].T - np.eye(3)).max() * models[0][obj_id].radius
            worst = max(worst, float(surface_of(models[0][obj_id]).distance(points).max() - own_error))
    return worst / MM


def other_differences(original: Path, copy: Path) -> set[str]:
    """The kinds of data, besides labels and models, in which the copy is not the original up to rounding."""
    found = set()
    for old, new in zip(frames_of(original), frames_of(copy), strict=True):
        # A fit cannot know whether the renderer's pixel centres were OpenCV's or half a pixel further.
        focal, centre = np.abs(old.K - new.K).diagonal().max(), np.abs(old.K - new.K)[:2, 2].max()
        if focal > 2e-4 * old.K[0, 0] or centre > 0.55:
            found.add("K")
        if old.T_cam_world is not None and not np.allclose(old.T_cam_world, new.T_cam_world, atol=1e-6):  # type: ignore[arg-type]
            found.add("camera pose")
        if old.stored_depth is not None and new.stored_depth is not None:
            error = np.abs(old.stored_depth * old.depth_scale - new.stored_depth * new.depth_scale)
            if (error[(new.stored_depth > 0) | (old.stored_depth < 40_000)] > 1.01 * old.depth_scale).any():
                found.add("depth")
        if old.rgb is not None and new.rgb is not None and np.abs(old.rgb.astype(int) - new.rgb).mean() > 3:
            found.add("colour")
        for masks in ((old.visible_masks, new.visible_masks), (old.amodal_masks, new.amodal_masks)):
            for a, b in zip(masks[0] or [], masks[1] or [], strict=True):
                if np.count_nonzero(a.as_array() != b.as_array()) > 12 + 0.6 * sum(a.crop.shape):
                    found.add("masks")
        for x, y in zip(old.info or [], new.info or [], strict=True):
            boxes = np.subtract([x.bbox_visib, x.bbox_obj], [y.bbox_visib, y.bbox_obj])  # type: ignore[arg-type]
            if np.abs(boxes).max() > 2 or abs((x.visib_fract or 0) - (y.visib_fract or 0)) > 0.02:
                found.add("gt_info")
    return found
