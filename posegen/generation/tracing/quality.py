"""What each setting of `quality` spends."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Quality:
    """Paths in a pixel, by what it shows."""

    matt: int
    edge: int
    metal: int
    clear: int
    bounces: int = 5  # twice as many in a scene with glass
    brightest: float = 4.0  # the most that one path adds after a diffuse bounce, where white in full light is 1
    caustics: bool = False  # Without them, glass casts a faint shadow.
    fine: Literal["all", "bodies", "none"] = "all"  # whose light is traced at full size
    shrink: float = 1.0  # by which the picture of the other light is smaller
    denoiser: str | None = "Fast"  # its own quality


QUALITIES = {
    "draft": Quality(1, 2, 4, 8, bounces=3, fine="none", shrink=2.5),
    "normal": Quality(1, 4, 4, 16, fine="bodies", shrink=3),
    "high": Quality(16, 16, 32, 64, bounces=8, brightest=16, caustics=True, denoiser="High"),
    "reference": Quality(256, 256, 256, 256, bounces=12, brightest=1e9, caustics=True, denoiser=None),
}
