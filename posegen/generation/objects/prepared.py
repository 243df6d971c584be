"""An object that is ready for scenes, and the reading of its arrays from the cache."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from posegen.formats import images
from posegen.formats.model_ply import read_ply
from posegen.generation.objects.coarse import CoarseMesh
from posegen.generation.objects.sources import ObjectSource
from posegen.geometry.arrays import MM, Array, Points
from posegen.geometry.finish import Finish
from posegen.geometry.mesh import Mesh

_OBJECTS_HELD = 32


@dataclass(frozen=True)
class PreparedObject:
    """An object with all that is computed once for it. It is small: its arrays stay in the cache until needed."""

    source: ObjectSource
    entry: Path  # its file in the cache
    info: dict[str, Any]  # its entry in models_info.json
    sha256: str  # of the shipped PLY
    texture_sha256: str
    warnings: list[str]
    finish: dict[str, Any] | None = None  # the numbers of its mesh's, and a "sha256" that covers the maps too

    @property
    def obj_id(self) -> int:
        return self.source.obj_id

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def diameter(self) -> float:
        return float(self.info["diameter"]) * MM

    @property
    def mesh(self) -> Mesh:
        """The mesh as read back from the shipped files, with its finish."""
        return _read_mesh(self.entry)

    @property
    def look_sha256(self) -> str:
        """What tells apart two objects of one shipped PLY: the digests of its texture and finish."""
        return self.texture_sha256 + (self.finish["sha256"] if self.finish else "")

    @property
    def assets(self) -> Self:
        """The old way to `mesh`, until its last callers have changed."""
        return self

    @property
    def hull(self) -> Points:
        """The corners of a convex hull with few faces."""
        return read_array(self.entry, "hull")

    @property
    def convex_parts(self) -> list[Points]:
        """Hulls that together follow its hollows. There is only one unless the placement asks for more."""
        return _read_convex_parts(self.entry)

    @property
    def resting(self) -> Array:
        """For each stable pose, the direction that points down and the pose's share of the draws."""
        return read_array(self.entry, "resting")

    def shipped_ply(self) -> bytes:
        """The content of its PLY file, which every object has."""
        return self.shipped_file(".ply") or b""

    def shipped_file(self, suffix: str) -> bytes | None:
        """The content of its ".ply", or of its ".png" if it has a texture."""
        name = suffix.removeprefix(".")
        with np.load(self.entry) as arrays:
            return bytes(arrays[name].tobytes()) if name in arrays else None


def read_coarse_mesh(entry: Path) -> CoarseMesh:
    """Read a prepared object's coarse copy, without the cost of its full mesh."""
    with np.load(entry) as arrays:
        error = float(arrays["coarse_error"])
        return CoarseMesh(arrays["centre"], arrays["coarse_vertices"], arrays["coarse_faces"], error)


@lru_cache(_OBJECTS_HELD)
def _read_mesh(entry: Path) -> Mesh:
    with np.load(entry) as arrays:
        mesh = read_ply(arrays["ply"].tobytes())
        finish = json.loads(arrays["about"].tobytes()).get("finish")
        if finish is not None:
            del finish["sha256"]
            mesh = replace(
                mesh, finish=Finish(**finish, maps=arrays.get("finish_maps")), finish_uv=arrays.get("finish_uv")
            )
        if "png" not in arrays:
            return mesh
        return replace(mesh, texture=images.decode_rgb(arrays["png"].tobytes()))


@lru_cache(2 * _OBJECTS_HELD)
def read_array(entry: Path, name: str) -> Array:
    """Read one of a prepared object's small arrays."""
    with np.load(entry) as arrays:
        return np.asarray(arrays[name])


@lru_cache(_OBJECTS_HELD)
def _read_convex_parts(entry: Path) -> list[Points]:
    with np.load(entry) as arrays:
        return [arrays[name] for name in sorted(arrays) if name.startswith("part")]
