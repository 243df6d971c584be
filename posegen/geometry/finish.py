"""How a mesh's file says that its surface reflects, beyond its colours."""

from dataclasses import dataclass

from posegen.geometry.arrays import Image

STEEPEST = 1.5  # the slope that 255 stands for in the red or green of `Finish.maps`


@dataclass(frozen=True, eq=False)
class Finish:
    """A surface in the metallic-roughness model, but for its colour."""

    roughness: float  # the mean over its area
    metallic: float
    transmission: float = 0.0
    ior: float = 1.5
    # (H, W, 4) at the mesh's `finish_uv`, where it varies. Red and green lean the normal along u and v, blue is the
    # roughness, and alpha multiplies `metallic`.
    maps: Image | None = None
