"""Runs one reader's cases. Each follows from its number alone."""

import random
import tempfile
from pathlib import Path

import posegen
from fuzz.datasets import BopFolders, Shards
from fuzz.files import Masks, Meshes, Recipes, Results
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
}


def outcome(reader, number):
    """A word for how the case ended. Any exception is a finding."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return reader.run(random.Random(number), Path(folder))
        except posegen.PosegenError:
            return "refused"
