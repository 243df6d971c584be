"""The user's files that scenes are made with, besides the labelled objects."""

from dataclasses import dataclass, field

from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import ObjectSource
from posegen.generation.sampling.hdri import HdriFile


@dataclass(frozen=True)
class Script:
    """A placement's file as it was when the build began, so that an edit during the build changes no frame."""

    name: str  # FILE.py:NAME, with an absolute path
    source: bytes
    helpers: tuple[tuple[str, str], ...]  # the name and digest of each module that it imports from its folder


@dataclass(frozen=True)
class Assets:
    """What is resolved once for a job, and sent to the workers with it."""

    distractors: list[PreparedObject] = field(default_factory=list)  # in place of the built-in solids
    occluder: PreparedObject | None = None
    script: Script | None = None
    hdris: list[HdriFile] = field(default_factory=list)
    props: list[ObjectSource] = field(default_factory=list)  # the meshes that the script's first scenes add
