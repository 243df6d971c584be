"""Measures a frame's depth as its recipe's stereo camera would."""

import numpy as np

from posegen.generation.sampling.rig import Rig
from posegen.generation.sampling.streams import Factor, stream
from posegen.generation.scene import Scene, View
from posegen.generation.stereo.alignment import aligned
from posegen.generation.stereo.device import StereoCamera
from posegen.generation.stereo.imagers import infrared_pair
from posegen.generation.stereo.matching import disparities
from posegen.geometry.arrays import Depth, Pose
from posegen.geometry.transforms import invert, pose
from posegen.recipe.schema import Recipe


def measure(scene: Scene, view: View, device: StereoCamera, T_cam_left: Pose, rng: np.random.Generator) -> Depth:
    """The depth that a stereo camera measures, aligned to the view that carries it."""
    left, right = infrared_pair(scene, device, view.T_world_cam @ T_cam_left, rng)
    return aligned(disparities(left, right, device.disparities), device, view.camera, T_cam_left)


def sensor_depth(recipe: Recipe, scene: Scene, view: View, index: int, place: int) -> Depth:
    """The depth of the frame with this index in the dataset, whose camera has this place in the rig.

    A rig's depth camera measures for all its cameras. Without one, each camera carries a stereo camera of its own.
    """
    assert recipe.depth_sensor is not None
    rig = Rig.of(recipe)
    device = StereoCamera.of(recipe.depth_sensor, rig)
    T_cam_left = pose(t=[device.offset, 0, 0])
    if rig.depth_camera is not None:
        T_cam_left = invert(rig.cameras[place].T_first_cam) @ rig.depth_camera.T_first_cam
        index -= place  # The frames of an instant share one measurement.
    return measure(scene, view, device, T_cam_left, stream(recipe.seed, Factor.STEREO, index))
