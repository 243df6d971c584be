"""The faults that `inject` can add, by id. It imports nothing heavy, so that `--help` can list them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FaultEntry:
    """What a fault means, and the names of its variants. The first variant is the default."""

    meaning: str
    variants: tuple[str, ...]


FAULTS: dict[str, FaultEntry] = {
    "camera-axes": FaultEntry(
        "Poses use other camera axes than OpenCV's.", ("pose", "rotation", "translation", "x-and-y")
    ),
    "inverse-pose": FaultEntry("Poses map the camera to the object.", ("pose",)),
    "transposed-rotation": FaultEntry("Rotations are stored by columns.", ("pose",)),
    "world-pose": FaultEntry("Poses map the object to the world.", ("pose",)),
    "bad-rotation": FaultEntry("Rotations are scaled, mirrored or not finite.", ("scaled", "mirrored", "nan")),
    "units": FaultEntry(
        "Translations or models are not in millimetres.",
        ("metres", "centimetres", "models-in-metres", "models-in-inches"),
    ),
    "model-frame": FaultEntry("The shipped mesh has another origin, axes or scale.", ("origin", "up-axis", "scale")),
    "intrinsics": FaultEntry("K is not the rendered K.", ("focal", "resized", "mirrored", "centre")),
    "distortion": FaultEntry(
        "The lens is forgotten, stated for rectified images, applied twice, or read as another model.",
        ("forgotten", "doubled", "twice", "model"),
    ),
    "pixel-centre": FaultEntry("K is half a pixel off.", ("half",)),
    "depth-scale": FaultEntry("depth_scale is wrong by a factor.", ("tenfold", "percent")),
    "ray-depth": FaultEntry("Depth holds the ray's length in place of z.", ("length",)),
    "depth-overflow": FaultEntry("Depth is wrapped, saturated or cut to 8 bits.", ("wrapped", "saturated", "8-bit")),
    "image-flip": FaultEntry("Depth or masks are flipped.", ("depth", "masks", "both-mirrored")),
    "instance-order": FaultEntry("Masks and labels are paired wrongly.", ("masks", "labels")),
    "wrong-object": FaultEntry("Labels have another object's obj_id.", ("next-id",)),
    "stale-frame": FaultEntry("Labels belong to a neighbouring frame.", ("previous",)),
    "colour": FaultEntry(
        "The colour image is flipped, blank, noise, another frame's, shifted or zoomed, or has red and blue swapped.",
        ("flipped", "blank", "previous", "noise", "shifted", "zoomed", "red-blue"),
    ),
    "camera-pose": FaultEntry("Camera poses are no rigid motions, or disagree.", ("inverse", "scaled", "shift")),
    "mask": FaultEntry("Masks are eroded, dilated or blank.", ("eroded", "dilated", "blank")),
    "metadata": FaultEntry("The boxes or pixel counts in gt_info are false.", ("boxes", "counts")),
    "pose-error": FaultEntry("Each pose is shifted or turned at random.", ("shift", "turn")),
    "corrupt": FaultEntry("An image is truncated.", ("image",)),
}
