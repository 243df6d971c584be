"""Training data for other tools. Each format is one module with a `write` and a `finish`."""

# Each format's module and, in it, the name of its `Format`.
FORMATS = {
    "bop": "bop.FORMAT",
    "hdf5": "hdf5.FORMAT",
    "coco": "coco.FORMAT",
    "yolo-detect": "yolo.DETECT",
    "yolo-segment": "yolo.SEGMENT",
    "yolo-pose": "yolo.POSE",
    "dope": "dope.FORMAT",
    "megapose": "megapose.FORMAT",
    "foundationpose": "foundationpose.FORMAT",
}
