"""How far cameras stand from objects of a given size."""

from posegen.geometry.camera import Camera
from posegen.recipe.schema import Views


def distance_range(views: Views, camera: Camera, size: float) -> tuple[float, float]:
    """The recipe's range of distances, or that over which `size` spans the wanted share of the image's shorter side."""
    if views.distance is not None:
        return views.distance
    near, far = (max(size / (2 * half_view(camera) * share), size * 0.8) for share in views.apparent_size[::-1])
    return near, far


def half_view(camera: Camera) -> float:
    """The tangent of half the narrower field of view."""
    return float(min(camera.width / camera.K[0, 0], camera.height / camera.K[1, 1]) / 2)
