"""Measures what a frame's picture shows along the outlines of its masks, as evidence for the colour check.

Most pictures plainly have edges there, and cost one look at their brightness at half the size. Only the others are
decoded in full, and then searched.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array, Image
from posegen.geometry.masks import Mask
from posegen.validation.checking import picture_quality as quality
from posegen.validation.checking.colour import FLIPS, LACKS, NEIGHBOURS, SHOWS, ColourEvidence, Move
from posegen.validation.checking.hues import HueMeter
from posegen.validation.checking.outline_edges import contrast, edge_shares, pairs_across
from posegen.validation.optics import inside_the_field, rig_camera

_MIN_PAIRS = 30  # of pixels across outlines, for a frame to have a say
_MIN_CLEAR_PAIRS = 40  # for a lack of edges to count
_FIRM_PAIRS = 120  # for it to count in one frame alone
_SEARCH_PAIRS = 100
_THIN = 5  # pixels of width
_REACH = 14  # of the search for a shift, in half-size pixels
_IN_PLACE = np.array([[0.0, 0.0, 1.0]])


@dataclass(frozen=True)
class _Measured:
    """What is kept of a frame, to compare it with the next."""

    grey: Array
    pairs: Array
    evidence: ColourEvidence


class ContrastMeter:
    """Collects the evidence of frames that it is given in order."""

    def __init__(self, rendered: bool = False, hues: HueMeter | None = None) -> None:
        """Only `rendered` frames with depth are so exact that the picture's edges must lie on their outlines."""
        self.evidence: list[ColourEvidence] = []
        self._rendered = rendered
        self._hues = hues
        self._previous: dict[str, _Measured] = {}  # by the camera of a rig

    def add(self, frame: StoredFrame, drawn: Sequence[Mask] = (), fits: bool = True) -> None:
        """Measure the next frame. `drawn` stands in for masks that it lacks, and `fits` says if its labels passed."""
        grey = frame.half_grey()
        previous = self._previous.pop(rig_camera(frame), None)
        given = frame.visible_masks or frame.amodal_masks or drawn
        if grey is None or not any(mask.count for mask in given):
            return
        # A clear part has no edge along much of its outline, so the opaque ones speak for the frame, if they can.
        see_through = quality.see_through(frame)
        masks = [mask for index, mask in enumerate(given) if mask.count and index not in see_through]
        glass = [mask for index, mask in enumerate(given) if mask.count and index in see_through]
        pairs = _apart_from(glass, _pairs(masks, frame, shrink=2)) if masks else np.zeros((0, 5), np.int32)
        only_glass = bool(glass) and len(pairs) < _MIN_PAIRS
        if only_glass:
            masks += glass
            pairs = _pairs(masks, frame, shrink=2)
        if len(pairs) < _MIN_PAIRS:
            return
        own, *flipped = contrast(grey, pairs).tolist()
        exact = self._rendered and frame.stored_depth is not None and not only_glass
        if not exact:
            flipped = _peaks_only(flipped, grey, pairs)
        evidence = ColourEvidence(frame.key, own, dict(zip(FLIPS, flipped, strict=True)))
        if previous is not None and previous.grey.shape == grey.shape:
            earlier, later = NEIGHBOURS
            evidence.rivals[earlier] = float(contrast(previous.grey, pairs)[0])
            previous.evidence.rivals[later] = float(contrast(grey, previous.pairs)[0])

        # Each pair stands for two pixels of outline. A blur can wipe out what is only a few pixels wide.
        thin = sum(mask.count for mask in masks) < _THIN * len(pairs)
        evidence.faint = thin or bool(drawn) or not exact
        shown = exact and fits and bool(frame.visible_masks or drawn)  # Amodal outlines may be hidden.
        _look_for_edges(evidence, frame, grey, masks if shown else [], pairs)
        if self._hues is not None and fits and not evidence.is_doubtful:
            evidence.hues = self._hues.compare(frame)
        self.evidence.append(evidence)
        self._previous[rig_camera(frame)] = _Measured(grey, pairs, evidence)


def _pairs(masks: Sequence[Mask], frame: StoredFrame, shrink: int) -> Array:
    return np.concatenate([pairs_across(mask.crop, mask.x0, mask.y0, *frame.shape, shrink) for mask in masks])


def _apart_from(glass: Sequence[Mask], pairs: Array) -> Array:
    """The half-size pairs that touch no clear part. Where one hides an opaque part, the picture shows that go on."""
    for mask in glass:
        inside = np.pad(mask.crop, 1)
        rows = np.clip(2 * pairs[:, [0, 2]] - mask.y0 + 1, 0, inside.shape[0] - 1)
        columns = np.clip(2 * pairs[:, [1, 3]] - mask.x0 + 1, 0, inside.shape[1] - 1)
        pairs = pairs[~inside[rows, columns].any(axis=1)]
    return pairs


def _peaks_only(flipped: list[float], grey: Array, pairs: Array) -> list[float]:
    """Imprecise labels have little contrast, which any busy part of the picture beats. An outline beats its sides."""
    last = np.array([*grey.shape, *grey.shape, 2], np.int32) - 1
    steps = np.array([[y, x, y, x, 0] for y, x in itertools.product((-4, 4), repeat=2)], np.int32)
    beside = np.mean([contrast(grey, np.clip(pairs + step, 0, last))[1:] for step in steps], axis=0)
    return [value if value > 1.25 * level else 0.0 for value, level in zip(flipped, beside, strict=True)]


def _look_for_edges(evidence: ColourEvidence, frame: StoredFrame, grey: Array, masks: list[Mask], pairs: Array) -> None:
    """Complete the evidence. Without `masks`, it says only what kind of picture this is."""
    clear = pairs[pairs[:, 4] > 0]
    share = _share(grey[..., None], clear if len(clear) >= _MIN_PAIRS else pairs)
    if share >= SHOWS:
        evidence.edges = share if masks else None
        evidence.badly_exposed = quality.is_dark(grey)
        return
    evidence.flat = int(grey.max()) - int(grey.min()) < 2
    by_design = quality.Intent.of(frame)
    evidence.badly_exposed = by_design.badly_exposed or (not evidence.flat and quality.is_badly_exposed(grey, pairs))
    evidence.faint |= evidence.badly_exposed
    if evidence.flat or evidence.badly_exposed or by_design.degraded:
        return
    evidence.noise = quality.is_noise(grey)
    rgb = frame.rgb if masks and len(clear) >= max(_MIN_CLEAR_PAIRS, len(pairs) / 3) else None
    if evidence.noise or rgb is None:
        return

    half = _halved(rgb)
    hues = (half * 255.0 / (half.sum(axis=2, keepdims=True) + 30.0)).astype(np.uint8)
    share = max(_share(half, clear), _share(hues, clear), _share(rgb, _pairs(masks, frame, shrink=1)))
    if share >= SHOWS:
        evidence.edges = share
    elif quality.is_crisp(inside_the_field(rgb, frame.camera)) and not quality.is_coarse_jpeg(
        frame.members.get(frame.colour_member or "", b"")
    ):
        evidence.edges = share
        evidence.firm = len(clear) >= _FIRM_PAIRS and quality.is_lit(grey, clear) and not by_design.in_sequence
        if by_design.in_sequence:
            evidence.sequence = frame.key.partition("_")[0]
        evidence.move = _best_move(half, clear, share)
    else:
        evidence.unsure = share < LACKS


def _share(image: Array, pairs: Array) -> float:
    return float(edge_shares(np.require(image, requirements=["C", "W"]), pairs, _IN_PLACE)[0])


def _halved(rgb: Image) -> Image:
    even = np.pad(rgb, [(0, len(rgb) % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge").astype(np.uint16)
    rows = even[::2] + even[1::2]
    return np.asarray((rows[:, ::2] + rows[:, 1::2] + 2) // 4, np.uint8)


def _best_move(half: Image, pairs: Array, in_place: float) -> Move | None:
    """The shift or zoom under which the picture shows the outlines, if there is one."""
    moves = _moves()
    rough = edge_shares(half, pairs[:: 1 + len(pairs) // _SEARCH_PAIRS].copy(), moves)
    moves = moves[np.argsort(rough)[-8:]]
    shares = edge_shares(half, pairs, moves)
    if shares.max() < max(SHOWS, in_place + 0.12):
        return None
    x, y, zoom = moves[shares.argmax()].tolist()
    return int(2 * x), int(2 * y), zoom


@cache
def _moves() -> Array:
    steps = range(-_REACH, _REACH + 1)
    shifts = [(x, y, 1.0) for x, y in itertools.product(steps, steps) if max(abs(x), abs(y)) > 1]
    zooms = [(0, 0, 1 + percent / 100) for percent in range(-30, 41) if abs(percent) > 1]
    return np.array(shifts + zooms)
