"""Finds the half and quarter turns that map a model roughly onto itself, as they do most machined parts."""

import itertools

import numpy as np

from posegen.geometry.arrays import Array, Points
from posegen.geometry.surface import Surface, sample_surface
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import cube_rotations, pose, transform

_SAMPLES = 500
_TOLERANCE = 0.06  # of the radius: the most that turned points may lie from the surface, on average
_CUBE = np.array(cube_rotations())
_PRODUCTS = np.einsum("aij,bjk,cik->abc", _CUBE, _CUBE, _CUBE).argmax(axis=2)


def near_symmetries(surface: Surface) -> Symmetries:
    """The largest group of such turns, about the model's own axes or else about its principal axes."""
    points = sample_surface(surface.mesh, _SAMPLES)[0]
    principal = np.linalg.eigh(np.cov(points.T))[1]
    groups = [_group(surface, points, axes) for axes in (np.eye(3), principal)]
    return Symmetries(list(max(groups, key=len)[1:]))


def _group(surface: Surface, points: Points, axes: Array) -> Array:
    """(N, 4, 4): turns about the centre of the model's box along these axes, the identity first."""
    aligned = surface.mesh.vertices @ axes
    centre = axes @ (aligned.min(axis=0) + aligned.max(axis=0)) / 2
    turns = np.array([pose(R, centre - R @ centre) for R in axes @ _CUBE @ axes.T])
    errors = np.array([surface.distance(transform(turn, points)).mean() for turn in turns])
    near = set(np.flatnonzero(errors <= _TOLERANCE * surface.mesh.radius).tolist()) | {0}
    # Every subgroup of a cube's rotations has two generators.
    generated = (_closure({0, *pair}) for pair in itertools.combinations_with_replacement(sorted(near), 2))
    groups = [sorted(group) for group in generated if group <= near]
    return np.asarray(turns[min(groups, key=lambda group: (-len(group), errors[group].sum()))])


def _closure(elements: set[int]) -> set[int]:
    products = {int(_PRODUCTS[a, b]) for a in elements for b in elements}
    return elements if products == elements else _closure(products)
