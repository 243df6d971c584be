"""The validator's tolerances. The files in validators/ give the cause of each."""

import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import msgspec

from posegen.errors import InputError
from posegen.geometry.arrays import MM

FEW_PIXELS = 12  # Without exact rays, so few disagreeing pixels say nothing.
_Bound = Annotated[float, msgspec.Meta(ge=0, le=1e4)]


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A set of tolerances."""

    ray_slack_px: _Bound
    exact: bool
    depth_mm: _Bound
    depth_share: _Bound
    visibility_mm: _Bound
    outline_share: _Bound
    area_share: _Bound
    fit_share: _Bound
    rotation: _Bound
    box_px: _Bound
    max_offset_px: _Bound
    noisy: bool = False
    off_px: _Bound = 7
    off_mm: _Bound = 15
    off_deg: _Bound = 12
    name: str = ""

    def depth_tolerance(self, depth_scale: float, distance: float) -> float:
        """How far stored depth may lie from a model's at this distance, in metres, with one step for rounding."""
        return (depth_scale + self.depth_mm) * MM + self.depth_share * distance

    def tightened(self) -> "Profile":
        """The same profile with half the allowance for noise."""
        halved = {name: getattr(self, name) / 2 for name in ("ray_slack_px", "depth_mm", "depth_share")}
        return msgspec.structs.replace(self, **halved)


def load_profile(name: str | os.PathLike[str]) -> Profile:
    """Read a built-in profile by its name, or a TOML file of the same form."""
    built_in = {path.stem: path for path in sorted(Path(str(files("posegen.validators"))).glob("*.toml"))}
    path = built_in.get(os.fspath(name), Path(name))
    if not path.is_file():
        raise InputError(f'no profile "{name}". Built in: {", ".join(built_in)}. Or give the path of a TOML file.')
    try:
        return msgspec.convert({"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig")), Profile)
    except (ValueError, OSError, msgspec.ValidationError) as error:
        keys = ", ".join(Profile.__struct_fields__)
        raise InputError(f"{path} is not a profile: {error}. It must be UTF-8 TOML with the keys {keys}.") from None
