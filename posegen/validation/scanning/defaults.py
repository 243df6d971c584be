"""Chooses the profile of a part for which the user has named none."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from posegen.data.models import Models
from posegen.data.readers.base import Reader
from posegen.errors import CorruptData
from posegen.runtime.grouping import spread
from posegen.validation.checking.depth_source import DepthSigns, depth_signs
from posegen.validation.checking.profiles import Profile, load_profile

_DEPTH_FRAMES = 5
_MASK_FRAMES = 24


@dataclass(frozen=True)
class Choice:
    """A profile, and why it was taken."""

    profile: Profile
    reason: str = ""  # a clause; empty where the choice needs no explaining
    firm: bool = True  # whether the part itself shows it, so that the other parts have no say


def choose_profile(reader: Reader, models: Models | None = None) -> Choice:
    """Choose by a few depth images from all over the part. Where it has none, `models` serve to judge its masks."""
    if reader.is_posegen:
        return Choice(load_profile("strict"))
    if "depth" not in reader.kinds:
        return _without_depth(reader, models)
    sample: list[DepthSigns] = []
    for index in spread(range(len(reader.keys)), _DEPTH_FRAMES):
        with suppress(CorruptData):  # The checks report it.
            depth = reader.frame(index).stored_depth
            if depth is not None and (signs := depth_signs(depth)):
                sample.append(signs)
    found = [signs.sensor_sign for signs in sample if signs.sensor_sign]
    if 2 * len(found) > len(sample):
        return Choice(load_profile("sensor"), f"the depth has a real camera's {max(found, key=found.count)}")
    if any(signs.is_exact for signs in sample):
        return Choice(load_profile("synthetic"), "the depth is as smooth as only a renderer makes it")
    return Choice(load_profile("synthetic"), "the depth has none of a real camera's noise, steps or holes", firm=False)


def _without_depth(reader: Reader, models: Models | None) -> Choice:
    loose = load_profile("rgb")
    if models is None or not reader.kinds & {"mask", "mask_visib"}:
        return Choice(loose, "there is no depth")
    from posegen.validation.checking.mask_source import are_hand_drawn

    tight = replace(load_profile("synthetic"), name=loose.name)
    if are_hand_drawn(map(reader.frame, spread(range(len(reader.keys)), _MASK_FRAMES)), models, loose, tight):
        return Choice(loose, "there is no depth, and the masks look drawn by hand")
    return Choice(tight, "there is no depth. The masks are held to a renderer's tolerances")
