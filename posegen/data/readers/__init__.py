"""One module for each layout of dataset."""

from posegen.data.readers.base import Reader
from posegen.data.readers.dope import DopeFolder
from posegen.data.readers.foundationpose import FoundationPoseFolder
from posegen.data.readers.linemod import LinemodFolder
from posegen.data.readers.scenewise import SceneFolder
from posegen.data.readers.webdataset import Shard
from posegen.data.readers.ycb_video import YcbVideoFolder

READERS: tuple[type[Reader], ...] = (
    SceneFolder,
    Shard,
    LinemodFolder,
    YcbVideoFolder,
    DopeFolder,
    FoundationPoseFolder,
)
