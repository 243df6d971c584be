"""Runs one reader's cases. Each follows from its number alone."""

import random
import tempfile
from pathlib import Path

import posegen
from fuzz import inputs
from fuzz.datasets import BopFolders, Shards
from fuzz.files import Masks, Meshes, Recipes, RecipesWithExtras, Results
from fuzz.layouts import DopeExport, FoundationPose, LayoutFiles, Linemod, Ndds, Nvisii, YcbVideo

READERS = {
    "shards": Shards,
    "bop": BopFolders,
    "linemod": Linemod,
    "ycb-video": YcbVideo,
    "nvisii": Nvisii,
    "ndds": Ndds,
    "dope": DopeExport,
    "foundationpose": FoundationPose,
    "layout-files": LayoutFiles,
    "masks": Masks,
    "meshes": Meshes,
    "results": Results,
    "recipes": Recipes,
    "recipe-extras": RecipesWithExtras,
    "calibrations": inputs.Calibrations,
    "photographs": inputs.Photographs,
    "depth": inputs.DepthImages,
    "videos": inputs.Videos,
    "panoramas": inputs.Panoramas,
    "textures": inputs.TextureFolders,
    "labels": inputs.LabelImages,
    "detections": inputs.Detections,
    "keypoints": inputs.Keypoints,
    "painted-meshes": inputs.PaintedMeshes,
    "step": inputs.StepFiles,
    "mjcf": inputs.MjcfFiles,
    "checkpoints": inputs.Checkpoints,
}


def outcome(reader, number):
    """A word for how the case ended. Any exception is a finding."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return reader.run(random.Random(number), Path(folder))
        except posegen.PosegenError:
            return "refused"
