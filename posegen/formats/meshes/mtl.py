"""Reads the diffuse colour and texture of each material in an MTL file."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from trimesh.util import decode_text

from posegen.formats.meshes.reading import BYTE_ORDER_MARK, Sidecars, unsupported
from posegen.formats.meshes.textures import Wrap, to_bytes, with_flat_colour, with_texture
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OPTION = re.compile(rf"-(\w+)((?:\s+(?:{_NUMBER}|on|off|[rgbmlz])(?=\s))+)\s+")
_WITHOUT_EFFECT = {"blendu", "blendv", "bm", "boost", "cc", "imfchan", "texres"}  # on a colour map


@dataclass(frozen=True)
class MtlMaterial:
    """The statements that follow one `newmtl`, by their keyword in lower case."""

    file: Path
    statements: dict[str, str]

    @property
    def colour(self) -> Array | None:
        """The diffuse colour Kd, if it is given as numbers."""
        words = self.statements.get("kd", "").partition("#")[0].split()
        if words[:1] in (["spectral"], ["xyz"]):
            raise unsupported(f'"Kd {words[0]}" in {self.file.name}', "Give the colour as red, green and blue")
        if not words or not all(re.fullmatch(_NUMBER, word) for word in words) or len(words) == 2:
            return None
        return np.broadcast_to(np.array(words[:3], float), 3)

    @property
    def colour_map(self) -> str | None:
        """The texture's statement. Some scanners write it as the ambient map, and give no diffuse colour at all."""
        if "map_kd" not in self.statements and (self.colour is None or self.colour.min() >= 1):
            return self.statements.get("map_ka")
        return self.statements.get("map_kd")

    def apply(self, mesh: Mesh, uv: Array | None, sidecars: Sidecars) -> Mesh:
        """Colour the mesh. Exporters leave Kd at any value, so a texture wins, as do vertex colours but for white."""
        if self.colour_map is not None:
            options, name = self._parse_map(self.colour_map)
            texture = sidecars.texture(name, beside=self.file)
            if texture is not None and uv is not None:
                return _mapped(mesh, uv, texture, options)
            if texture is not None:
                sidecars.warn_of_missing_uv()
                return mesh
        elif "map_ka" in self.statements:
            sidecars.warn(f"{self.file.name} has a texture as map_Ka, and Kd is used instead. Name it as map_Kd")
        if mesh.colours is not None and mesh.colours.min() < 255:
            return mesh
        return with_flat_colour(Mesh(mesh.vertices, mesh.faces), self.colour, uv is not None)

    def _parse_map(self, statement: str) -> tuple[dict[str, list[str]], str]:
        options = {}
        while found := _OPTION.match(statement):
            options[found[1].lower()] = found[2].split()
            statement = statement[found.end() :]
        for option in sorted(options.keys() & {"o", "s", "t", "mm"}):
            if not all(re.fullmatch(_NUMBER, word) for word in options[option]):
                raise ValueError(f"the texture option -{option} in {self.file.name} takes numbers")
        if "t" in options and not np.array(options["t"], float).any():
            del options["t"]
        if unknown := sorted(options.keys() - _WITHOUT_EFFECT - {"o", "s", "mm", "clamp"}):
            raise unsupported(f"the texture option -{unknown[0]} in {self.file.name}", "Remove it")
        return options, statement


def read_materials(file: Path) -> dict[str, MtlMaterial]:
    """Read the materials of an MTL file, by name."""
    materials: dict[str, MtlMaterial] = {}
    statements: dict[str, str] = {}
    for line in decode_text(file.read_bytes().removeprefix(BYTE_ORDER_MARK)).splitlines():
        match line.split(maxsplit=1):
            case [keyword, name] if keyword.lower() == "newmtl":
                statements = {}
                materials[" ".join(name.split())] = MtlMaterial(file, statements)
            case [keyword, value]:
                statements[keyword.lower()] = value.strip()
    return materials


def _mapped(mesh: Mesh, uv: Array, texture: Array, options: dict[str, list[str]]) -> Mesh:
    def pair(option: str, defaults: list[str]) -> Array:
        given = options.get(option, [])
        return np.array([*given, *defaults[len(given) :]][:2], float)

    if "mm" in options:
        base, gain = pair("mm", ["0", "1"])
        texture = to_bytes(base + gain * np.arange(256) / 255)[texture]
    if options.keys() & {"o", "s"}:
        uv = uv * pair("s", ["1", "1"]) + pair("o", ["0", "0"])
    wrap: Wrap = "clamp" if options.get("clamp") == ["on"] else "repeat"
    return with_texture(mesh, uv, texture, (wrap, wrap))
