"""Holds bodies in mid-air within one camera's view, at uniformly drawn rotations."""

import numpy as np

from posegen.generation.sampling.layout import BadLayout, Layout, Request, uniform_rotation
from posegen.generation.sampling.views import draw_angles, draw_distance, orbit
from posegen.generation.scene import View
from posegen.geometry.camera import back_project
from posegen.geometry.transforms import pose, transform

_TRIES = 300


def place(request: Request) -> Layout:
    camera, views = request.camera, request.recipe.views
    T_world_glcam = orbit(np.zeros(3), 0.0, *draw_angles(request.rng, views))
    spheres = np.zeros((0, 4))
    items, poses = [], []
    for item in request.objects + request.distractors:
        rng = request.rng if item.model else request.distractor_rng
        R, radius = uniform_rotation(rng), float(np.linalg.norm(item.outline - item.centre, axis=1).max())
        for attempt in range(_TRIES):
            # A crowded view spills backwards, unless the recipe fixes the distance.
            depth = draw_distance(rng, views, camera, item.size) * (1 if views.distance else 1 + attempt / 100)
            size = np.array([camera.width, camera.height])
            margin = np.minimum(1.1 * radius / depth * camera.K.diagonal()[:2], size / 2)
            u, v = rng.uniform(margin, size - margin) - 0.5
            x, y, _ = back_project(u, v, depth, camera.K)
            centre = transform(T_world_glcam, np.array([x, -y, -depth]))
            if (np.linalg.norm(spheres[:, :3] - centre, axis=1) > spheres[:, 3] + radius).all():
                spheres = np.vstack([spheres, [*centre, radius]])
                items.append(item)
                poses.append(pose(R, centre - R @ item.centre))
                break
        else:
            if item.model:
                raise BadLayout("the objects do not fit in the view at that distance")
    floor = min(float((spheres[:, 2] - spheres[:, 3]).min()), 0) - request.size * request.rng.uniform(0.2, 1.5)
    return Layout(items, np.array(poses)[None], [[View(camera, T_world_glcam)]], floor)
