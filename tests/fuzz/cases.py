"""Runs one reader's cases. Each follows from its number alone."""

import random
import tempfile
from pathlib import Path

import posegen
from fuzz.datasets import BopFolders, Shards
from fuzz.files import Masks, Meshes, Recipes, Results

READERS = {
    "shards": Shards,
    "bop": BopFolders,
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
