"""Pools the offsets of all labels, and names a cause that many of them share.

Each cause predicts the labels' shifts from a few numbers. It is named if it takes most of the offset from most of the
labels that it applies to, which a few misplaced labels cannot bring about.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posegen.geometry.arrays import MM, Array
from posegen.validation.auditing.table import OFF

_FEWEST_LABELS = 6
_FAULT_PX = 4.0  # A shared offset under this is a note. People's labels seldom do better.
_OBJECT_FAULT_PX = 7.0  # One object of a still scene has one label behind all its frames, which may err by more.
_NOTE_PX = 1.5
_FAULT_DEPTH_MM = 7.0  # at up to 1 m, and in proportion beyond
_NOTE_DEPTH_MM = 3.0
_EXPLAINED = 0.6  # the share of labels whose offset a cause must halve
_SIMPLER = 1.25  # A cause with more numbers must leave this much less than the one before it.
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Cause:
    """What some labels' offsets share."""

    id: str
    claim: str
    fix: str
    labels: Array  # whether it applies to each row
    predicted: Array  # (N, 2) pixels
    size: float = 0.0  # in units of the least that makes a fault
    away: Array | float = 0.0  # the metres along each label's ray that it predicts


def find_causes(rows: Array, keys: list[list[str]]) -> tuple[list[tuple[Cause, Array]], list[str]]:
    """The causes that are faults, each with the rows that it affects, and notes on smaller ones and on the noise.

    Args:
        rows: The table of all labels.
        keys: The frames' keys in each part.
    """
    scale = float(np.fmax.reduce(rows["image_scale"], initial=1))
    if registration := _depth_registration(rows, scale):
        return [(registration, rows[registration.labels])], []
    firm = rows[rows["firm"]]
    if len(firm) < _FEWEST_LABELS:
        return [], []
    velocities = _velocities(rows, keys)[rows["firm"]]
    causes = []
    shifts = firm["shift"].astype(float)
    away = firm["away"].astype(float)
    for _ in range(_MOST_ROUNDS):
        cause = _best_cause(firm, shifts, velocities, scale)
        if cause is None:
            break
        causes.append(cause)
        shifts = shifts - cause.predicted
        away = away - cause.away
    if not any(cause.id == "object-mesh" for cause in causes):
        causes += _objects_that_are_off(firm, shifts, scale)
    causes += _depth_causes(firm, away)

    faults = [(cause, firm[cause.labels]) for cause in causes if cause.size >= 1]
    notes = [f"{cause.id}: {cause.claim} That is too little to be a fault." for cause in causes if cause.size < 1]
    return faults, [*notes, _noise_note(firm, shifts, away, bool(causes))]


def _best_cause(rows: Array, shifts: Array, velocities: Array, scale: float) -> Cause | None:
    """Of the causes that explain these shifts, the one that leaves least, and else the simplest."""
    candidates = [*_image_shift(rows, shifts), *_lag(shifts, velocities), *_mesh_offsets(rows, shifts)]
    candidates += [*_focal_length(rows, shifts), *_displaced_camera(rows, shifts), *_camera_poses(rows, shifts)]
    candidates += _distortion(rows, shifts, scale)
    lengths = _lengths(shifts)
    best = None
    least_left = math.inf
    for cause in candidates:
        size_px = float(np.median(_lengths(cause.predicted[cause.labels])))
        left = _lengths(shifts - cause.predicted)
        halved = np.mean(left[cause.labels] < lengths[cause.labels] / 2)
        # Right labels have offsets of their own, and to explain those too is no merit.
        typical_left = max(float(np.minimum(left, 4 * _FAULT_PX * scale).mean()), _NOTE_PX * scale)
        if size_px >= _NOTE_PX * scale and halved >= _EXPLAINED and typical_left * _SIMPLER < least_left:
            least_px = _OBJECT_FAULT_PX if cause.id == "object-mesh" else _FAULT_PX
            with_depth = cause.labels & np.isfinite(rows["away"])
            away_mm = np.abs(cause.away / MM / np.maximum(rows["distance"], 1))[with_depth]
            size_in_depth = float(np.median(away_mm)) / _FAULT_DEPTH_MM if len(away_mm) else 0.0
            best = replace(cause, size=max(size_px / (least_px * scale), size_in_depth))
            least_left = typical_left
    return best


def _image_shift(rows: Array, shifts: Array) -> Iterator[Cause]:
    x, y = np.median(shifts, axis=0)
    claim = f"The objects show a constant {x:+.1f} pixels in x and {y:+.1f} in y from their labels."
    fix = "Check the principal point, any crop of the images, and the hand-eye calibration, which all look alike."
    if np.ptp(rows["obj_id"]) == 0:
        fix += " So does the mesh's origin or size, if the one object is always seen from about the same side."
    yield Cause("image-shift", claim, fix, np.ones(len(rows), bool), np.tile([x, y], (len(rows), 1)))


def _focal_length(rows: Array, shifts: Array) -> Iterator[Cause]:
    """A wrong focal length moves each label in proportion to its distance from one point of the image."""
    spread = 200  # pixels, so that all numbers have about the same size
    offsets = (rows["centre"] - rows["centre"].mean(axis=0)) / spread
    design = np.concatenate([np.tile(np.eye(2), (len(rows), 1, 1)), offsets[..., None]], axis=2)
    numbers = _robust_fit(design, shifts)
    claim = f"The objects lie {1 + numbers[2] / spread:.3f} times as far apart in the image as their labels do."
    fix = "Check the focal length, and whether K was rescaled with the images."
    yield Cause("intrinsics", claim, fix, np.ones(len(rows), bool), design @ numbers)


def _distortion(rows: Array, shifts: Array, scale: float) -> Iterator[Cause]:
    """A wrong lens moves each label along its radius, and by more than in proportion to that."""
    radial = rows["radial"].astype(float)
    radii = _lengths(radial)
    if len(rows) < 2 * _FEWEST_LABELS or np.ptp(np.quantile(radii, [0.1, 0.9])) < 0.2:
        return
    design = radial[..., None] * (radii[:, None, None] / radii.max()) ** [2, 4]
    predicted = design @ _robust_fit(design, shifts)
    moved = _lengths(predicted) > _NOTE_PX * scale
    if np.count_nonzero(moved) < _FEWEST_LABELS:
        return
    outermost = radii.argmax()
    outwards = float(predicted[outermost] @ radial[outermost] / radii[outermost])
    claim = (
        f"The objects show ever farther {'outside' if outwards > 0 else 'inside'} their labels towards the image's "
        f"edge, by up to {abs(outwards):.0f} pixels, as under a lens's distortion."
    )
    fix = "Store the lens as cam_model if the images are not rectified, and a plain cam_K if they are."
    yield Cause("distortion", claim, fix, moved, predicted)


def _displaced_camera(rows: Array, shifts: Array) -> Iterator[Cause]:
    """A camera that is displaced shifts near objects more, and one that is rolled turns the image."""
    nearness = rows["pixels_per_metre"] / np.median(rows["pixels_per_metre"]) - 1
    u, v = (rows["centre"] - rows["centre"].mean(axis=0)).T / 200
    constant = np.tile(np.eye(2), (len(rows), 1, 1))
    roll = np.column_stack([-v, u])[..., None]
    design = np.concatenate([constant, constant * nearness[:, None, None], roll], axis=2)
    predicted = design @ _robust_fit(design, shifts)
    typical = np.median(_lengths(predicted))
    claim = f"The objects show about {typical:.1f} pixels from their labels, as from one displaced or rolled camera."
    fix = "Check the hand-eye calibration, and that the labels are the colour camera's and not another sensor's."
    yield Cause("image-shift", claim, fix, np.ones(len(rows), bool), predicted)


def _lag(shifts: Array, velocities: Array) -> Iterator[Cause]:
    """A label that is late lies back along its own track."""
    moving = _lengths(velocities) > 1  # NaN is not.
    if np.count_nonzero(moving) < max(_FEWEST_LABELS, len(shifts) / 3):
        return
    velocities = np.where(moving[:, None], velocities, 0)
    [frames] = _robust_fit(velocities[moving, :, None], shifts[moving])
    when = "lag behind" if frames > 0 else "run ahead of"
    claim = f"The labels {when} the images by {abs(frames):.2g} frames."
    fix = "Take each pose at its image's own time stamp, and allow for the camera's latency."
    yield Cause("label-lag", claim, fix, moving, frames * velocities)


def _mesh_offsets(rows: Array, shifts: Array) -> Iterator[Cause]:
    """An origin that is off moves the object along its own axes, however it is turned."""
    for obj_id in np.unique(rows["obj_id"]).tolist():
        own = rows["obj_id"] == obj_id
        if np.count_nonzero(own) < _FEWEST_LABELS:
            continue
        lengths = _lengths(shifts)
        if np.count_nonzero(~own) >= _FEWEST_LABELS and np.median(lengths[~own]) > np.median(lengths[own]) / 1.5:
            continue  # The other objects are as far off.
        design = rows["R_label"][:, :2] * rows["pixels_per_metre"][:, None, None]
        offset = _robust_fit(design[own], shifts[own])
        numbers = ", ".join(f"{value:+.1f}" for value in offset / MM)
        claim = f"Object {obj_id} lies ({numbers}) mm from its labels, along its own axes."
        away = rows["R_label"][:, 2] @ offset * own
        yield Cause("object-mesh", claim, _MESH_FIX, own, design @ offset * own[:, None], away=away)


_MESH_FIX = (
    "Check that its mesh is the one that was labelled with, in origin, axes and size. If it never moves, its one pose "
    "in the scene may be wrong instead."
)


def _camera_poses(rows: Array, shifts: Array) -> Iterator[Cause]:
    """All labels of a frame move together, and each frame its own way. Each label is predicted from the others."""
    _, frames, counts = np.unique(rows[["part", "frame"]], return_inverse=True, return_counts=True)
    shared = counts[frames] > 1
    if np.count_nonzero(counts > 1) < 3 or np.count_nonzero(shared) < max(_FEWEST_LABELS, len(rows) / 2):
        return
    sums = np.column_stack([np.bincount(frames, shifts[:, axis]) for axis in range(2)])
    predicted = (sums[frames] - shifts) / np.maximum(counts[frames] - 1, 1)[:, None]
    # Frames whose camera pose is right have nothing to explain.
    moved = shared & (_lengths(sums / counts[:, None])[frames] > _FAULT_PX)
    if len(np.unique(frames[moved])) < 3:
        return
    worst = _lengths(sums / counts[:, None])[counts > 1].max()
    claim = f"The labels of a frame are off together, each frame its own way, by up to {worst:.0f} pixels."
    fix = "The camera's pose is wrong in those views. Check the marker or robot poses that the labels come from."
    yield Cause("camera-pose", claim, fix, moved, predicted * moved[:, None])


def _objects_that_are_off(rows: Array, shifts: Array, scale: float) -> Iterator[Cause]:
    """An object whose labels are off in no simple way, among others that fit, as a mesh of the wrong shape makes it."""
    explained_px = _lengths(rows["shift"]) - _lengths(shifts)
    off = (rows["status"] == OFF) & (explained_px < _FAULT_PX * scale)
    for obj_id in np.unique(rows["obj_id"]).tolist():
        own = rows["obj_id"] == obj_id
        if min(np.count_nonzero(own), np.count_nonzero(~own)) < _FEWEST_LABELS:
            continue
        if off[own].mean() >= _EXPLAINED and off[~own].mean() <= 0.15:
            typical = (
                f"{np.median(rows['offset_px'][own]):.1f} pixels and {np.median(rows['offset_deg'][own]):.0f} degrees"
            )
            claim = f"Most labels of object {obj_id} are off, by about {typical}, while the other objects fit."
            yield Cause("object-mesh", claim, _MESH_FIX, own, np.zeros_like(shifts), size=1)


def _depth_causes(rows: Array, away: Array) -> Iterator[Cause]:
    """The depth lies farther or nearer than the labels: for all objects, or for one whose mesh has the wrong size."""
    measured = np.isfinite(away)
    groups = {None: measured} | {
        obj_id: measured & (rows["obj_id"] == obj_id) for obj_id in np.unique(rows["obj_id"]).tolist()
    }
    for obj_id, chosen in groups.items():
        if np.count_nonzero(chosen) < _FEWEST_LABELS:
            continue
        away_mm = away[chosen] / MM
        bias_mm = float(np.median(away_mm))
        distance = float(np.median(rows["distance"][chosen]))
        scale = max(distance, 1)
        if abs(bias_mm) < _NOTE_DEPTH_MM * scale or np.mean(np.abs(away_mm - bias_mm) < abs(bias_mm) / 2) < _EXPLAINED:
            continue
        where = f"{abs(bias_mm):.1f} mm {'beyond' if bias_mm > 0 else 'short of'}"
        size = abs(bias_mm) / (_FAULT_DEPTH_MM * scale)
        if obj_id is None:
            claim = f"The depth lies {where} the labels, which is {abs(bias_mm) * MM / distance:.1%} of their distance."
            fix = "Calibrate the depth camera, or check depth_scale. If the depth is right, the labels are not."
            yield Cause("depth-bias", claim, fix, chosen, np.zeros((len(rows), 2)), size)
            return
        others = away[measured & ~chosen] / MM
        if size >= 1 and len(others) and abs(np.median(others)) < abs(bias_mm) / 3:
            claim = f"The depth lies {where} the labels of object {obj_id}, while it meets the others'."
            yield Cause("object-mesh", claim, _MESH_FIX, chosen, np.zeros((len(rows), 2)), size)


def _depth_registration(rows: Array, scale: float) -> Cause | None:
    """The depth and the colour show the same objects at different pixels, wherever the labels are."""
    both = np.isfinite(rows["depth_shift"][:, 0])
    if np.count_nonzero(both) < _FEWEST_LABELS - 2:
        return None
    # Another camera's image is shifted, and scaled by another lens. Gaps that come and go are not its doing.
    measured = rows["depth_shift"][both]
    centres = rows["centre"][both] - rows["centre"][both].mean(axis=0)
    design = np.concatenate([np.tile(np.eye(2), (len(centres), 1, 1)), centres[..., None] / 100], axis=2)
    gaps = _lengths(rows["depth_shift"])
    apart = both & (gaps > _FAULT_PX * scale)
    apart[both] &= _lengths(measured - design @ _robust_fit(design, measured)) < gaps[both] / 2
    needed = max(_FEWEST_LABELS - 2, _EXPLAINED * np.count_nonzero(both), np.count_nonzero(rows["firm"]) / 4)
    if np.count_nonzero(apart) < needed:
        return None
    x, y = np.median(rows["depth_shift"][apart], axis=0)
    claim = (
        f"The depth is not registered to the colour: it shows the objects about {np.median(gaps[apart]):.0f} pixels "
        f"away, at a median of {x:+.0f} in x and {y:+.0f} in y."
    )
    fix = "Record the depth aligned to the colour camera, or reproject it with both cameras' calibration."
    return Cause("depth-registration", claim, fix, apart, np.zeros((len(rows), 2)), size=1)


def _noise_note(rows: Array, shifts: Array, away: Array, after_causes: bool) -> str:
    scatter = float(np.median(_lengths(shifts)))
    text = (
        f"{'Beyond that, the' if after_causes else 'The'} {len(rows):,} firm fits lie a median of {scatter:.1f} pixels"
    )
    away = away[np.isfinite(away)]
    if len(away) >= _FEWEST_LABELS:
        text += f" sideways, and {np.median(np.abs(away - np.median(away))) / MM:.1f} mm in depth,"
    return f"{text} from their labels. No shared cause that is smaller than this noise can be named."


def _velocities(rows: Array, keys: list[list[str]]) -> Array:
    """How far each label moves in the image from one frame to the next, and NaN where it has no neighbours."""
    velocities = np.full((len(rows), 2), np.nan)
    order = np.lexsort((rows["frame"], rows["instance"], rows["obj_id"], rows["part"]))
    track = rows[order]
    scenes = np.array([hash(keys[part][frame].partition("_")[0]) for part, frame in track[["part", "frame"]].tolist()])
    same = np.ones(max(len(track) - 1, 0), bool)
    for column in (track["part"], track["obj_id"], track["instance"], scenes):
        same &= column[1:] == column[:-1]
    steps = np.where((same & (np.diff(track["frame"]) == 1))[:, None], np.diff(track["centre"], axis=0), np.nan)
    velocities[order[1:-1]] = (steps[:-1] + steps[1:]) / 2
    return velocities


def _robust_fit(design: Array, shifts: Array) -> Array:
    """The numbers x for which `design @ x` best gives the shifts, with little weight on those that it misses.

    A direction that the design hardly spans, as a mesh's origin along the line of sight, stays zero.
    """
    weights = np.ones(len(shifts))
    for _ in range(8):
        weighted = (design * weights[:, None, None]).reshape(-1, design.shape[2])
        numbers = np.linalg.lstsq(weighted, (shifts * weights[:, None]).ravel(), rcond=0.05)[0]
        misses = _lengths(shifts - design @ numbers)
        weights = 1 / np.hypot(1, misses / (np.median(misses) + 0.1))
    return np.asarray(numbers)


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1))
