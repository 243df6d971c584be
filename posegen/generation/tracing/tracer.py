"""Renders a view's linear radiance, spending paths and denoising where they show."""

import zlib
from dataclasses import replace

import cv2
import drjit as dr
import numpy as np

from posegen.generation.scene import Scene, View
from posegen.generation.tracing import guides
from posegen.generation.tracing.denoising import denoised, denoised_within
from posegen.generation.tracing.film import Film, average
from posegen.generation.tracing.lights import Lights
from posegen.generation.tracing.quality import Quality
from posegen.generation.tracing.tables import Tables
from posegen.geometry.arrays import Array

_LEAST_SIDE = 40  # pixels of the picture of coarse light. The denoiser leaves blotches in a smaller one.
_PLAIN_ALBEDO = 0.8


class PathTracer:
    """Traces the views of one scene. The same scene, view and quality give the same bits."""

    def __init__(self, scene: Scene, quality: Quality) -> None:
        self.scene = scene
        self._quality = quality
        self._tables = Tables(scene)
        self._lights = Lights(scene)
        dr.flush_malloc_cache()

    def radiance(self, view: View) -> Array:
        """(H, W, 3) float32, in which white under the floor's full light is 1."""
        quality = self._quality
        seed = zlib.crc32(view.T_world_cam.tobytes() + self._tables.origin.tobytes())
        film = Film(self._tables, self._lights, view)
        centres = film.centres()
        counts = self._paths_needed(centres, quality.edge)
        layers = np.zeros((3, *film.shape, 3), np.float32)
        fine = np.full(film.shape, quality.fine == "all")
        if quality.fine == "shiny":
            shiny = centres[..., guides.KIND] != guides.MATT
            fine = shiny | (_around(shiny, 1) & (counts > 1))
        if not fine.all():
            layers[0] = self._under_coarse_light(film, view, centres, (counts > 1) & ~fine, seed + 1)
            layers[1] = centres[..., guides.ALBEDO : guides.ALBEDO + 3]
            layers[2] = centres[..., guides.NORMAL : guides.NORMAL + 3]
        radiance: Array = layers[0]
        if fine.any():
            smooth = radiance.copy()
            film.expose(counts * fine, quality, seed, layers)
            if quality.denoiser is not None:
                radiance = denoised_within(layers, fine, quality.denoiser)
            radiance = np.where(fine[..., None], radiance, smooth)
        radiance[~film.in_field] = 0
        return radiance

    def _under_coarse_light(self, film: Film, view: View, centres: Array, edges: Array, seed: int) -> Array:
        """Colour and plain shading at full size, times the rest of the light, which is traced at a smaller size."""
        quality = self._quality
        shrink = np.clip(min(film.shape) / _LEAST_SIDE, 1, quality.shrink)
        camera = view.camera.resized(*(round(side / shrink) for side in film.shape[::-1]))
        small = Film(self._tables, self._lights, replace(view, camera=camera), antialiased=False)
        small_centres = small.centres()
        counts = self._paths_needed(small_centres, 1) if quality.fine == "none" else np.ones(small.shape, np.uint32)
        shaded = _around(small_centres[..., guides.BODY] >= guides.FIRST_BODY, max(small.shape) // 30)
        counts[shaded] = np.maximum(counts[shaded], quality.coarse)
        layers = np.zeros((3, *small.shape, 3), np.float32)
        small.expose(counts, quality, seed, layers)
        # What is left of the light without colour and shading hardly changes at outlines, so blurring it does no harm.
        layers[0] /= small_centres[..., guides.SHADING :]
        layers[1] = _PLAIN_ALBEDO
        walls = small_centres[..., guides.BODY] == guides.WALLS  # They have no noise.
        exact = layers[0].copy()
        # Their own light would bleed into the floor's edge.
        np.copyto(layers[0], cv2.mean(exact, (~walls).view(np.uint8))[:3], where=walls[..., None])
        light = np.where(walls[..., None], exact, denoised(layers, quality.denoiser or "High"))

        pixels = np.arange(edges.size, dtype=np.uint32)
        radiance = guides.lit(centres.reshape(edges.size, -1), pixels, film.shape, small_centres, light)
        for pixels, found in film.look(edges * quality.edge):
            average(guides.lit(found, pixels, film.shape, small_centres, light), pixels, radiance)
        return radiance.reshape(*film.shape, 3)

    def _paths_needed(self, centres: Array, on_edge: int) -> Array:
        quality = self._quality
        return guides.paths_needed(centres, np.array([quality.matt, quality.shiny, quality.clear]), on_edge)


def _around(mask: Array, pixels: int) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool))
