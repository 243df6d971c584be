"""Compares the hues of a picture with those of its models, to find red and blue swapped."""

from collections import Counter
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from posegen.data.models import Models
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array, Points
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import transform
from posegen.validation.checking.picture_quality import Intent, recorded_materials, see_through

_FIRST_FRAMES = 3  # are all compared, and then one in so many, until one looks swapped
_ONE_IN = 50
_LABELS = 4  # of a frame
_MAX_OBJECTS = 8  # whose colours are read, since a texture is slow to decode
_POINTS = 400
_MIN_POINTS = 12
_MIN_WARMTH = 0.3  # the logarithm of red over blue; ordinary light changes it by as much
_GREEN_LIGHT = 0.11  # by which ordinary light changes that of green over both

_Paint = tuple[Points, Array]  # points on a model, and their colours
_read_paints = WeakKeyDictionary[Mesh, _Paint | None]()  # A texture is read once while the process keeps its mesh.


class HueMeter:
    """Is shown frames in order, and compares some of them."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._paints: dict[int, _Paint | None] = {}
        self._seen = 0
        self._alerted = False

    def compare(self, frame: StoredFrame) -> str | None:
        """Whether the models' colours are "kept", "swapped" or "other". `None` if that is not tried or not told."""
        self._seen += 1
        if not (self._alerted or self._seen <= _FIRST_FRAMES or self._seen % _ONE_IN == 0):
            return None
        if _is_repainted(frame) or not (frame.visible_masks or frame.stored_depth is not None):
            return None
        votes = Counter[str]()
        hidden = _with_hidden_colours(frame)
        for index, obj_id in enumerate(frame.obj_ids):
            if index in hidden:
                continue
            with suppress(CorruptData):  # The other checks report it.
                if votes.total() < _LABELS and (paint := self._paint(obj_id)) and (vote := _vote(frame, index, paint)):
                    votes[vote] += 1
        if not votes:
            return None
        self._alerted |= votes["swapped"] > 0
        for vote, opposite in (("kept", "swapped"), ("swapped", "kept")):
            if 2 * votes[vote] >= votes.total() and not votes[opposite]:
                return vote
        return "other"

    def _paint(self, obj_id: int) -> _Paint | None:
        if (
            obj_id not in self._paints
            and obj_id in self._models
            and (self._alerted or len(self._paints) < _MAX_OBJECTS)
        ):
            self._paints[obj_id] = None
            mesh = self._models[obj_id]
            if mesh not in _read_paints:
                _read_paints[mesh] = _paint_of(self._models.with_colours(obj_id))
            self._paints[obj_id] = _read_paints[mesh]
        return self._paints.get(obj_id)


def _paint_of(mesh: Mesh) -> _Paint | None:
    """Points all over some of the faces."""
    from posegen.geometry.surface import colours_at

    rng = np.random.default_rng(0)
    faces = rng.integers(len(mesh.faces), size=_POINTS)
    weights = rng.dirichlet([1, 1, 1], _POINTS)
    colours = colours_at(mesh, faces, weights)
    if colours is None:
        return None
    return np.einsum("sc,sci->si", weights, mesh.vertices[mesh.faces[faces]]), colours


def _is_repainted(frame: StoredFrame) -> bool:
    """Whether posegen's record says that the objects were given other colours, or lit in strong ones."""
    axis = frame.meta.get("axis")
    if isinstance(axis, dict) and axis.get("name") == "colour":
        return True
    repainted = [material.get("colour") is not None for material in recorded_materials(frame)]
    return (bool(repainted) and all(repainted)) or Intent.of(frame).tinted


def _with_hidden_colours(frame: StoredFrame) -> set[int]:
    """The labels whose material, by posegen's record, is clear, or has a name and a colour of its own."""
    materials = enumerate(recorded_materials(frame))
    return see_through(frame) | {index for index, known in materials if known.get("name") and known.get("colour")}


def _vote(frame: StoredFrame, index: int, paint: _Paint) -> str | None:
    """Compare the points of one label that are in sight, if their colours differ in red and blue."""
    points = transform(frame.poses[index], paint[0])
    u, v = np.nan_to_num(frame.camera.project(points), nan=-1).clip(-1, 1e6).round().astype(int).T
    shown = np.flatnonzero((u >= 0) & (u < frame.shape[1]) & (v >= 0) & (v < frame.shape[0]))
    if frame.visible_masks:
        shown = shown[frame.visible_masks[index].as_array()[v[shown], u[shown]]]
    if frame.stored_depth is not None:
        z = frame.stored_depth[v[shown], u[shown]] * frame.depth_scale * MM
        shown = shown[np.abs(z - points[shown, 2]) < 0.015 * z]
    elif len(shown):
        shown = shown[points[shown, 2] < np.median(points[shown, 2])]
    model = _chroma(paint[1][shown])
    coloured = np.abs(model[:, 0]) > _MIN_WARMTH
    if coloured.sum() < max(_MIN_POINTS, len(shown) / 4) or frame.rgb is None:
        return None
    pixels = frame.rgb[v[shown], u[shown]][coloured].astype(float)
    if np.median(pixels.max(axis=1)) < 40:
        return None
    model = model[coloured]
    seen = _chroma(pixels)
    # Signed so that the model's warmth is positive.
    warmth = float(np.median(seen[:, 0] / model[:, 0]))
    greenness = float(np.median(seen[:, 1] - min(abs(warmth), 1) * model[:, 1]))
    # White highlights raise the weakest channel most, which leaves a strong colour less green.
    least_green = -_GREEN_LIGHT - 0.1 * float(np.median(np.abs(model[:, 0])))
    if not least_green < greenness < _GREEN_LIGHT or abs(warmth) < 0.35:
        return "other"
    return "kept" if warmth > 0 else "swapped"


def _chroma(colours: Array) -> Array:
    """Logarithms of red over blue, which a swap negates, and of green over both, which it and warm light keep."""
    red, green, blue = np.log(colours.T + 15.0)
    return np.stack([red - blue, green - (red + blue) / 2], axis=1)
