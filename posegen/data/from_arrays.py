"""Checks the arrays that a user gives for a frame, and encodes them. Whether they are right is for `verify` to say."""

import re

import numpy as np
from numpy.typing import ArrayLike

from posegen.data.encoding import encode_frame
from posegen.data.stored import Fields, StoredFrame, frame_key
from posegen.errors import InputError, choose
from posegen.formats.float_depth import in_steps
from posegen.geometry.arrays import MM, Array, Image
from posegen.geometry.lens import COEFFICIENTS, Lens, lens_of
from posegen.geometry.masks import Mask
from posegen.runtime.limits import MAX_IMAGE_SIDE, MAX_INSTANCES

UNNUMBERED = "unnumbered"  # the key of a frame that was given none
MAX_OBJ_ID = 999_999


def stored_frame(
    key: str | None,
    rgb: ArrayLike,
    K: ArrayLike,
    lens: Lens | None,
    poses: ArrayLike,
    obj_ids: ArrayLike,
    depth: ArrayLike | None,
    masks: ArrayLike | None,
    amodal_masks: ArrayLike | None,
    T_cam_world: ArrayLike | None,
) -> StoredFrame:
    """The arguments are those of `Frame.from_arrays`."""
    image = _colour(rgb)
    shape = image.shape[:2]
    ids = _ids(obj_ids)
    fields = Fields(rgb=image, K=_intrinsics(K), lens=lens, obj_ids=ids, poses=_poses("poses", poses, len(ids)))
    if depth is not None:
        fields["stored_depth"], fields["depth_scale"] = _depth(depth, shape)
    if masks is not None:
        fields["visible_masks"] = _masks("masks", masks, (len(ids), *shape))
    if amodal_masks is not None:
        fields["amodal_masks"] = _masks("amodal_masks", amodal_masks, (len(ids), *shape))
    if T_cam_world is not None:
        fields["T_cam_world"] = _poses("T_cam_world", T_cam_world, 1)[0]
    key = _key(key)
    return StoredFrame.from_members(key, encode_frame(StoredFrame.from_fields(key, **fields), "rgb.png"))


def given_lens(model: str, distortion: ArrayLike | None) -> Lens | None:
    """The lens of `Frame.from_arrays`'s arguments."""
    choose("lens_model", model, list(COEFFICIENTS))
    coefficients = [] if distortion is None else numbers("distortion", distortion).ravel().tolist()
    try:
        return lens_of(model, coefficients)
    except ValueError as error:
        raise InputError(f"distortion cannot be used: {error}.") from None


def numbers(name: str, value: ArrayLike) -> Array:
    """An argument as an array of booleans, integers or floats."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must be an array of numbers, not {type(value).__name__} of {array.dtype}.")
    return array


def _key(key: str | None) -> str:
    if key is None:
        return UNNUMBERED
    match = re.fullmatch("([0-9]{1,6})_([0-9]{1,6})", key) if isinstance(key, str) else None
    if match is None:
        raise InputError(
            f'key must be the ids of a scene and an image, of up to six digits, such as "3_17", not {key!r}.'
        )
    return frame_key(int(match[1]), int(match[2]))


def _colour(rgb: ArrayLike) -> Image:
    image = numbers("rgb", rgb)
    if image.dtype != np.uint8:
        raise InputError(f"rgb must be uint8, not {image.dtype}. Scale it to 0..255, and use .astype('uint8').")
    if image.ndim == 2:
        image = np.repeat(image[..., None], 3, axis=2)
    if image.ndim != 3 or image.shape[2] not in (3, 4):
        raise InputError(f"rgb must have the shape (H, W, 3), not {image.shape}.")
    if not image.size or max(image.shape) > MAX_IMAGE_SIDE:
        raise InputError(f"rgb has the shape {image.shape}, and each side must have 1 to {MAX_IMAGE_SIDE} pixels.")
    return image[..., :3]


def _intrinsics(K: ArrayLike) -> Array:
    matrix = numbers("K", K).astype(float)
    if matrix.shape != (3, 3):
        raise InputError(f"K must have the shape (3, 3), not {matrix.shape}.")
    if not (np.isfinite(matrix).all() and np.allclose(matrix[2], [0, 0, 1]) and matrix[0, 0] and matrix[1, 1]):
        raise InputError(f"K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {matrix.tolist()}.")
    return matrix


def _ids(obj_ids: ArrayLike) -> list[int]:
    ids = np.atleast_1d(numbers("obj_ids", obj_ids))
    if ids.ndim != 1 or len(ids) > MAX_INSTANCES:
        raise InputError(f"obj_ids must be a list of at most {MAX_INSTANCES} ids, not of the shape {ids.shape}.")
    if ids.dtype == bool or not ((ids >= 0) & (ids <= MAX_OBJ_ID) & (ids == ids.round())).all():
        raise InputError(f"obj_ids must be whole numbers from 0 to {MAX_OBJ_ID:,}, not {ids[:10].tolist()}.")
    return [int(obj_id) for obj_id in ids]


def _poses(name: str, value: ArrayLike, count: int) -> Array:
    """(N, 4, 4). One matrix stands for a list of one."""
    given = numbers(name, value)
    poses = np.tile(np.eye(4), (count, 1, 1))
    if not (count or given.size):
        return poses
    matrices = given[None] if given.ndim == 2 else given
    if matrices.shape not in ((count, 4, 4), (count, 3, 4)):
        wanted = f"({count}, 4, 4), a matrix for each of obj_ids" if name == "poses" else "(4, 4)"
        raise InputError(f"{name} must have the shape {wanted}, not {given.shape}.")
    poses[:, : matrices.shape[1]] = matrices
    if not np.isfinite(poses).all():
        raise InputError(f"{name} holds NaN or infinity. Leave out what is not known.")
    if not np.allclose(poses[:, 3], [0, 0, 0, 1], atol=1e-5):
        raise InputError(f"the last row of {name} must be 0 0 0 1. If the translation is there, transpose it.")
    return poses


def _depth(depth: ArrayLike, shape: tuple[int, ...]) -> tuple[Array, float]:
    """The image in 16 bits, and the millimetres in one step."""
    metres = numbers("depth", depth)
    if metres.shape not in (shape, (*shape, 1)):
        raise InputError(f"depth must have the shape {shape}, as rgb does, not {metres.shape}.")
    if metres.dtype.kind != "f":
        raise InputError(f"depth must be floats in metres, not {metres.dtype}. Divide millimetres by 1000.")
    with np.errstate(over="ignore"):
        # Rounding undoes float32's error, so that a sensor's whole millimetres stay whole.
        return in_steps(np.round(metres.reshape(shape).astype(float) / MM, 3))


def _masks(name: str, value: ArrayLike, shape: tuple[int, ...]) -> list[Mask]:
    masks = numbers(name, value)
    if not (shape[0] or masks.size):
        return []
    if masks.shape != shape and (1, *masks.shape) != shape:
        raise InputError(
            f"{name} must have the shape {shape}, an image for each of obj_ids, not {masks.shape}. "
            "From an image of ids, make [image == id for id in ids]."
        )
    masks = masks.reshape(shape)
    if masks.dtype != bool and any(((mask != 0) & (mask != mask.max())).any() for mask in masks):
        raise InputError(f"{name} must be booleans, or have one value besides 0. Compare them with a threshold or id.")
    return [Mask.from_array(mask != 0) for mask in masks]
