"""The typed configuration behind recipes, scene files, flags and Python arguments.

Lengths are metres. A `[low, high]` pair is sampled uniformly; a single number fixes the value.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from posegen.runtime.limits import MAX_IMAGE_SIDE, MAX_INSTANCES

Count = Annotated[int, Meta(ge=1, le=10**12)]
Copies = Annotated[int, Meta(ge=0, le=MAX_INSTANCES)]
Side = Annotated[int, Meta(ge=16, le=MAX_IMAGE_SIDE)]
Number = Annotated[float, Meta(ge=-1e6, le=1e6)]
Positive = Annotated[float, Meta(ge=1e-6, le=1e6)]
Amount = Annotated[float, Meta(ge=0, le=100)]
Share = Annotated[float, Meta(ge=0, le=1)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
Elevation = Annotated[float, Meta(ge=1, le=90)]
LightElevation = Annotated[float, Meta(ge=15, le=90)]
LightCount = Annotated[int, Meta(ge=0, le=4)]
Stops = Annotated[float, Meta(ge=-12, le=12)]
Units = Literal["m", "cm", "mm", "in"]
Vector = Annotated[list[Number], Meta(min_length=3, max_length=3)]
Colour = Annotated[list[Share], Meta(min_length=3, max_length=3)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every table of a recipe."""


class _DefaultRange(tuple[int, int]):
    """A default that can be told from the same pair typed out, which a scene must not replace."""


class Spin(Table, frozen=True):
    axis: Vector
    offset: Vector = field(default_factory=lambda: [0.0, 0.0, 0.0])


class GivenSymmetries(Table, frozen=True):
    discrete: list[Annotated[list[Number], Meta(min_length=16, max_length=16)]] = []
    continuous: list[Spin] = []


class ObjectSpec(Table, frozen=True):
    source: str
    name: str | None = None
    units: Units | None = None
    colour: Colour | None = None
    roughness: Share | None = None
    metallic: Share | None = None
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    symmetries: Literal["auto", "find", "none"] | GivenSymmetries = "auto"


class Intrinsics(Table, frozen=True):
    fx: Positive
    fy: Positive
    cx: Number
    cy: Number
    width: Side
    height: Side
    skew: Number = 0.0


class CameraPose(Table, frozen=True):
    position: Vector
    look_at: Vector = field(default_factory=lambda: [0.0, 0.0, 0.0])
    roll: Degrees = 0.0


class PlacementOptions(Table, frozen=True):
    kind: Literal["tabletop", "floating", "bin", "mjcf", "push"] = "tabletop"
    objects_per_scene: tuple[Count, Count] = (12, 12)
    distractors: tuple[Copies, Copies] = (0, 6)
    spread: tuple[Positive, Positive] = (1.0, 1.5)
    rest: Literal["drop", "stable", "upright"] = "drop"
    bin_size: Annotated[list[Positive], Meta(min_length=3, max_length=3)] | None = None
    mjcf: str | None = None
    centre: Vector | None = None
    jitter: Amount = 0.5
    task_look: bool = False


class Views(Table, frozen=True):
    per_scene: Annotated[int, Meta(ge=1, le=100_000)] = 5
    fov: Annotated[float, Meta(ge=1, le=170)] = 45.0
    apparent_size: tuple[Positive, Positive] = (0.14, 0.34)
    distance: tuple[Positive, Positive] | None = None
    elevation: tuple[Elevation, Elevation] = (10.0, 85.0)
    azimuth: tuple[Degrees, Degrees] = (0.0, 360.0)
    roll: tuple[Degrees, Degrees] = (-30.0, 30.0)
    aim: Share = 0.4
    k_jitter: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    poses: list[CameraPose] = []
    cameras: list[str] | None = None


class Sequence(Table, frozen=True):
    frames: Annotated[int, Meta(ge=1, le=100_000)] = 60
    fps: Annotated[float, Meta(ge=0.1, le=10_000)] = 30.0
    motion: Literal["still", "fall", "slide"] = "still"
    orbit: tuple[Degrees, Degrees] = (10.0, 40.0)


class Lighting(Table, frozen=True):
    count: tuple[LightCount, LightCount] = (1, 3)
    elevation: tuple[LightElevation, LightElevation] = (30.0, 75.0)
    strength: tuple[Amount, Amount] = (0.5, 1.0)
    tint: Share = 0.25
    softness: tuple[Share, Share] = (0.1, 1.0)
    environment: tuple[Amount, Amount] = (0.08, 0.45)


class Materials(Table, frozen=True):
    recolour: bool = False
    roughness: tuple[Share, Share] = (0.2, 0.9)
    metal: Share = 0.2
    photographs: Share = 0.8


class Sensor(Table, frozen=True):
    exposure: tuple[Stops, Stops] = (-0.8, 0.6)
    white_balance: Share = 0.12
    blur: tuple[Amount, Amount] = (0.0, 0.0)
    noise: tuple[Amount, Amount] = (0.0, 0.0)


class Output(Table, frozen=True):
    rgb: Literal["jpg", "png"] = "jpg"
    jpeg_quality: Annotated[int, Meta(ge=30, le=100)] = 95
    depth_scale: Positive | None = None
    float_depth: bool = False


class Recipe(Table, frozen=True):
    """The keys of a recipe, as `build` takes them. The scene sets those that are left at their defaults."""

    objects: list[ObjectSpec] = []
    n: Count = 1000
    out: str | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    scene: str = "tabletop"
    copies: tuple[Copies, Copies] = _DefaultRange((1, 1))
    size: tuple[Side, Side] | None = None
    camera: Intrinsics | str | None = None  # A file's name is replaced by its content on loading.
    samples: Annotated[int, Meta(ge=1, le=64)] = 1
    textures: str | None = None
    units: Units | None = None
    axis: str | None = None
    shard_size: Annotated[int, Meta(ge=1, le=100_000)] = 250
    workers: Annotated[int, Meta(ge=1, le=1024)] | None = None
    devices: Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)] | None = None
    placement: PlacementOptions = PlacementOptions()
    views: Views = Views()
    sequence: Sequence | None = None
    lighting: Lighting = Lighting()
    materials: Materials = Materials()
    sensor: Sensor = Sensor()
    output: Output = Output()


class LoadedRecipe(Recipe, frozen=True):
    """A recipe that has been checked, and merged with its scene."""
