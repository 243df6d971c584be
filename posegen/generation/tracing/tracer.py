"""The colour renderer that traces paths."""

import zlib
from typing import TYPE_CHECKING

import numpy as np

from posegen.generation.scene import Scene, View
from posegen.generation.tracing import device
from posegen.generation.tracing.quality import QUALITIES
from posegen.geometry.arrays import Array

if TYPE_CHECKING:
    from posegen.generation.tracing.film import Layers
    from posegen.generation.tracing.lights import Lights
    from posegen.generation.tracing.tables import Tables


class PathTracer:
    """Linear radiance through Mitsuba's ray casting and Intel's denoiser. It keeps what a scene's views share."""

    def __init__(self, quality: str) -> None:
        self.device = device.start()
        self._quality = QUALITIES[quality]
        self._latest: tuple[Scene, Tables, Lights] | None = None

    def radiance(self, scene: Scene, view: View) -> Array:
        """(H, W, 3) float32. The same scene and view give the same bits."""
        from posegen.generation.tracing.film import Film
        from posegen.generation.tracing.lights import Lights
        from posegen.generation.tracing.tables import Tables

        if self._latest is None or self._latest[0] is not scene:
            self._latest = None  # Its memory is free for the next.
            self._latest = scene, Tables(scene), Lights(scene)
        _, tables, lights = self._latest
        quality = self._quality
        seed = zlib.crc32(view.T_world_cam.tobytes() + tables.origin.tobytes())
        film = Film(tables, lights, view)
        _, _, counts = film.survey(quality)
        return self._denoised(film.expose(counts, quality, seed)) * film.in_field[..., None]

    def _denoised(self, layers: "Layers") -> Array:
        import mitsuba_oidn as oidn

        if self._quality.denoise is None:
            return layers.radiance
        quality = getattr(oidn.Quality, self._quality.denoise)
        images = layers.radiance, layers.albedo, layers.normal
        return np.asarray(oidn.denoise(*images, hdr=True, clean_aux=True, quality=quality, input_scale=1.0))
