"""The materials that have names, and how each varies from scene to scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from posegen.generation.sampling.reliefs import draw_relief
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Material, Pattern, Relief
from posegen.geometry.arrays import Array
from posegen.geometry.finish import STEEPEST, Finish
from posegen.recipe.schema import MaterialName

T = TypeVar("T")
Rgb = tuple[float, float, float]  # linear

# Measured reflectances at normal incidence, from the tables in Real-Time Rendering (4th edition, table 9.2) and of the
# Adobe Standard Material. The two differ on zinc.
_IRON = 0.562, 0.565, 0.578
_CHROMIUM = 0.550, 0.556, 0.553
_ALUMINIUM = 0.913, 0.922, 0.924
_BRASS = 0.910, 0.778, 0.423  # C260
_COPPER = 0.955, 0.638, 0.538
_ZINC = 0.876, 0.869, 0.854
_BLUE_ZINC = 0.664, 0.824, 0.850

# Typical colours, not measured ones.
_DYES = (0.03, 0.03, 0.035), (0.3, 0.3, 0.32), (0.75, 0.75, 0.76), (0.03, 0.16, 0.55), (0.55, 0.03, 0.04)
_PIGMENTS = (
    (0.025, 0.025, 0.025),
    (0.1, 0.11, 0.12),
    (0.35, 0.36, 0.36),
    (0.72, 0.72, 0.68),
    (0.02, 0.1, 0.38),
    (0.45, 0.025, 0.02),
    (0.8, 0.5, 0.02),
    (0.03, 0.2, 0.07),
    (0.75, 0.16, 0.02),
)


@dataclass(frozen=True)
class Kind:
    """What a named material is drawn from."""

    colours: Sequence[Rgb]  # to choose among
    roughness: tuple[float, float]
    finishes: Sequence[str]  # of `reliefs.FINISHES`
    dulling: float = 0.8  # the least factor on the colour, as by tarnish
    dirt: float = 0.6  # at most
    metallic: float = 0.0
    transmission: tuple[float, float] = (0.0, 0.0)  # Less than 1 is hazy.
    ior: float = 1.5


def _alloy(main: Rgb, other: Rgb, share: float) -> Rgb:
    red, green, blue = (a + share * (b - a) for a, b in zip(main, other, strict=True))
    return red, green, blue


_PLATED = _alloy(_ZINC, _BLUE_ZINC, 0.5)  # as most steel fasteners and tools are
_MACHINED = "brushed", "turned", "milled", "tumbled"
_MOULDED = "smooth", "blasted"
KINDS: dict[MaterialName, Kind] = {
    "steel": Kind([_IRON, _CHROMIUM, _PLATED, _PLATED], (0.14, 0.34), _MACHINED, dulling=0.85, metallic=1),
    "aluminium": Kind([_ALUMINIUM], (0.25, 0.45), ("brushed", "turned", "milled", "blasted"), metallic=1),
    "brass": Kind([_BRASS, _alloy(_BRASS, _COPPER, 0.15)], (0.18, 0.38), _MACHINED, dulling=0.65, metallic=1),
    "zinc": Kind([_ZINC, _PLATED], (0.18, 0.38), ("tumbled",), dulling=0.7, metallic=1),
    "anodised": Kind(_DYES, (0.35, 0.5), ("blasted", "brushed", "milled"), dirt=0.2, metallic=1),
    "painted": Kind(_PIGMENTS, (0.2, 0.5), ("peeled",)),
    "plastic": Kind(_PIGMENTS, (0.25, 0.5), _MOULDED, dirt=0.3),
    "black-plastic": Kind([(0.03, 0.03, 0.032)], (0.25, 0.55), _MOULDED, dulling=0.5, dirt=0.3),
    "white-plastic": Kind([(0.82, 0.82, 0.8), (0.82, 0.79, 0.7)], (0.25, 0.5), _MOULDED, dulling=0.88, dirt=0.3),
    "rubber": Kind([(0.03, 0.03, 0.03)], (0.6, 0.85), ("blasted",), dulling=0.55, dirt=0.7),
    "clear-plastic": Kind(
        [(0.97, 0.97, 0.98)], (0.04, 0.12), ("smooth",), 0.97, dirt=0.1, transmission=(0.96, 0.995), ior=1.55
    ),
    "glass": Kind(
        [(0.99, 0.99, 0.99), (0.96, 0.99, 0.975)], (0.01, 0.05), ("smooth",), 1, 0, transmission=(1, 1), ior=1.52
    ),
}
_PATTERNS = WeakKeyDictionary[Finish, Pattern]()
_BARE_METALS: list[MaterialName] = ["steel", "steel", "steel", "steel", "aluminium", "aluminium", "zinc", "brass"]


def draw_named(rng: Random, seed: int, names: Sequence[MaterialName]) -> Material:
    """Draw one of the named materials, with its colour, roughness and finish."""
    name = _choose(rng, names)
    kind = KINDS[name]
    colour = _draw_colour(rng, kind)
    roughness = rng.uniform(*kind.roughness)
    relief = draw_relief(rng, seed, _choose(rng, kind.finishes), kind.dirt * rng.uniform(0.5, 1))
    transmission = rng.uniform(*kind.transmission)
    return Material(
        colour, roughness, float(kind.metallic), transmission=transmission, ior=kind.ior, relief=relief, name=name
    )


def draw_metal_colour(rng: Random) -> Array:
    """Draw the sRGB colour of a bare metal."""
    return _draw_colour(rng, KINDS[_choose(rng, _BARE_METALS)])


def draw_metal(rng: Random, seed: int) -> Material:
    """Draw a bare metal, the common ones more often."""
    return draw_named(rng, seed, _BARE_METALS)


def with_finish(material: Material, finish: Finish) -> Material:
    """A material's colour with the finish that a mesh's file states. Clear or metal parts without colours are white."""
    colour = material.base_colour
    if colour is not None and (finish.transmission or finish.metallic >= 0.5):
        colour = np.full(3, 0.98 if finish.transmission else 0.9)
    relief = None
    if finish.maps is not None:
        relief = Relief(_pattern(finish), strength=STEEPEST, roughening=1 / max(finish.roughness, 1e-3))
    return Material(
        colour, finish.roughness, finish.metallic, transmission=finish.transmission, ior=finish.ior, relief=relief
    )


def _pattern(finish: Finish) -> Pattern:
    """One for each finish, since the renderers know a pattern by its identity."""
    assert finish.maps is not None
    if finish not in _PATTERNS:
        _PATTERNS[finish] = Pattern(finish.maps[::-1])
    return _PATTERNS[finish]


def _draw_colour(rng: Random, kind: Kind) -> Array:
    linear = np.array(_choose(rng, kind.colours)) * rng.uniform(kind.dulling, 1)
    return np.asarray(linear ** (1 / 2.2))


def _choose(rng: Random, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]
