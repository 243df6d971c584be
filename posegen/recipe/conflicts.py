"""Finds the keys of a recipe that would be ignored in silence beside others."""

from collections.abc import Iterator

from posegen.recipe.placements import Option, placement_of
from posegen.recipe.schema import Lighting, Materials, Recipe, calibrations

_MJCF_GOES_WITH_ITS_KIND = 'placement.kind = "mjcf" and placement.mjcf go together. Or give the file as the scene'
_NOT_ACCEPTED = {
    Option.MJCF: _MJCF_GOES_WITH_ITS_KIND,
    Option.CAMERAS: "views.cameras names cameras of an MJCF scene. Use views.poses here",
    Option.POSES: "a {kind} scene is laid out for its own camera. Remove views.poses",
    Option.SEVERAL_VIEWS: "a {kind} scene has one view. Remove views.per_scene",
    Option.BIN_SIZE: 'placement.bin_size needs scene = "bin"',
    Option.CONTAINER: 'a container needs scene = "bin" (--scene bin)',
    Option.CONTAINER_MATERIAL: 'placement.container_material needs scene = "bin" (--scene bin)',
    Option.REST: "placement.rest is for tabletop and MJCF scenes",
    Option.MOTION: "only in tabletop and MJCF scenes can objects fall or slide",
    Option.TASK_LOOK: 'placement.task_look needs scene = "push"',
    Option.PYTHON: "placement.python is a placement of its own. Remove placement.kind",
}
_MISSING = {Option.MJCF: _MJCF_GOES_WITH_ITS_KIND}


def conflicts(recipe: Recipe) -> Iterator[str]:
    """Yield each reason why a recipe's keys do not go together."""
    placement = placement_of(recipe)
    kind = recipe.placement.kind
    for option, is_set in _options_set(recipe).items():
        if option in placement.requires:
            if not is_set:
                yield _MISSING.get(option, f"a {kind} scene needs {option}")
        elif is_set and option not in placement.accepts:
            yield _NOT_ACCEPTED[option].format(kind=kind)
    if recipe.placement.container_up and not recipe.placement.container:
        yield "placement.container_up needs placement.container"
    if recipe.views.cameras and recipe.views.poses:
        yield "views.cameras and views.poses both fix the cameras. Keep one"
    if any(pose.position == pose.look_at for pose in recipe.views.poses):
        yield "a camera in views.poses looks at its own position"
    yield from _camera_conflicts(recipe)
    yield from _depth_sensor_conflicts(recipe)
    if recipe.renderer == "raster" and recipe.quality != Recipe().quality:
        yield "quality is the path tracer's. Add --renderer traced, or give --samples"
    if recipe.renderer == "traced" and recipe.samples != Recipe().samples:
        yield "samples is the rasteriser's. Give --quality"
    if not recipe.antialias and (recipe.renderer == "traced" or recipe.samples > 1):
        yield "the path tracer and samples always smooth edges. Remove antialias = false (--no-antialias)"
    lighting = recipe.lighting
    if not (recipe.hdri or lighting.environment[1] or (lighting.count[0] and lighting.strength[1])):
        yield "a scene without lamps would be black, since lighting.environment is 0. Raise it, or give lamps"
    yield from _shutter_conflicts(recipe)
    yield from _control_conflicts(recipe)
    if placement.conflicts is not None:
        yield from placement.conflicts(recipe)
    styled = recipe.textures or recipe.hdri or recipe.lighting != Lighting() or recipe.materials != Materials()
    if recipe.placement.task_look and styled:
        yield "lighting, materials, hdri and textures need placement.task_look = false"


def _camera_conflicts(recipe: Recipe) -> Iterator[str]:
    cameras = calibrations(recipe)
    if recipe.rectify and not cameras:
        yield "rectify removes the distortion of a calibration. Give one with --camera"
    if len(cameras) > 1 and recipe.axis:
        yield "an axis varies the view of one camera, not of a rig. Give one camera"
    if sum(camera.kind == "depth" for camera in cameras) > 1:
        yield 'a rig has at most one camera of the kind "depth". Make the others "mono", whose frames have depth too'
    if cameras and cameras[0].T_world_cam:
        if recipe.views.poses or recipe.views.cameras:
            yield "T_world_cam fixes the cameras, as views.poses and views.cameras do. Keep one"
        if Option.POSES not in placement_of(recipe).accepts:
            yield f"a {recipe.placement.kind} scene is laid out for its own camera. Give T_rig_cam for T_world_cam"


def _depth_sensor_conflicts(recipe: Recipe) -> Iterator[str]:
    if recipe.depth_sensor is None or all(camera.kind != "depth" for camera in calibrations(recipe)):
        return
    for key in ("width", "height", "fov", "offset"):
        if getattr(recipe.depth_sensor, key) is not None:
            yield f'the camera of the kind "depth" is itself the left imager. Remove depth_sensor.{key}'


def _shutter_conflicts(recipe: Recipe) -> Iterator[str]:
    longest = recipe.sensor.shutter[1]
    if recipe.sequence is None:
        if longest:
            yield "sensor.shutter blurs motion, which only a sequence has. Add --scene sequence, or use sensor.blur"
    elif longest * recipe.sequence.fps > 1.02:  # 1/60 may be typed as 0.017.
        yield (
            f"sensor.shutter is in seconds, and {longest:g} is longer than a frame at sequence.fps = "
            f"{recipe.sequence.fps:g}. Give at most {1 / recipe.sequence.fps:.3g}"
        )


def _control_conflicts(recipe: Recipe) -> Iterator[str]:
    for spec in recipe.objects:
        form = [isinstance(entry, list) for entry in spec.colour or []]
        if spec.colour is not None and form not in ([False] * 3, [True] * 2):
            yield f"the colour of {spec.source} must be [r, g, b], or two such colours to blend"
        for key, value in (("roughness", spec.roughness), ("metallic", spec.metallic)):
            if isinstance(value, list) and value[0] > value[1]:
                yield f"the {key} of {spec.source}, {value}, runs backwards. Give the lower number first"
    if recipe.distractors and not recipe.placement.distractors[1]:
        yield "distractors names meshes, but their number, placement.distractors, is 0"
    if recipe.occlusion and not recipe.occlusion.mesh:
        yield "occlusion needs occlusion.mesh, the file of your gripper or hand"
    if recipe.axis and (recipe.empty or recipe.occlusion):
        yield "an axis varies plain scenes. Remove empty and occlusion"


def _options_set(recipe: Recipe) -> dict[Option, bool]:
    return {
        Option.MJCF: bool(recipe.placement.mjcf),
        Option.CAMERAS: bool(recipe.views.cameras),
        Option.POSES: bool(recipe.views.poses),
        Option.SEVERAL_VIEWS: recipe.views.per_scene > 1,
        Option.BIN_SIZE: bool(recipe.placement.bin_size),
        Option.CONTAINER: bool(recipe.placement.container),
        Option.CONTAINER_MATERIAL: bool(recipe.placement.container_material),
        Option.REST: recipe.placement.rest != "drop",
        Option.MOTION: recipe.sequence is not None and recipe.sequence.motion != "still",
        Option.TASK_LOOK: recipe.placement.task_look,
        Option.PYTHON: bool(recipe.placement.python),
    }
