"""The models of stereo camera that `depth_sensor` can name. docs/depth.md gives the source of each figure."""

from typing import NamedTuple

import msgspec

from posegen.recipe.schema import DepthSensor


class StereoModel(NamedTuple):
    """A value for each key of `DepthSensor`."""

    baseline: float
    width: int
    height: int
    fov: float
    dots: int
    offset: float
    disparities: int = 128


MODELS = {
    "d415": StereoModel(baseline=0.055, width=848, height=480, fov=40, dots=10_000, offset=0.015),
    "d435": StereoModel(baseline=0.050, width=848, height=480, fov=58, dots=5000, offset=0.015),
    "d405": StereoModel(baseline=0.018, width=848, height=480, fov=58, dots=0, offset=0),
}


def complete(given: DepthSensor) -> StereoModel:
    """The named model, with the keys that the recipe gives in place of its own."""
    keys = msgspec.structs.asdict(given)
    model = MODELS[keys.pop("model")]
    return model._replace(**{key: value for key, value in keys.items() if value is not None})
