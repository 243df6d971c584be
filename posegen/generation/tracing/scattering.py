"""The one material model: GGX over a Lambert base, as metal or under a clear coat; or glass."""

import math
from typing import Any

import drjit as dr
import mitsuba as mi

from posegen.generation.tracing.surfaces import Surface

_LEAST_ALPHA = 0.004
_MOST_SHEEN = 0.08  # More would draw bright dots along outlines.


class Opaque:
    """How an opaque surface scatters the light that leaves it against `direction`."""

    def __init__(self, surface: Surface, direction: Any, blur: Any = 0.0) -> None:
        """`blur` widens its highlights, as a lamp of that angle does."""
        self._surface = surface
        self._frame = mi.Frame3f(surface.normal)
        self._out = self._frame.to_local(-direction)
        self.alpha = dr.maximum(dr.sqrt(_fourth(surface.roughness) + blur * blur), _LEAST_ALPHA)
        self._facets = mi.MicrofacetDistribution(mi.MicrofacetType.GGX, self.alpha, True)
        amplitude = (surface.ior - 1) / (surface.ior + 1)
        self._head_on = amplitude * amplitude * (1 - 0.668 * self.alpha * self.alpha)
        # The base gets what the coat lets through, on the way in and out, so that white loses no light.
        self._grazing = dr.minimum(4 * amplitude, 0.794) / (1 + self.alpha * (5.07 + 19.6 * self.alpha))
        coat = self._coat(self._out.z)
        mean_coat = self._head_on + self._grazing / 15
        self._diffuse = surface.colour * ((1 - surface.metallic) * (1 - coat) / ((1 - mean_coat) * math.pi))
        specular = dr.lerp(coat, dr.sum(surface.colour) / 3 + 0.02, surface.metallic)
        self.albedo = dr.lerp(surface.colour, 1, dr.minimum(coat, _MOST_SHEEN))  # as a guide
        self._specular_share = specular / (specular + math.pi * dr.sum(self._diffuse) / 3)
        self._masking = self._facets.smith_g1(self._out, mi.Vector3f(0, 0, 1))

    def evaluate(self, towards_light: Any) -> tuple[Any, Any]:
        """The BSDF times the cosine, and the density with which `sample` takes this direction."""
        surface = self._surface
        into = self._frame.to_local(towards_light)
        half = dr.normalize(into + self._out)
        cosine = dr.dot(half, self._out)
        metal = dr.lerp(surface.colour, 1, _fourth(1 - cosine) * (1 - cosine))
        fresnel = dr.lerp(mi.fresnel(cosine, surface.ior)[0], metal, surface.metallic)
        facets = self._facets.eval(half) * self._masking / (4 * self._out.z)
        value = fresnel * (facets * self._facets.smith_g1(into, half))
        value += self._diffuse * ((1 - self._coat(into.z)) * into.z)
        density = dr.lerp(into.z / math.pi, facets, self._specular_share)
        return dr.select(into.z > 0, value, 0), dr.select(into.z > 0, density, 0)

    def sample(self, choice: Any, square: Any) -> tuple[Any, Any]:
        """Draw a direction from uniform numbers. Also returns whether it is the specular lobe's."""
        specular = choice < self._specular_share
        reflected = mi.reflect(self._out, self._facets.sample(self._out, square)[0])
        into = dr.select(specular, reflected, mi.warp.square_to_cosine_hemisphere(square))
        return self._frame.to_world(into), specular

    def sample_glass(self, choice: Any, square: Any) -> tuple[Any, Any]:
        """Reflect or refract as if the surface were clear. Also returns whether the direction passes through."""
        surface = self._surface
        facet = self._facets.sample(self._out, square)[0]
        ior = dr.select(surface.outside, surface.ior, 1 / surface.ior)
        reflectance, cosine, _, ratio = mi.fresnel(dr.dot(self._out, facet), ior)
        through = choice >= reflectance
        into = dr.select(through, mi.refract(self._out, facet, cosine, ratio), mi.reflect(self._out, facet))
        return self._frame.to_world(into), through

    def _coat(self, cosine: Any) -> Any:
        """A fit to the share of light from one direction that the coat reflects."""
        return self._head_on + self._grazing * _fourth(1 - cosine)


def _fourth(value: Any) -> Any:
    return dr.square(dr.square(value))
