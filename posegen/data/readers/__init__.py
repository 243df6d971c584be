"""One module for each layout of dataset."""

from posegen.data.readers.base import Reader
from posegen.data.readers.scenewise import SceneFolder
from posegen.data.readers.webdataset import Shard

READERS: tuple[type[Reader], ...] = (SceneFolder, Shard)
