"""Holds bodies in mid-air within one camera's view, at uniformly drawn rotations."""

import numpy as np

from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody, uniform_rotation
from posegen.generation.sampling.views import draw_angles, draw_distance, orbit
from posegen.generation.scene import View
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose, transform

_TRIES = 300


def place(request: Request) -> Layout:
    """Draw a camera, and put the bodies in its view with their bounding spheres apart."""
    view = View(request.camera, orbit(np.zeros(3), 0.0, *draw_angles(request.rng, request.recipe.views)))
    spheres = np.zeros((0, 4))  # x, y, z and radius
    bodies = []
    poses = []
    for body in request.bodies:
        R = uniform_rotation(request.rng_for(body))
        radius = float(np.linalg.norm(body.outline - body.centre, axis=1).max())
        centre = _free_centre(request, view, body, radius, spheres)
        if centre is not None:
            spheres = np.vstack([spheres, [*centre, radius]])
            bodies.append(body)
            poses.append(pose(R, centre - R @ body.centre))
        elif body.obj:
            raise BadLayout("the objects do not fit in the view at that distance")
    lowest = min(float((spheres[:, 2] - spheres[:, 3]).min()), 0)
    floor = lowest - request.size * request.rng.uniform(0.2, 1.5)
    return Layout(bodies, np.array(poses)[None], [[view]], floor)


def _free_centre(request: Request, view: View, body: UnplacedBody, radius: float, spheres: Array) -> Array | None:
    """A point in view at which a sphere of this radius touches no other, if one is found."""
    rng = request.rng_for(body)
    camera = request.camera
    views = request.recipe.views
    image_size = np.array([camera.width, camera.height])
    for attempt in range(_TRIES):
        depth = draw_distance(rng, views, camera, body.size)
        if not views.distance:  # A crowded view spills backwards, unless the recipe fixes the distance.
            depth *= 1 + attempt / 100
        margin = np.minimum(1.1 * radius / depth * camera.K.diagonal()[:2], image_size / 2)
        u, v = rng.uniform(margin, image_size - margin) - 0.5
        # A lens may look sideways, where z says little of the distance.
        centre_cam = camera.back_project(u, v, depth) if camera.lens is None else camera.directions(u, v) * depth
        centre = transform(view.T_world_cam, centre_cam)
        if (
            np.isfinite(centre).all()
            and (np.linalg.norm(spheres[:, :3] - centre, axis=1) > spheres[:, 3] + radius).all()
        ):
            return centre
    return None
