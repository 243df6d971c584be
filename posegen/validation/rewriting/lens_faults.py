"""Gives a frame a fault of its lens. Images are resampled only where no change of the camera's record would do."""

from dataclasses import replace

import numpy as np

from posegen.data.members import FLOAT_DEPTH
from posegen.data.records import InfoRecord
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.geometry.lens import Lens, lens_of
from posegen.geometry.masks import Mask
from posegen.validation.edits import with_masks

_STRETCH = 0.15  # by which the lens that a pinhole is given moves the image's corners


def forgotten(frame: StoredFrame, strength: float) -> StoredFrame:
    """Distorted images with a pinhole's record."""
    if frame.lens is not None:
        return frame.replace(lens=None)
    return resampled(frame, replace(frame.camera, lens=_pincushion(frame.camera, strength)))


def doubled(frame: StoredFrame, strength: float) -> StoredFrame:
    """A pinhole's images with a lens's record."""
    if frame.lens is None:
        return frame.replace(lens=_pincushion(frame.camera, strength))
    return resampled(frame, frame.camera.pinhole())


def twice(frame: StoredFrame, strength: float) -> StoredFrame:
    """Images with about twice the distortion that their record gives."""
    lens = frame.lens
    if lens is None:
        lens = _pincushion(frame.camera, strength)
        frame = resampled(frame, replace(frame.camera, lens=lens))
    return frame.replace(lens=lens_of(lens.model, [value / 2 for value in lens.coefficients]))


def other_model(frame: StoredFrame) -> StoredFrame:
    """A fisheye's coefficients as radial-tangential ones, or the reverse. A pinhole has four that are zero."""
    if frame.lens is None:
        return frame.replace(lens=lens_of("fisheye", []))
    return frame.replace(lens=lens_of("opencv" if frame.lens.is_fisheye else "fisheye", frame.lens.coefficients[:4]))


def resampled(frame: StoredFrame, camera: Camera) -> StoredFrame:
    """The images and masks as another camera of the same size would show them. The record stays as it is."""
    import cv2

    rays = camera.directions(np.arange(camera.width), np.arange(camera.height)[:, None])
    source = np.where(frame.camera.in_field(rays)[..., None], frame.camera.project(rays), -9).astype(np.float32)

    def warp(image: Array, interpolation: int = cv2.INTER_NEAREST) -> Array:
        return np.asarray(cv2.remap(image, source[..., 0], source[..., 1], interpolation))

    members = {name: data for name, data in frame.members.items() if name != FLOAT_DEPTH}
    new = StoredFrame.from_members(frame.key, members)
    if frame.rgb is not None:
        new = new.replace(rgb=warp(frame.rgb, cv2.INTER_LINEAR))
    if frame.stored_depth is not None:
        new = new.replace(stored_depth=warp(frame.stored_depth))
    if frame.sensor_depth is not None:
        new = new.replace(sensor_depth=warp(frame.sensor_depth))
    new = with_masks(new, lambda masks: [Mask.from_array(warp(mask.as_array().view(np.uint8)) > 0) for mask in masks])
    if not (frame.info and new.visible_masks and new.amodal_masks):
        return new
    info = []
    for visible, amodal in zip(new.visible_masks, new.amodal_masks, strict=False):
        valid = amodal.count
        if new.stored_depth is not None:
            valid = int(np.count_nonzero(new.stored_depth[amodal.slices][amodal.crop]))
        info.append(InfoRecord.from_masks(visible, amodal, valid, 0, amodal.box))
    return new.replace(info=info)


def _pincushion(camera: Camera, strength: float) -> Lens:
    """A lens that shows nothing beyond a pinhole's image, and can be inverted at any strength."""
    x, y = camera.rays(*camera.pixel_grid().T)
    return Lens("opencv", (float(f"{_STRETCH * strength / (x * x + y * y).max():.3g}"), 0.0, 0.0, 0.0, 0.0))
