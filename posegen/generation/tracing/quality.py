"""What each setting of `quality` spends."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Quality:
    """Paths in a pixel, by what it shows."""

    matt: int
    edge: int
    shiny: int
    clear: int
    bounces: int = 5  # twice as many in a scene with glass
    brightest: float = 4.0  # the most that one path adds after a diffuse bounce, where white in full light is 1
    negligible: float = 0.003  # the share of the paths that is not worth another bounce, unless there is glass
    caustics: bool = False  # Without them, glass casts a faint shadow.
    fine: Literal["all", "shiny", "none"] = "all"  # whose light is traced at full size
    shrink: float = 1.0  # by which the picture of the other light is smaller
    coarse: int = 1  # paths in a pixel of that picture, on and about the bodies
    denoiser: str | None = "Fast"  # its own quality


QUALITIES = {
    "draft": Quality(1, 2, 4, 8, bounces=3, fine="none", shrink=3, coarse=2),
    "normal": Quality(1, 4, 4, 16, fine="shiny", shrink=2, coarse=4),
    "high": Quality(16, 16, 32, 64, bounces=8, brightest=16, negligible=0, caustics=True, denoiser="High"),
    "reference": Quality(256, 256, 256, 256, bounces=12, brightest=1e9, negligible=0, caustics=True, denoiser=None),
}
