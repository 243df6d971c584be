"""What each setting of `quality` spends."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quality:
    """Paths in a pixel, by what it shows."""

    matt: int
    edge: int
    metal: int
    clear: int
    bounces: int = 5  # twice as many in a scene with glass
    brightest: float = 4.0  # the most that one path adds after a diffuse bounce, where white in full light is 1
    half_size: bool = False  # whether light is traced and denoised at half the size
    denoise: str | None = "Fast"  # the denoiser's own quality


QUALITIES = {
    "draft": Quality(1, 2, 4, 8, bounces=3, half_size=True),
    "normal": Quality(1, 4, 4, 16),
    "high": Quality(16, 16, 32, 64, bounces=8, brightest=16, denoise="High"),
    "reference": Quality(256, 256, 256, 256, bounces=12, brightest=1e9, denoise=None),
}
