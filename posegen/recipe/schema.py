"""The typed configuration behind recipes, scene files, flags and Python arguments.

Lengths are metres, angles degrees. A `[low, high]` pair is sampled uniformly; a single number fixes the value.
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
Loss = Annotated[float, Meta(ge=0, le=0.95)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
Elevation = Annotated[float, Meta(ge=1, le=90)]
LightElevation = Annotated[float, Meta(ge=15, le=90)]
LightCount = Annotated[int, Meta(ge=0, le=4)]
Stops = Annotated[float, Meta(ge=-12, le=12)]
Units = Literal["m", "cm", "mm", "in"]
UpAxis = Literal["x", "y", "z", "-x", "-y", "-z"]
Vector = Annotated[list[Number], Meta(min_length=3, max_length=3)]
Row = Annotated[list[Number], Meta(min_length=4, max_length=4)]
Matrix = Annotated[list[Row], Meta(min_length=4, max_length=4)]
Renderer = Literal["raster", "traced"]
Quality = Literal["draft", "normal", "high", "reference"]
MaterialName = Literal[
    "steel",
    "aluminium",
    "brass",
    "zinc",
    "anodised",
    "painted",
    "plastic",
    "black-plastic",
    "white-plastic",
    "rubber",
    "clear-plastic",
    "glass",
]
MaterialNames = Annotated[list[MaterialName], Meta(min_length=1)]
CLEAR_MATERIALS = frozenset({"clear-plastic", "glass"})
MATERIALS_OF_ANY_COLOUR = frozenset({"anodised", "painted", "plastic"})  # They keep a mesh's own colours.
DepthSensorModel = Literal["d415", "d435", "d405"]
MAX_STEREO_SIDE = 2560
StereoSide = Annotated[int, Meta(ge=16, le=MAX_STEREO_SIDE)]
LensModel = Literal["opencv", "fisheye", "realsense", "fov"]
Colour = Annotated[list[Share], Meta(min_length=3, max_length=3)]
# A range. msgspec's garbage collection crashes on the union of a bounded number and a tuple.
Shares = Annotated[list[Share], Meta(min_length=2, max_length=2)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every table of a recipe."""


class _DefaultRange(tuple[int, int]):
    """A default that can be told from the same pair typed out, which a scene must not replace."""


class Spin(Table, frozen=True):
    """A continuous symmetry of an object.

    Attributes:
        axis: The direction of the axis, in the model's frame.
        offset: A point on the axis.
    """

    axis: Vector
    offset: Vector = field(default_factory=lambda: [0.0, 0.0, 0.0])


class GivenSymmetries(Table, frozen=True):
    """An object's symmetries, spelt out.

    Attributes:
        discrete: Rigid 4x4 matrices, each as 16 numbers, row by row.
        continuous: The axes about which any turn is a symmetry.
    """

    discrete: list[Annotated[list[Number], Meta(min_length=16, max_length=16)]] = []
    continuous: list[Spin] = []


class ObjectSpec(Table, frozen=True):
    """One entry of `objects`.

    Attributes:
        source: A built-in, a mesh file, a folder of meshes or a body of the MJCF scene.
        name: By default the file's, or its folder's where files share a name.
        units: The unit of length of this object's file. It overrides the format's and the recipe's.
        colour: An sRGB colour, from 0 to 1, in place of the mesh's own. Of two, each instance draws a blend.
        roughness: Its roughness, or a range, in place of that of `materials`.
        metallic: Its metalness, from 0 to 1, or a range.
        up: The model's axis that points up under `placement.rest = "upright"`.
        symmetries: "auto" takes those that the source declares and otherwise searches, "find" always searches, and
            "none" lists none. Or a table that spells them out.
        copies: Its copies in a scene, in place of the recipe's.
        material: A material's name, or several to draw from, in place of the recipe's.
        id: Its id in the labels, to match another dataset's. By default the lowest free one.
    """

    source: str
    name: str | None = None
    units: Units | None = None
    colour: list[Share | Colour] | None = None  # Its shape is checked on loading.
    roughness: Share | Shares | None = None
    metallic: Share | Shares | None = None
    up: UpAxis | None = None
    symmetries: Literal["auto", "find", "none"] | GivenSymmetries = "auto"
    copies: tuple[Copies, Copies] | None = None
    material: MaterialNames | None = None
    id: Annotated[int, Meta(ge=1, le=999_999)] | None = None


class Intrinsics(Table, frozen=True):
    """One camera's calibration, in pixels, with the centres of pixels at integers.

    Attributes:
        fx: The horizontal focal length.
        fy: The vertical focal length.
        cx: The principal point's column.
        cy: The principal point's row.
        width: The width of the calibrated image.
        height: Its height.
        skew: The entry of K between fx and cx.
        model: The lens: "opencv" (radial-tangential and rational), "fisheye", "realsense" or "fov".
        distortion: The model's coefficients, in OpenCV's order. Without any, "opencv" is a pinhole.
        rectified: The fx, fy, cx and cy that `rectify` takes. By default the camera's own.
        name: In a rig, the name of its frames and of its folders in BOP's layout. By default cam0, cam1 and so on.
        kind: "colour", "mono", or "depth" for a rig's depth camera, whose picture is grey too.
        T_rig_cam: Its pose on a rig that moves as one, as four rows of four. By default the rig's own frame.
        T_world_cam: Its pose in the cell, where it is fixed. Objects lie about the world's origin, on z = 0.
    """

    fx: Positive
    fy: Positive
    cx: Number
    cy: Number
    width: Side
    height: Side
    skew: Number = 0.0
    model: LensModel = "opencv"
    distortion: Annotated[list[Number], Meta(max_length=14)] = []
    rectified: tuple[Positive, Positive, Number, Number] | None = None
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z")] | None = None
    kind: Literal["colour", "mono", "depth"] = "colour"
    T_rig_cam: Matrix | None = None
    T_world_cam: Matrix | None = None


MAX_CAMERAS = 64
Rig = Annotated[list[Intrinsics], Meta(min_length=1, max_length=MAX_CAMERAS)]


class CameraPose(Table, frozen=True):
    """A fixed camera. Objects lie about the world's origin, on z = 0.

    Attributes:
        position: Where it stands.
        look_at: The point on its optical axis.
        roll: Its turn about that axis.
    """

    position: Vector
    look_at: Vector = field(default_factory=lambda: [0.0, 0.0, 0.0])
    roll: Degrees = 0.0


class PlacementOptions(Table, frozen=True):
    """The `[placement]` table: which bodies a scene holds, and how they lie.

    Attributes:
        kind: The name of a placement: "tabletop", "floating", "bin", "heap", "mjcf" or "push". The scene sets it.
        objects_per_scene: How many of the objects a scene draws, if there are more.
        distractors: The number of unlabelled solids, or of the meshes in the recipe's `distractors`.
        spread: How far apart bodies lie. At 1, their footprints cover half the ground.
        rest: "drop" from a uniform rotation, "stable" for each stable pose equally often, or "upright".
        bin_size: The inner length, width and height of a bin. By default it is fitted to the parts.
        container: The mesh file of an open bin, tote, tray or bowl, in place of the plain bin. It follows `units`.
        container_up: The axis of that file that points up. By default it is the one with which it holds the most.
        mjcf: The file of an MJCF scene.
        centre: In an MJCF scene, a point above the surface that other objects and distractors are put on.
        jitter: In an MJCF scene, the share of its diameter by which a labelled free body may be shifted.
        task_look: In a push scene, keep the task's own lights, floor and walls, and draw none.
        python: FILE.py:NAME of your own placement, a function that takes a `Stage` and returns poses.
        container_material: The name of the bin's or container's material, or several to draw from.
    """

    kind: str = "tabletop"  # checked against `PLACEMENTS` on loading
    objects_per_scene: tuple[Count, Count] = (12, 12)
    distractors: tuple[Copies, Copies] = (0, 6)
    spread: tuple[Positive, Positive] = (1.0, 1.5)
    rest: Literal["drop", "stable", "upright"] = "drop"
    bin_size: Annotated[list[Positive], Meta(min_length=3, max_length=3)] | None = None
    container: str | None = None
    container_up: UpAxis | None = None
    mjcf: str | None = None
    centre: Vector | None = None
    jitter: Amount = 0.5
    task_look: bool = False
    python: str | None = None
    container_material: MaterialNames | None = None


class Views(Table, frozen=True):
    """The `[views]` table: where cameras stand, and what they look at.

    Attributes:
        per_scene: The number of views of each scene.
        fov: The vertical field of view, where the recipe has no `camera`.
        apparent_size: An object's diameter as a share of the image's shorter side. It sets the distance.
        distance: From the camera to what it looks at. It overrides `apparent_size`.
        elevation: The camera's angle above the floor. Directions are spread evenly over the sphere's part.
        azimuth: Its angle about the vertical.
        roll: Its turn about the optical axis.
        aim: How far the target may lie from the image's middle; 1 reaches the edge.
        k_jitter: The share by which the focal length varies, and of the image by which the principal point does.
        poses: Fixed cameras, one view each, in place of sampled ones.
        cameras: The names of an MJCF scene's cameras to use. By default all; `[]` samples cameras instead.
    """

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
    """The `[sequence]` table, which makes each scene one video.

    Attributes:
        frames: The length of a video.
        fps: Its frames a second.
        motion: Whether objects lie "still", "fall" or "slide".
        orbit: The degrees a second at which a sampled camera circles.
    """

    frames: Annotated[int, Meta(ge=1, le=100_000)] = 60
    fps: Annotated[float, Meta(ge=0.1, le=10_000)] = 30.0
    motion: Literal["still", "fall", "slide"] = "still"
    orbit: tuple[Degrees, Degrees] = (10.0, 40.0)


class Lighting(Table, frozen=True):
    """The `[lighting]` table. The sum of all light is normalised, as by automatic exposure.

    Attributes:
        count: The number of lamps: a key light, then weaker fills.
        elevation: Each lamp's angle above the floor.
        strength: Each lamp's brightness.
        tint: How far light strays from white.
        softness: How blurred each lamp's shadows and highlights are.
        environment: The light from all around, on the scale of `strength`.
    """

    count: tuple[LightCount, LightCount] = (1, 3)
    elevation: tuple[LightElevation, LightElevation] = (30.0, 75.0)
    strength: tuple[Amount, Amount] = (0.5, 1.0)
    tint: Share = 0.25
    softness: tuple[Share, Share] = (0.1, 1.0)
    environment: tuple[Amount, Amount] = (0.08, 0.45)


class Materials(Table, frozen=True):
    """The `[materials]` table: the domain randomisation of surfaces.

    Attributes:
        recolour: Give random materials even to objects that have colours of their own.
        roughness: From 0, a mirror, to 1, matt.
        metal: The share of random materials that are metal.
        photographs: The share of textured surfaces that use the recipe's `textures`, where it has them.
        abstract: The share of built-in floors and walls that have random shapes and colours, not a real surface's.
    """

    recolour: bool = False
    roughness: tuple[Share, Share] = (0.2, 0.9)
    metal: Share = 0.2
    photographs: Share = 0.8
    abstract: Share = 0.25


class Sensor(Table, frozen=True):
    """The `[sensor]` table: what the camera does to colour.

    Attributes:
        exposure: In stops.
        white_balance: How far it errs.
        blur: The standard deviation of a Gaussian blur, in pixels.
        noise: The standard deviation of an even noise, in grey levels.
        shot_noise: Its standard deviation at white, as a share of white's light. It grows with the root of the light.
        read_noise: Its standard deviation, as a share of white's light.
        vignetting: The share of the light that is lost in the image's farthest corner.
        shutter: The exposure time in seconds, over which motion blurs the frames of a sequence.
    """

    exposure: tuple[Stops, Stops] = (-0.8, 0.6)
    white_balance: Share = 0.12
    blur: tuple[Amount, Amount] = (0.0, 0.0)
    noise: tuple[Amount, Amount] = (0.0, 0.0)
    shot_noise: tuple[Share, Share] = (0.0, 0.0)
    read_noise: tuple[Share, Share] = (0.0, 0.0)
    vignetting: tuple[Loss, Loss] = (0.0, 0.0)
    shutter: tuple[Amount, Amount] = (0.0, 0.0)


class DepthSensor(Table, frozen=True):
    """The `[depth_sensor]` table: a stereo camera, whose depth is stored beside the exact one.

    Attributes:
        model: The RealSense that gives the other keys their defaults: "d415", "d435" or "d405".
        baseline: The distance between the two imagers.
        width: The width of their pictures, in pixels.
        height: Their height.
        fov: Their vertical field of view.
        disparities: How many are searched, in sixteens. With the baseline, they set the least depth.
        dots: The number of the projector's dots. With 0, there is no projector.
        offset: How far to the right of the frame's camera the left imager lies.
    """

    model: DepthSensorModel = "d435"
    baseline: Annotated[float, Meta(ge=1e-4, le=10)] | None = None
    width: StereoSide | None = None
    height: StereoSide | None = None
    fov: Annotated[float, Meta(ge=1, le=140)] | None = None
    disparities: Annotated[int, Meta(ge=16, le=512, multiple_of=16)] | None = None
    dots: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    offset: Annotated[float, Meta(ge=-10, le=10)] | None = None


class Occlusion(Table, frozen=True):
    """The `[occlusion]` table: your own gripper or hand hides part of one instance in a frame.

    Attributes:
        mesh: Its mesh file.
        units: That file's unit of length. By default the format's, or the recipe's.
        share: The share of the frames with targets that it appears in.
        hidden: The share of the instance that is hidden, by all things together: 1 - `visib_fract`.
    """

    mesh: str | None = None  # It is required, but may come from another layer than the rest.
    units: Units | None = None
    share: Share = 1.0
    hidden: tuple[Share, Share] = (0.2, 0.6)


class Output(Table, frozen=True):
    """The `[output]` table: how frames are stored.

    Attributes:
        rgb: The format of colour images.
        jpeg_quality: Their quality, if they are JPEG.
        depth_scale: Millimetres a stored step. By default the finest, from 0.1, that reaches every labelled object.
        float_depth: Also store unrounded depth.
    """

    rgb: Literal["jpg", "png"] = "jpg"
    jpeg_quality: Annotated[int, Meta(ge=30, le=100)] = 95
    depth_scale: Positive | None = None
    float_depth: bool = False


class Recipe(Table, frozen=True):
    """The keys of a recipe, as `build` takes them. The scene sets those that are left at their defaults.

    Attributes:
        objects: Built-ins, mesh files, folders of them and MJCF bodies, each as a name or a table.
        n: The number of frames.
        out: A new or empty folder, or an earlier build to resume or extend. By default `datasets/<objects>`.
        seed: The seed of every random stream.
        scene: A preset ("tabletop", "floating", "bin", "heap", "sequence" or "push"), a TOML or an MJCF file.
        copies: The copies of each object in a scene.
        size: The images' width and height, by default 640x480. A calibration is rescaled to it.
        camera: A calibration file, a table of intrinsics, or a list of either for a rig.
        rectify: Render the pinhole of each calibration, without its distortion.
        mono: Store grey pictures.
        renderer: What draws colour: "raster", or "traced" for a path tracer. Depth, masks and labels are the same.
        quality: How much the path tracer spends: "draft", "normal", "high" or "reference".
        antialias: Smooth the rasteriser's outlines and creases, where it takes one sample a pixel.
        samples: The rasteriser's samples in each pixel. More also smooth highlights and parts thinner than a pixel.
        material: The name of the objects' material, such as "steel" or "glass", or several to draw from.
        textures: A folder of photographs or PBR texture sets for the floor, the walls and the distractors.
        hdri: A folder of .hdr or .exr panoramas, or one, to light the scenes and stand behind them.
        distractors: A folder of meshes, or one mesh, to use as unlabelled clutter in place of the built-in solids.
        empty: The share of the scenes that hold no labelled object.
        units: The unit of length of mesh files that do not state theirs.
        axis: "NAME=VALUE" changes one factor, and keeps each scene otherwise the same.
        shard_size: The frames in a shard.
        workers: The number of processes; by default one a core, memory permitting. With 1, none is started.
        devices: The EGL devices to draw on; by default all GPUs.
        placement: Which bodies a scene holds, and how they lie.
        views: Where cameras stand, and what they look at.
        sequence: If given, each scene is one video.
        occlusion: If given, your own gripper or hand hides part of an instance.
        lighting: The lamps and the light from all around.
        materials: The random surfaces.
        sensor: Exposure, white balance, blur, noise, vignetting and motion blur.
        depth_sensor: If given, a stereo camera's depth is stored too. A name stands for the table's `model`.
        output: How frames are stored.
    """

    objects: list[ObjectSpec] = []
    n: Count = 1000
    out: str | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    scene: str = "tabletop"
    copies: tuple[Copies, Copies] = _DefaultRange((1, 1))
    size: tuple[Side, Side] | None = None
    camera: Intrinsics | Rig | str | None = None  # A file's name is replaced by its content on loading.
    rectify: bool = False
    mono: bool = False
    renderer: Renderer = "raster"
    quality: Quality = "normal"
    antialias: bool = True
    samples: Annotated[int, Meta(ge=1, le=64)] = 1
    material: MaterialNames | None = None
    textures: str | None = None
    hdri: str | None = None
    distractors: str | None = None
    empty: Share = 0.0
    units: Units | None = None
    axis: str | None = None
    shard_size: Annotated[int, Meta(ge=1, le=100_000)] = 250
    workers: Annotated[int, Meta(ge=1, le=1024)] | None = None
    devices: Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)] | None = None
    placement: PlacementOptions = PlacementOptions()
    views: Views = Views()
    sequence: Sequence | None = None
    occlusion: Occlusion | None = None
    lighting: Lighting = Lighting()
    materials: Materials = Materials()
    sensor: Sensor = Sensor()
    depth_sensor: DepthSensor | None = None
    output: Output = Output()


class LoadedRecipe(Recipe, frozen=True):
    """A recipe that has been checked, and merged with its scene."""


def calibrations(recipe: Recipe) -> list[Intrinsics]:
    """The cameras of a loaded recipe: none, one, or a rig's."""
    if isinstance(recipe.camera, list):
        return recipe.camera
    return [recipe.camera] if isinstance(recipe.camera, Intrinsics) else []
