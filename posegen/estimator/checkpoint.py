"""One safetensors file: the weights, the objects' shapes, and the state of the training."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import numpy as np
import safetensors.torch
import torch

from posegen.data.catalogue import ObjectModel
from posegen.errors import InputError
from posegen.estimator.detector import Detector
from posegen.estimator.network import Network
from posegen.estimator.pyramid import BoxSizes
from posegen.estimator.winograd import Tensor
from posegen.formats.outputs import CHECKPOINT, write_output
from posegen.geometry.arrays import MM, Array, Points
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose
from posegen.runtime.store import refuse_url
from posegen.validation.fitting.model import ColouredPoints, FitModel

FORMAT_VERSION = 3  # Format 1 lacks the detector, the relief and the colours.
_METADATA_KEY = "posegen"
_MAX_RADIUS = 1e6  # metres
Moments = dict[str, Tensor]
_TensorGroups = dict[str, dict[str, Tensor]]  # The file names each tensor "<group>.<name>".


@dataclass(frozen=True, eq=False)
class TrainedObject:
    """An object that the estimator has an output for."""

    obj_id: int
    info: dict[str, Any]  # its entry in models_info.json
    mesh: Mesh
    coloured_points: ColouredPoints | None = None

    @cached_property
    def fit_model(self) -> FitModel:
        return FitModel(self.mesh, self.symmetries, self.coloured_points)

    @property
    def symmetries(self) -> Symmetries:
        return Symmetries.from_bop(self.info)

    def is_same_shape(self, model: ObjectModel) -> bool:
        """Whether a dataset's model is this object, perhaps resampled, as far as their bounding boxes tell."""
        return bool(np.abs(_bounds(model) - self.mesh.bounds).max() < 0.05 * self.mesh.radius)

    @cached_property
    def hull(self) -> Points:
        """The outermost vertices in many directions."""
        vertices = self.mesh.vertices
        directions = np.random.default_rng(0).normal(size=(400, 3))
        outermost = [(vertices @ direction).argmax() for direction in directions]
        return np.asarray(vertices[np.unique(outermost)])

    @property
    def to_metres(self) -> Array:
        """The 4x4 similarity to the model's frame from the network's points, which count radii from the centre."""
        return pose(np.eye(3) * self.mesh.radius, self.mesh.centre)


class TrainingState(msgspec.Struct):
    """The file's metadata."""

    objects: dict[int, dict[str, Any]]
    blocks: Annotated[list[Annotated[int, msgspec.Meta(ge=1, le=40)]], msgspec.Meta(min_length=3, max_length=3)]
    depth: bool
    backbone: str
    seed: int
    relief: bool = False  # whether the pose network gives it
    steps: int = 0
    seconds: float = 0.0
    examples: dict[int, int] = {}  # of each object
    error: float = 1.0  # of the points in recent steps, in radii
    sizes: dict[int, BoxSizes] = {}  # of each object
    format_version: int = FORMAT_VERSION


@dataclass
class Checkpoint:
    """All that is needed to predict, or to resume a training."""

    state: TrainingState
    objects: list[TrainedObject]
    network: Network
    detector: Detector | None
    moments: tuple[Moments, Moments] = ({}, {})  # of the two networks' optimisers, while the training is unfinished

    @property
    def networks(self) -> list[Network | Detector]:
        return [self.network] if self.detector is None else [self.network, self.detector]

    @property
    def slots(self) -> dict[int, int]:
        """The number of each object's output in the network, by its id."""
        return {obj.obj_id: slot for slot, obj in enumerate(self.objects)}

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a checkpoint, or raise an `InputError` that says why the file is none."""
        refuse_url(path)
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give a checkpoint that `posegen train` wrote.")
        try:
            metadata, groups = _read_tensors(path)
            state = msgspec.json.decode(metadata, type=TrainingState)
            objects = [_object(groups, obj_id, info) for obj_id, info in state.objects.items()]
            network = Network(len(objects), state.blocks, state.depth, state.relief)
            network.load_state_dict(groups["network"])
            detector = None
            if "detector" in groups:
                detector = Detector(len(objects), state.blocks)
                detector.load_state_dict(groups["detector"])
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}.") from None
        except safetensors.SafetensorError:
            raise InputError(
                f"{path} is not a whole posegen checkpoint: it is cut short, or no safetensors file. "
                "Give one that `posegen train` wrote."
            ) from None
        except (LookupError, OverflowError, RuntimeError, TypeError, ValueError, msgspec.MsgspecError) as error:
            raise InputError(
                f"{path} is not a whole posegen checkpoint ({str(error)[:100]}). Give one that `posegen train` wrote."
            ) from None
        return cls(state, objects, network, detector, (groups.get("moments", {}), groups.get("detector_moments", {})))

    def write(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        groups = {
            "network": self.network.state_dict(),
            "detector": self.detector.state_dict() if self.detector else {},
            "moments": self.moments[0],
            "detector_moments": self.moments[1],
            "coloured": {
                obj.obj_id: torch.from_numpy(np.hstack(obj.coloured_points))
                for obj in self.objects
                if obj.coloured_points is not None
            },
            "vertices": {obj.obj_id: torch.from_numpy(obj.mesh.vertices.copy()) for obj in self.objects},
            "faces": {obj.obj_id: torch.from_numpy(obj.mesh.faces.copy()) for obj in self.objects},
        }
        tensors = {}
        for group, members in groups.items():
            for name, tensor in members.items():
                tensors[f"{group}.{name}"] = tensor.cpu().contiguous()
        metadata = {
            _METADATA_KEY: msgspec.json.encode(
                msgspec.structs.replace(self.state, format_version=FORMAT_VERSION)
            ).decode()
        }
        write_output(path, CHECKPOINT, safetensors.torch.save(tensors, metadata))


def _bounds(model: ObjectModel) -> Array:
    """The model's bounding box. Where its info lists one, that saves reading the mesh."""
    corner = [model.info.get(f"min_{axis}") for axis in "xyz"]
    size = [model.info.get(f"size_{axis}") for axis in "xyz"]
    if None in corner + size:
        return model.mesh.bounds
    return np.asarray(np.array([corner, size], float).cumsum(axis=0) * MM)


def _read_tensors(path: Path) -> tuple[str, _TensorGroups]:
    """The metadata as JSON, and the tensors."""
    groups: _TensorGroups = {}
    with safetensors.safe_open(path, "pt") as file:
        metadata = (file.metadata() or {})[_METADATA_KEY]
        version = msgspec.json.decode(metadata, type=dict)["format_version"]
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{path} has the checkpoint format {version}. Upgrade posegen to read it.")
        for key in file.keys():  # noqa: SIM118 (it is no mapping)
            group, _, name = key.partition(".")
            tensor = file.get_tensor(key)
            if not tensor.isfinite().all():
                raise ValueError(f"{key} holds numbers that are not finite")
            groups.setdefault(group, {})[name] = tensor
    return metadata, groups


def _object(groups: _TensorGroups, obj_id: int, info: dict[str, Any]) -> TrainedObject:
    vertices = groups["vertices"][str(obj_id)].numpy().reshape(-1, 3)
    faces = groups["faces"][str(obj_id)].numpy().reshape(-1, 3)
    mesh = Mesh(vertices, faces)
    if not (mesh.faces.min() >= 0 and mesh.faces.max() < len(mesh.vertices) and 0 < mesh.radius < _MAX_RADIUS):
        raise ValueError(f"the mesh of object {obj_id} is damaged")
    Symmetries.from_bop(info)  # It refuses malformed ones.
    if not isinstance(info["name"], str):
        raise ValueError(f"the name of object {obj_id} is no text")
    coloured = groups.get("coloured", {}).get(str(obj_id))
    if coloured is None:
        return TrainedObject(obj_id, info, mesh)
    rows = coloured.float().numpy().reshape(-1, 6)
    return TrainedObject(obj_id, info, mesh, (rows[:, :3].copy(), rows[:, 3:].copy()))
