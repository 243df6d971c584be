"""Takes the labelled objects out of a scene, for frames in which a detector should find nothing."""

from dataclasses import replace

import numpy as np

from posegen.generation.sampling.layout import Layout
from posegen.generation.scene import Scene
from posegen.geometry.transforms import transform

_TOUCHING = 0.03  # of a body's diameter


def without_targets(scene: Scene, layout: Layout) -> Scene:
    """An instant of a layout less its labelled bodies, and less the distractors that end up lying on those."""
    bodies = layout.bodies
    points = [transform(T, body.outline) for body, T in zip(bodies, layout.poses[-1], strict=True)]
    lows = np.array([outline.min(axis=0) for outline in points])
    highs = np.array([outline.max(axis=0) for outline in points])
    gone = np.array([body.obj is not None for body in bodies])
    ground = lows[gone | [body.is_distractor for body in bodies], 2].min()
    for index in np.argsort(lows[:, 2]).tolist():
        margin = _TOUCHING * bodies[index].size
        if bodies[index].is_distractor and lows[index, 2] > ground + margin:
            gone[index] = ((lows[gone] < highs[index] + margin) & (highs[gone] > lows[index] - margin)).all(1).any()
    low = lows[gone].min(axis=0)
    high = highs[gone].max(axis=0)
    shadowed = scene.shadowed or ((low + high) / 2, 3 * float((high - low).max()))
    kept = [body for body, is_gone in zip(scene.bodies, gone, strict=True) if not is_gone]
    return replace(scene, bodies=kept, shadowed=shadowed)
