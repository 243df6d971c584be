"""The geometry of a stereo camera: two rectified imagers, and a projector of dots midway between them."""

from dataclasses import dataclass
from typing import Self

from posegen.generation.sampling.rig import Rig
from posegen.geometry.camera import Camera, intrinsics
from posegen.recipe.depth_sensors import complete
from posegen.recipe.schema import DepthSensor

_PROJECTOR_FIELD = 1.06  # of the imagers'


@dataclass(frozen=True)
class StereoCamera:
    """Its frame is the left imager's. The right one lies `baseline` metres along x."""

    imager: Camera
    baseline: float
    disparities: int
    dots: int
    offset: float  # from the colour camera to the left imager, along x

    @classmethod
    def of(cls, given: DepthSensor, rig: Rig) -> Self:
        """That of a recipe. A rig's depth camera takes the place of the model's imager."""
        model = complete(given)
        if rig.depth_camera is None:
            imager = Camera.from_fov(model.fov, model.width, model.height)
        else:
            imager = rig.depth_camera.camera.pinhole()
        return cls(imager, model.baseline, model.disparities, model.dots, model.offset)

    @property
    def depth_at_unit_disparity(self) -> float:
        """Depth is this over the disparity in pixels."""
        return float(self.imager.K[0, 0] * self.baseline)

    @property
    def least_depth(self) -> float:
        """Nearer surfaces lie beyond the disparities that are searched."""
        return self.depth_at_unit_disparity / (self.disparities - 2)

    @property
    def projector(self) -> Camera:
        """The pinhole that the dots leave through."""
        imager = self.imager
        scale = 1 / _PROJECTOR_FIELD
        shrink = intrinsics(scale, scale, (1 - scale) * imager.width / 2, (1 - scale) * imager.height / 2)
        return imager.warped(shrink, imager.width, imager.height)
