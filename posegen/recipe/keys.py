"""The keys of a recipe as keyword arguments, for editors and type checkers.

Each dictionary mirrors a table of schema.py, whose docstring says what the keys mean. The types here are wider, since
arguments may take the short forms that flags do.
"""

from collections.abc import Sequence
from typing import Literal, Required, TypedDict

from posegen.geometry.arrays import Array
from posegen.recipe import schema
from posegen.runtime.store import PathArg

Range = float | Sequence[float]  # one value, or the (low, high) to draw from
WholeRange = int | Sequence[int]
MaterialArg = schema.MaterialName | Sequence[schema.MaterialName] | str  # or names with commas
Vector = Sequence[float]
Matrix = Sequence[Vector] | Array


class SpinKeys(TypedDict, total=False):
    """The keys of `schema.Spin`."""

    axis: Required[Vector]
    offset: Vector


class SymmetryKeys(TypedDict, total=False):
    """The keys of `schema.GivenSymmetries`."""

    discrete: Sequence[Sequence[float]]
    continuous: Sequence[SpinKeys | schema.Spin]


class ObjectKeys(TypedDict, total=False):
    """The keys of `schema.ObjectSpec`."""

    source: Required[PathArg]
    name: str | None
    units: schema.Units | None
    copies: WholeRange | None
    colour: Vector | Sequence[Vector] | None
    roughness: Range | None
    metallic: Range | None
    material: MaterialArg | None
    id: int | None
    up: schema.UpAxis | None
    symmetries: Literal["auto", "find", "none"] | SymmetryKeys | schema.GivenSymmetries


class IntrinsicsKeys(TypedDict, total=False):
    """The keys of `schema.Intrinsics`."""

    fx: Required[float]
    fy: Required[float]
    cx: Required[float]
    cy: Required[float]
    width: Required[int]
    height: Required[int]
    skew: float
    model: schema.LensModel
    distortion: Sequence[float]
    rectified: Sequence[float] | None
    name: str | None
    kind: Literal["colour", "mono", "depth"]
    T_rig_cam: Matrix | None
    T_world_cam: Matrix | None


class CalibrationKeys(TypedDict, total=False):
    """A calibration file, and what a rig adds to it."""

    calibration: Required[PathArg]
    width: int
    height: int
    model: schema.LensModel
    name: str | None
    kind: Literal["colour", "mono", "depth"]
    T_rig_cam: Matrix | None
    T_world_cam: Matrix | None


CameraArg = PathArg | CalibrationKeys | IntrinsicsKeys | schema.Intrinsics


class CameraPoseKeys(TypedDict, total=False):
    """The keys of `schema.CameraPose`."""

    position: Required[Vector]
    look_at: Vector
    roll: float


class PlacementKeys(TypedDict, total=False):
    """The keys of `schema.PlacementOptions`."""

    kind: str
    objects_per_scene: WholeRange
    distractors: WholeRange
    spread: Range
    rest: Literal["drop", "stable", "upright"]
    bin_size: Vector | None
    container: PathArg | None
    container_material: MaterialArg | None
    container_up: schema.UpAxis | None
    mjcf: PathArg | None
    centre: Vector | None
    jitter: float
    task_look: bool
    python: str | None


class ViewKeys(TypedDict, total=False):
    """The keys of `schema.Views`."""

    per_scene: int
    fov: float
    apparent_size: Range
    distance: Range | None
    elevation: Range
    azimuth: Range
    roll: Range
    aim: float
    k_jitter: float
    poses: Sequence[CameraPoseKeys | schema.CameraPose]
    cameras: Sequence[str] | None


class SequenceKeys(TypedDict, total=False):
    """The keys of `schema.Sequence`."""

    frames: int
    fps: float
    motion: Literal["still", "fall", "slide"]
    orbit: Range


class LightingKeys(TypedDict, total=False):
    """The keys of `schema.Lighting`."""

    count: WholeRange
    elevation: Range
    strength: Range
    tint: float
    softness: Range
    environment: Range


class MaterialKeys(TypedDict, total=False):
    """The keys of `schema.Materials`."""

    recolour: bool
    roughness: Range
    metal: float
    photographs: float
    abstract: float


class SensorKeys(TypedDict, total=False):
    """The keys of `schema.Sensor`."""

    exposure: Range
    white_balance: float
    blur: Range
    noise: Range
    shot_noise: Range
    read_noise: Range
    vignetting: Range
    shutter: Range


class DepthSensorKeys(TypedDict, total=False):
    """The keys of `schema.DepthSensor`."""

    model: schema.DepthSensorModel
    baseline: float | None
    width: int | None
    height: int | None
    fov: float | None
    disparities: int | None
    dots: int | None
    offset: float | None


class OcclusionKeys(TypedDict, total=False):
    """The keys of `schema.Occlusion`."""

    mesh: PathArg | None
    units: schema.Units | None
    share: float
    hidden: Range


class OutputKeys(TypedDict, total=False):
    """The keys of `schema.Output`."""

    rgb: Literal["jpg", "png"]
    jpeg_quality: int
    depth_scale: float | None
    float_depth: bool


class SharedKeys(TypedDict, total=False):
    """The keys of a recipe that the test sets of `axes` have in common."""

    objects: PathArg | Sequence[PathArg | ObjectKeys | schema.ObjectSpec] | None
    scene: PathArg | None
    container: PathArg | None
    copies: WholeRange | str | None
    size: Sequence[int] | str | None
    camera: CameraArg | Sequence[CameraArg] | None
    rectify: bool | None
    mono: bool | None
    renderer: schema.Renderer | None
    quality: schema.Quality | None
    antialias: bool | None
    samples: int | None
    material: MaterialArg | None
    textures: PathArg | None
    hdri: PathArg | None
    distractors: PathArg | None
    units: schema.Units | None
    shard_size: int | None
    workers: int | None
    devices: int | Sequence[int] | str | None
    placement: PlacementKeys | schema.PlacementOptions | None
    views: ViewKeys | schema.Views | None
    sequence: SequenceKeys | schema.Sequence | None
    lighting: LightingKeys | schema.Lighting | None
    materials: MaterialKeys | schema.Materials | None
    sensor: SensorKeys | schema.Sensor | None
    depth_sensor: schema.DepthSensorModel | DepthSensorKeys | schema.DepthSensor | None
    output: OutputKeys | schema.Output | None


class RecipeKeys(SharedKeys, total=False):
    """The keys of `posegen.Recipe`. `None` leaves a key as the recipe or its scene has it.

    Some have short forms: `objects="puck,block"`, `size="640x480"`, `copies="2:5"` and `devices="0,1"`.
    `container` is short for `placement.container`.
    """

    n: int | None
    out: PathArg | None
    seed: int | None
    axis: str | None
    empty: float | None
    occlusion: OcclusionKeys | schema.Occlusion | None
