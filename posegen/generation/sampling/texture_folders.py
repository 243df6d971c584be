"""Sorts the user's `--textures` folder into photographs and PBR texture sets.

Images are grouped by name alone. Where the names leave doubt, a group's pixels decide once a scene draws it.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.generation.sampling.image_folders import list_files
from posegen.generation.sampling.texture_images import TextureSet, read_map
from posegen.generation.sampling.texture_names import ImageName, Role, parse_name

_PHOTOGRAPHS = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_ONLY_MAPS = (".exr", ".tga")
_GLANCE = 32  # texels a side

Group = tuple[ImageName, ...]  # the images of one folder that share an asset's name


@dataclass(frozen=True)
class TextureFolder:
    """The images in and below a folder."""

    files: list[Path]
    groups: list[Group]

    def choices(self, start: int) -> list[Path | TextureSet]:
        """The photographs or sets of the first group from this one on that has a colour to show."""
        found = (_contents(self.groups[(start + step) % len(self.groups)]) for step in range(len(self.groups)))
        return next(filter(None, found), [])


def read_folder(folder: str) -> TextureFolder:
    """List a folder of photographs and texture sets."""
    if not Path(folder).is_dir():
        raise InputError(f"--textures {folder} is not a folder. Give one that holds photographs or texture sets.")
    return _read_folder(Path(folder).resolve(), Path(folder).stat().st_mtime_ns)


@lru_cache(1)
def _read_folder(folder: Path, modified: int) -> TextureFolder:
    names = map(parse_name, list_files(folder, _PHOTOGRAPHS + _ONLY_MAPS))
    usable = [name for name in names if name.role != Role.NONE or name.path.suffix.lower() in _PHOTOGRAPHS]
    if not usable:
        raise InputError(f"--textures {folder} holds no photographs. They must be {', '.join(_PHOTOGRAPHS)} files.")
    grouped = defaultdict(list)
    for name in usable:
        grouped[name.path.parent, name.asset].append(name)
    sets = {key for key, group in grouped.items() if _is_named_as_set(tuple(group))}
    homes = {home for (home, _), group in grouped.items() if _has_colour_and_maps(tuple(group))}
    homes |= {home.parent for home in homes}  # A download's maps may lie in a folder below its preview.
    owners = sets | {(home.parent, asset) for home, asset in sets if asset}
    groups = []
    for key, group in grouped.items():
        kept = group if key in sets else [name for name in group if not _is_extra(name, owners, homes)]
        if kept:
            groups.append(tuple(kept))
    found = TextureFolder([name.path for name in usable], groups)
    if not found.choices(0):
        raise InputError(
            f"--textures {folder} holds maps such as {usable[0].path.name}, but no colour map. Add each set's colour "
            "map, with a name that ends in _color, _basecolor, _albedo or _diff."
        )
    return found


def _has_colour_and_maps(group: Group) -> bool:
    roles = {name.role for name in group} - {Role.NONE}
    return Role.COLOUR in roles and len(roles) > 1


def _is_named_as_set(group: Group) -> bool:
    """Whether there is a colour map and others, by names that photographs would not have."""
    return _has_colour_and_maps(group) and any(name.certain for name in group)


def _is_extra(name: ImageName, sets: set[tuple[Path, tuple[str, ...]]], homes: set[Path]) -> bool:
    """Whether an image comes with a set, as its preview or as a map of an unknown kind."""
    folder = name.path.parent
    if name.is_preview and (folder in homes or folder.parent in homes):
        return True
    if name.role == Role.COLOUR:
        return False
    named_after_set = any((folder, name.words[:count]) in sets for count in range(1, len(name.words) + 1))
    return named_after_set or (folder, ()) in sets


@cache
def _contents(group: Group) -> list[Path | TextureSet]:
    maps = [name for name in group if name.role not in (Role.NONE, Role.COLOUR)]
    if not (_is_named_as_set(group) or any(_is_map(name, group) for name in maps)):
        return [name.path for name in group if name.path.suffix.lower() in _PHOTOGRAPHS or name.role == Role.COLOUR]
    colours = [name for name in group if name.role == Role.COLOUR]
    colours = colours or [name for name in group if name.role == Role.NONE]
    by_role = {name.role: name for name in sorted(maps, key=lambda name: (name.green_up is True, name.certain))}
    return [TextureSet(colour.path, tuple(by_role.values())) for colour in colours]


def _is_map(name: ImageName, group: Group) -> bool:
    """Whether an image looks like the map that it is named as. A plain word counts only beside other roles."""
    if name.role == Role.PACKED:
        return name.certain or any(other.role == Role.COLOUR for other in group)
    is_alone = all(other.role == name.role for other in group)
    if name.role != Role.NORMAL and not name.certain and (is_alone or len(name.words[-1]) == 1):
        return False
    texels = read_map(name.path, _GLANCE)
    if name.role != Role.NORMAL:
        return bool(np.ptp(texels, axis=2).mean() < 0.01)
    x, y, z = np.moveaxis(2 * texels - 1, 2, 0)
    return bool(max(abs(x.mean()), abs(y.mean())) < 0.1 and z.mean() > 0.6)
