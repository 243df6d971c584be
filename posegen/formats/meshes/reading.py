"""What every reader is given and returns: the mesh file's surroundings, and its parts."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from posegen.errors import InputError
from posegen.formats.meshes.textures import decode_texture
from posegen.geometry.arrays import Array
from posegen.runtime.limits import MAX_FACES

BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Refused(Exception):
    """The file is sound, but uses a feature that is not read or passes a limit. The message follows its path."""


class NoTriangles(InputError):
    """The file has no surface, as a point cloud has none."""


def unsupported(feature: str, fix: str = "Export it again without that") -> Refused:
    """The refusal of a feature that posegen does not read."""
    return Refused(f"uses {feature}, which posegen does not read. {fix}.")


def require_few_faces(faces: int) -> None:
    """Refuse a count of faces that is over the limit."""
    if faces > MAX_FACES:
        raise Refused(f"has more than {MAX_FACES:,} faces, the limit. Decimate it.")


@dataclass
class Sidecars:
    """Finds the files that a mesh names, and remembers what was looked for and what was lost."""

    mesh_path: Path
    confined: bool  # whether files outside the mesh's folder are out of reach
    sources: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _textures: dict[Path, Array | None] = field(default_factory=dict)

    def find(self, name: str, beside: Path | None = None) -> Path | None:
        """The file that `name` means. Exporters write paths of their own machine, so its tail is tried too."""
        written = name.strip().strip('"').replace("\\", "/")
        plain = unquote(written).removeprefix("file://")
        tried = dict.fromkeys((written, plain, Path(written).name, plain.lstrip("/"), Path(plain).name))
        spellings = [spelling for spelling in tried if "\0" not in spelling]
        home = self.mesh_path.absolute().parent
        folders = [home]
        if beside is not None:
            folders.append(beside.parent)
        paths = [folder / spelling for folder in folders for spelling in spellings]
        in_any_case = (_in_any_case(folder, spelling) for folder in folders for spelling in spellings)
        for path in map(Path.resolve, chain(paths, in_any_case)):
            if not self.confined or path.is_relative_to(home.resolve()):
                self.sources.append(path)
                if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
                    return path
        self.warn(f'it needs "{written}", which is missing. Put that file beside the mesh')
        return None

    def texture(self, name: str, beside: Path | None = None) -> Array | None:
        """Find and decode a texture. One that is missing or damaged gives `None` and a warning."""
        path = self.find(name, beside)
        if path is None:
            return None
        if path not in self._textures:
            self._textures[path] = self.decode(path.read_bytes(), path.name)
        return self._textures[path]

    def decode(self, data: bytes, name: str) -> Array | None:
        """Decode a texture. One that is damaged gives `None` and a warning."""
        try:
            return decode_texture(data)
        except ValueError as error:
            self.warn(f'its texture "{name}" {error}. Replace it with a PNG or JPEG')
            return None

    def warn(self, cause_and_fix: str) -> None:
        """Report colours that the file asks for and the mesh will lack."""
        warning = f"{cause_and_fix}. Until then, those colours are left out."
        if warning not in self.warnings:
            self.warnings.append(warning)

    def warn_of_missing_uv(self) -> None:
        """Report a texture that cannot be mapped."""
        self.warn("it has a texture on faces without texture coordinates. Export it again with them")


def _in_any_case(folder: Path, name: str) -> Path:
    """The file that Windows and macOS would open by this name, since they ignore its case."""
    path = folder
    for part in Path(name).parts:
        with suppress(OSError):
            part = min((own.name for own in path.iterdir() if own.name.lower() == part.lower()), default=part)
        path /= part
    return path
