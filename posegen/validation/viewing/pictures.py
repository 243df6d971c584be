"""Applies the validator's check of colour images to the frames of one page."""

from contextlib import suppress
from functools import lru_cache

from posegen.data.readers.base import Part
from posegen.errors import PosegenError
from posegen.validation.checking.colour import ColourEvidence, judge_colour
from posegen.validation.checking.contrast import ContrastMeter
from posegen.validation.checking.findings import COLOUR, CORRUPT, Failure
from posegen.validation.checking.hues import HueMeter
from posegen.validation.viewing.inspector import Inspection, Inspector
from posegen.validation.viewing.records import Record


class PictureCheck:
    """Gathers each frame's evidence. Only the frames together tell whether a picture is wrong."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._meter = lru_cache(1)(self._new_meter)
        self._found: list[tuple[Record, ColourEvidence]] = []

    def add(self, inspection: Inspection, record: Record) -> None:
        if inspection.result.has_failed(CORRUPT):
            return
        meter = self._meter(inspection.part, not inspection.calibrated.profile.noisy)
        known = len(meter.evidence)
        with suppress(PosegenError):  # The frame's own checks report it.
            meter.add(inspection.frame.stored, fits=not inspection.result.geometric)
        self._found += [(record, evidence) for evidence in meter.evidence[known:]]

    def mark_wrong_pictures(self) -> None:
        """Add a problem to the record of each frame whose picture is not its own."""
        verdict = judge_colour([evidence for _, evidence in self._found])
        for record, evidence in self._found:
            if what := verdict.fault_of(evidence):
                record["problems"].append(str(Failure(COLOUR, f"the image is {what}")))

    def _new_meter(self, part: Part, rendered: bool) -> ContrastMeter:
        return ContrastMeter(rendered, HueMeter(self._inspector.models(part)))
